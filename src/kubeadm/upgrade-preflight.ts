import { lines, type Progress, sh } from "../base";
import { yamlText } from "../files/managed";
import { BIN, RUN } from "../files/places";
import { programsIn, storedPath } from "../host/programs/store";
import { placeText } from "../host/records";
import { readGeneration } from "../host/runtime/generation";
import type { Survey } from "../host/survey/survey";
import type { Shell } from "../ssh/shell";
import { runKubeadm } from "./commands";

const CONFIG = `${RUN}/upgrade.yaml`;

/** Runs the checks of `kubeadm upgrade` with the staged kubeadm, which changes nothing. It needs the API. */
export async function upgradePreflight(
  connection: Shell,
  survey: Survey,
  waived: string[],
  progress: Progress,
): Promise<void> {
  const staged = programsIn(readGeneration(survey, "staged")?.files ?? []).find(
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
