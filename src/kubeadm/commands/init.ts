import { lines, type Progress, type Script, sh } from "../../base";
import { yamlText } from "../../files/managed";
import { placeText } from "../../host/records";
import type { ClusterNode, ClusterSettings } from "../../render/cluster-settings";
import { INIT_CONFIG, initDocuments, withLongTimeouts } from "../../render/kubeadm";
import type { Shell } from "../../ssh/shell";
import { asAttempt, IF_FRESH_DISK, LONG_TIMEOUT_CONFIG, runKubeadm, WAIVE_ETCD_FOLDER, watchStart } from "./run";

/** `restoring` puts an earlier cluster's keys and data in place. */
export function init(
  connection: Shell,
  node: ClusterNode,
  settings: ClusterSettings,
  progress: Progress,
  restoring?: Script,
): Promise<void> {
  const waived = restoring ? WAIVE_ETCD_FOLDER : IF_FRESH_DISK;
  // The add-ons are applied later, with the image policy in them. Skipping them marks them as disabled in
  // the stored configuration, which the second command undoes.
  const script = sh`${placeText(LONG_TIMEOUT_CONFIG, yamlText(withLongTimeouts(initDocuments(node, settings))))}
kubeadm init --config ${LONG_TIMEOUT_CONFIG} --skip-phases addon/coredns,addon/kube-proxy --skip-token-print ${waived}
rm ${LONG_TIMEOUT_CONFIG}
kubeadm init phase upload-config kubeadm --config ${INIT_CONFIG}`;
  const attempt = asAttempt(settings, lines(restoring, script));
  const watch = watchStart(connection, settings, settings.endpoint);
  return runKubeadm(connection, restoring ? "restoring" : "kubeadm init", attempt, progress, watch);
}
