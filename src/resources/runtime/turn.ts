import { type Finding, isDisruptive, unheld } from "../../drift";
import { KUBELET } from "../../files/places";
import { isJoined } from "../../host/membership";
import { readStamp } from "../../host/stamp";
import type { Survey } from "../../host/survey/survey";
import { uncordon } from "../../kube/drain";
import { awaitHealthy, nodeProbe } from "../../kubeadm/health/probes";
import { apiRoutesOf } from "../../run/cluster-view";
import type { Turn } from "../../run/disruption";
import { NoApi } from "../../run/gate";
import { drainIfPossible } from "../../run/turn-drain";
import { DRAIN_SECONDS } from "../../spec/names";
import type { Connection } from "../../ssh/connection";
import type { Step } from "../resource-type";

/** What a repair knows of its turn. */
export interface InTurn extends Turn {
  wasReady: boolean;
}

/** A restart on a node that serves a cluster waits for its turn. With `always`, any other repair does too. */
export async function inTurn(
  connection: Connection,
  findings: Finding[],
  survey: Survey,
  step: Step,
  repair: (turn?: InTurn) => Promise<void>,
  always: boolean = false,
): Promise<void> {
  const { cluster, role } = (isJoined(survey) && readStamp(survey, "member")) || {};
  if (!cluster || !role || !(always || isDisruptive(findings))) return repair();

  const { run } = step;
  const { name } = connection;
  const access = { controlPlanes: run.roster.controlPlanes(cluster), pool: run.roster.poolLogin(cluster) };
  const controlPlanes = apiRoutesOf(access, run);
  const turn = { name, role, controlPlanes, maxUnavailable: run.roster.maxUnavailable(cluster, name) ?? 1 };
  const passing = run.gate(cluster).pass(turn, step, async (wasReady) => {
    const seconds = run.roster.maintenanceOf(cluster)?.drainTimeout ?? DRAIN_SECONDS;
    const needsDrain = unheld(findings).some(({ disturbs }) => disturbs === "drain");
    const drained = needsDrain && (await drainIfPossible(turn, seconds, step));
    step.status("applying the change");
    await repair({ ...turn, wasReady });
    // A kubelet that was not running may lack files that only its member resource restores.
    const hadKubelet = survey.units.get(KUBELET)?.state === "active";
    if (!drained && !(wasReady && hadKubelet)) return;
    const api = await awaitHealthy(connection, controlPlanes, [nodeProbe(name, true)], step);
    if (drained) await uncordon(api, name);
  });
  // A failure here would stop the run before the control planes, which come later, are repaired.
  await passing.catch((error: unknown) => {
    if (!(error instanceof NoApi)) throw error;
    step.warn(`${error.what}, since ${error.reason}. Run pulumi up again when one does.`);
  });
}
