import { API_PORT, hostPort, lines, type Script, sh, traitsOf } from "../../base";
import { yamlText } from "../../files/managed";
import * as at from "../../files/places";
import { pidsOf, STOP_SECONDS } from "../../host/processes";
import { KUBELET_PART, manifestPath } from "../../host/survey/kubeadm-files";
import type { ClusterNode, SharedSettings } from "../../render/cluster-settings";
import { INIT_CONFIG, type KubeadmPart, PATCHES, workerKubeletDocuments } from "../../render/kubeadm";
import { keepGenerated } from "../generated";

/** The certificate's names may have changed, and kubeadm writes one only where there is none. */
function reissue(command: Script): Script {
  const each = (step: Script): Script =>
    sh`for file in ${["crt", "key"].map((kind) => `${at.PKI}/apiserver.${kind}`)}; do ${step}; done`;
  return sh`${each(sh`[ ! -f "$file" ] || mv "$file" "$file.old"`)}
${command} || { ${each(sh`mv "$file.old" "$file"`)}; exit 1; }
${each(sh`rm -f "$file.old"`)}`;
}

/** As `kubeadm upgrade` does, so that the kubelet never asks an API server that is older than itself. */
function pointAtOwnApi({ address }: ClusterNode, { endpoint, kubernetesVersion }: SharedSettings): Script | false {
  const config = sh`kubectl --kubeconfig ${at.KUBELET_KUBECONFIG} config`;
  return (
    traitsOf(kubernetesVersion).hasLocalKubelet &&
    sh`if [ "$(${config} view --minify -o 'jsonpath={.clusters[0].cluster.server}')" = ${`https://${endpoint}`} ]; then
  ${config} set-cluster "$(${config} view --minify -o 'jsonpath={.clusters[0].name}')" --server ${`https://${hostPort(address, API_PORT)}`}
fi`
  );
}

/** Adds the processes of a pod to `$stopping`, if the command changes its manifest. */
function noteStopping(part: KubeadmPart, command: Script): Script {
  const read = sh`cat ${manifestPath(part)} 2>/dev/null || true`;
  return sh`was=$(${read}); pids=$(${pidsOf([part])})
${command}
[ "$was" = "$(${read})" ] || stopping="$stopping $pids"`;
}

/** A kubelet that is restarted forgets the pods that it was stopping, and starts their successors on ports that are in use. */
const AWAIT_STOPPED = sh`left=${STOP_SECONDS}; for pid in $stopping; do
  while [ -d "/proc/$pid" ] && [ "$left" -gt 0 ] && systemctl is-active --quiet ${at.KUBELET}; do sleep 1; left=$((left - 1)); done
done`;

export function regenerate(node: ClusterNode, settings: SharedSettings, parts: [KubeadmPart, string][]): Script {
  const phase = (...words: string[]): Script => sh`kubeadm init phase ${words} --config ${INIT_CONFIG}`;
  const command = (part: KubeadmPart): Script => {
    if (part === "etcd") return phase("etcd", "local");
    if (part === "kube-apiserver")
      return lines(reissue(phase("certs", "apiserver")), phase("control-plane", "apiserver"));
    if (part !== KUBELET_PART) return phase("control-plane", part.replace("kube-", ""));
    if (node.role === "control-plane") return lines(pointAtOwnApi(node, settings), phase("kubelet-start"));
    const config = `${at.RUN}/kubelet.yaml`;
    return sh`mkdir -p ${PATCHES}; printf %s ${yamlText(workerKubeletDocuments(node, settings, at.CLUSTER_CA))} > ${config}
kubeadm init phase kubelet-start --config ${config}; rm ${config}`;
  };
  const inOrder = (part: KubeadmPart): Script =>
    part === KUBELET_PART ? lines(AWAIT_STOPPED, command(part)) : noteStopping(part, command(part));
  return lines(
    sh`stopping=`,
    parts.map((part) => lines(inOrder(part[0]), keepGenerated([part]))),
  );
}
