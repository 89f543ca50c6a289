import { lines, type Progress, sh } from "../../base";
import { yamlText } from "../../files/managed";
import { BIN, RUN } from "../../files/places";
import { binariesIn, storedPath } from "../../host/binaries/store";
import { placeText } from "../../host/records";
import { readGeneration } from "../../host/runtime/generation";
import type { Survey } from "../../host/survey/survey";
import type { ClusterNode } from "../../render/cluster-settings";
import { INIT_CONFIG } from "../../render/kubeadm";
import type { Shell } from "../../ssh/shell";
import { writeRelease } from "../release";
import { runKubeadm } from "./run";

const CONFIG = `${RUN}/upgrade.yaml`;

/** Runs the checks of `kubeadm upgrade` with the staged kubeadm, which changes nothing. It needs the API. */
export async function upgradePreflight(
  connection: Shell,
  survey: Survey,
  waived: string[],
  progress: Progress,
): Promise<void> {
  const staged = binariesIn(readGeneration(survey, "staged")?.files ?? []).find(
    ({ path }) => path === `${BIN}/kubeadm`,
  );
  // A node with nothing staged is refused later, when it is to be upgraded.
  if (!staged) return;
  const node = { imagePullPolicy: "Never", ignorePreflightErrors: waived };
  const script = lines(
    placeText(CONFIG, yamlText([{ apiVersion: "kubeadm.k8s.io/v1beta4", kind: "UpgradeConfiguration", node }])),
    sh`${storedPath("runtime", staged.digest)} upgrade node phase preflight --config ${CONFIG}; rm ${CONFIG}`,
  );
  await runKubeadm(connection, "kubeadm's preflight for the upgrade", script, progress);
}

/** What `kubeadm upgrade` renews in the cluster beside the static pods, and then the record that the node is done. */
export function finishRelease(
  connection: Shell,
  { role }: ClusterNode,
  version: string,
  progress: Progress,
): Promise<void> {
  const phases = [
    ["upload-config", "kubelet"],
    ["bootstrap-token", "--skip-token-print"],
  ];
  const script = lines(
    role === "control-plane" && phases.map((phase) => sh`kubeadm init phase ${phase} --config ${INIT_CONFIG}`),
    writeRelease(version),
  );
  return runKubeadm(connection, `finishing the upgrade to ${version}`, script, progress);
}
