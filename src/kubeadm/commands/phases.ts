import { randomUUID } from "node:crypto";
import { lines, sh } from "../../base";
import { yamlText } from "../../files/managed";
import * as at from "../../files/places";
import type { Api } from "../../kube/kubectl-api";
import type { ClusterSettings } from "../../render/cluster-settings";
import { initDocuments, patchFiles } from "../../render/kubeadm";

/** Runs a phase of `kubeadm init` on a control plane, from these settings and not from the files there. */
export function runPhase(api: Api, action: string, settings: ClusterSettings, phase: string[]): Promise<string> {
  const { name, address } = api.connection.host;
  const folder = `${at.RUN}/phase-${randomUUID()}`;
  // These phases use no runtime, and need a socket only so that kubeadm does not search for one.
  const [first, ...rest] = initDocuments(
    { name, address, runtime: "containerd", role: "control-plane", labels: {}, taints: [] },
    settings,
  );
  const config = yamlText([{ ...first, patches: { directory: `${folder}/patches` } }, ...rest]);
  return api.connection.run(
    action,
    lines(
      sh`trap 'rm -rf ${folder}' EXIT`,
      sh`mkdir -p ${`${folder}/patches`}`,
      [...patchFiles(settings, `${folder}/patches`), { path: `${folder}/config.yaml`, text: config }].map(
        ({ path, text }) => sh`printf %s ${text} > ${path}`,
      ),
      sh`KUBEADM_INIT_DRYRUN_DIR=${folder} kubeadm init phase ${phase} --config ${`${folder}/config.yaml`} --kubeconfig ${at.ADMIN_KUBECONFIG}`,
    ),
  );
}

export async function uploadConfiguration(api: Api, settings: ClusterSettings): Promise<void> {
  await runPhase(api, "store the cluster's configuration", settings, ["upload-config", "kubeadm"]);
}
