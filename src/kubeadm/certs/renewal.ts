import { Failure, lines, type Progress, type Script, sh } from "../../base";
import { ADMIN_KUBECONFIG, KUBELET, KUBELET_CERTIFICATE, KUBERNETES, REPLACED } from "../../files/places";
import { endPods } from "../../host/processes";
import { placeText } from "../../host/records";
import { credentialsIn } from "../../kube/kubeconfig";
import { type ApiRoute, shellsAmong } from "../../kube/kubectl-api";
import { nodeUser } from "../../kube/signing-requests";
import { STATIC_PODS } from "../../spec/names";
import type { Shell } from "../../ssh/shell";
import { runKubeadm } from "../commands/run";

// None of this needs the API, so it works on a cluster whose certificates have all expired.
// `config` is the path of a kubeadm config on the control plane.

const flush = sh`find ${KUBERNETES} ! -type l -exec sync {} +`;
const keep = sh`(umask 077; folder=${REPLACED}/$(date +%Y%m%dT%H%M%SZ); mkdir -p "$folder"; cp -a --parents ${KUBERNETES} "$folder"; sync -f "$folder")`;
const renew = (name: string, config: string): Script => sh`kubeadm certs renew ${name} --config ${config}`;

/** The kubelet replaces the link to it at each renewal, and refuses to where that is a file. */
export const OWN_KUBELET_CERTIFICATE = KUBELET_CERTIFICATE.replace("current", "airlock");

/** Restarting the kubelet also clears its back-off for restarting pods. It is started again however the script ends. */
export function renewalScript(config: string): Script {
  const restart = sh`(trap 'systemctl start ${KUBELET}' EXIT; trap 'exit 143' TERM; systemctl stop ${KUBELET}
${endPods(STATIC_PODS)})`;
  return lines(keep, renew("all", config), flush, restart);
}

export function renewControlPlane(connection: Shell, config: string, progress: Progress): Promise<void> {
  return runKubeadm(connection, "renewing certificates", renewalScript(config), progress);
}

export function renewAdmin(connection: Shell, isThere: boolean, config: string, progress: Progress): Promise<void> {
  const recreate = sh`rm -f ${ADMIN_KUBECONFIG}; kubeadm init phase kubeconfig admin --config ${config}`;
  const script = lines(isThere ? renew("admin.conf", config) : recreate, flush);
  return runKubeadm(connection, "renewing admin.conf", script, progress);
}

/** The kubelet goes on to renew it by itself. */
export async function renewKubelet(connection: Shell, apiRoutes: ApiRoute[], config: string): Promise<void> {
  const issue = async (issuer: Shell): Promise<string> =>
    issuer.run(
      `issue a certificate for ${connection.name}`,
      sh`kubeadm kubeconfig user --config ${config} --org system:nodes --client-name ${nodeUser(connection.name)}`,
    );
  const issued = await Promise.any(shellsAmong(apiRoutes).map(issue)).catch((error: AggregateError) => {
    const what = `${connection.name}: its kubelet's certificate is not renewed`;
    const fix = "remove the node from its pool, and add it again";
    throw error.errors[0] ?? new Failure(what, "this stack has no control plane to issue one", fix);
  });
  const { certificate = "", privateKey = "" } = credentialsIn(issued) ?? {};
  const file = OWN_KUBELET_CERTIFICATE;
  await connection.run(
    "renew the kubelet's certificate",
    lines(
      placeText(file, certificate + privateKey),
      sh`ln -sf ${file} ${KUBELET_CERTIFICATE}; systemctl restart ${KUBELET}`,
    ),
  );
}
