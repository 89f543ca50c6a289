import { Failure, lastLines } from "../../base";
import { KUBELET, SNAPSHOTS } from "../../files/places";
import { readGeneration } from "../../host/runtime/generation";
import { switchTo } from "../../host/runtime/switch";
import { runStep } from "../../host/steps";
import type { Survey } from "../../host/survey/survey";
import { takeSurvey } from "../../host/survey/take";
import { uncordon } from "../../kube/drain";
import { servesEmptyCluster } from "../../kube/empty-cluster";
import { answersReady } from "../../kube/kubectl-api";
import {
  activitySince,
  checkpointOf,
  DROP_CHECKPOINT,
  OVERTAKEN,
  planRollback,
  RELEASE_KUBELET,
  readCheckpoint,
  restoreCheckpoint,
  takeCheckpoint,
} from "../../kubeadm/checkpoint";
import { compareStaticPods } from "../../kubeadm/generated";
import { awaitHealthy, ownApiProbe } from "../../kubeadm/health/probes";
import { STATIC_PODS } from "../../spec/names";
import { failedOnHost } from "../../ssh/host";
import type { Shell } from "../../ssh/shell";
import { type MemberInputs, type MemberTask, turnOf } from "./inputs";
import { kubeletProbes } from "./serving";
import { podProbes } from "./switch";

async function runsWell(
  connection: Shell,
  { node }: MemberInputs,
  survey: Survey,
  wasReady: boolean,
): Promise<boolean> {
  if (survey.units.get(KUBELET)?.state !== "active") return false;
  if (node.role === "worker") return wasReady || !readCheckpoint(survey);
  const isSettled = compareStaticPods(node.name, [...STATIC_PODS], survey).length === 0;
  if (!isSettled && readCheckpoint(survey)) return false;
  return (await answersReady(connection)) && !(await servesEmptyCluster(connection));
}

async function rollBack(failure: Failure, step: MemberTask): Promise<Failure> {
  const { connection, inputs } = step;
  const failed = await takeSurvey(connection);
  const checkpoint = readCheckpoint(failed);
  if (!checkpoint) return failure;
  const plan = planRollback(checkpoint, checkpointOf(failed), await activitySince(connection));
  const wayBack = `to go back instead, put back the earlier spec, lock and bundle, and run \`airlock restore --from NODE:${SNAPSHOTS}/TIME-upgrade\` with the snapshot from before the upgrade`;
  if (plan.impossible) {
    await connection.run("clear the copy of its files", DROP_CHECKPOINT);
    return new Failure(
      `${failure.what}. It was not rolled back: ${plan.impossible}`,
      failure.reason,
      `${failure.fix}; ${wayBack}`,
    );
  }
  step.status("rolling back");
  const kept = [...plan.kept.values()].map((reason) => `; ${reason}`).join("");
  const earlier =
    checkpoint.generation?.id === readGeneration(failed, "active")?.id ? undefined : checkpoint.generation;
  try {
    const { code, log } = await runStep(connection, "rolling back", restoreCheckpoint(plan, Boolean(earlier)), step);
    // A pod has started meanwhile, so plan again. There are only a few pods, so this ends.
    if (code === OVERTAKEN) return await rollBack(failure, step);
    if (code !== 0) throw new Failure("its files were not put back", lastLines(log, 3));
    let restored = await takeSurvey(connection);
    if (earlier) {
      await switchTo(connection, earlier, restored, step);
      await connection.run("start the kubelet", RELEASE_KUBELET);
      restored = await takeSurvey(connection);
    }
    const own = inputs.node.role === "worker" ? [] : [ownApiProbe(connection), ...podProbes(inputs, restored)];
    const probes = [...kubeletProbes(restored, step), ...own];
    const api = await awaitHealthy(connection, turnOf(inputs, step).controlPlanes, probes, step);
    await uncordon(api, inputs.node.name);
    await connection.run("clear the copy of its files", DROP_CHECKPOINT);
    return new Failure(`${failure.what}. It was rolled back, and is healthy again${kept}`, failure.reason, failure.fix);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return new Failure(
      `${failure.what}. A rollback did not make it healthy either${kept}`,
      `${failure.reason}\nafter the rollback, ${error.summary}`,
      plan.kept.has("etcd") ? `${failure.fix}; ${wayBack}` : failure.fix,
    );
  }
}

/**
 * Runs a change that ends when the node is healthy, and rolls it back if it fails. A run that is cut short leaves its
 * checkpoint, to which the next one rolls back unless the node has come up by then.
 */
export async function withRollback<T>(
  survey: Survey,
  wasReady: boolean,
  step: MemberTask,
  change: () => Promise<T>,
): Promise<T> {
  const { connection, inputs } = step;
  if (await runsWell(connection, inputs, survey, wasReady)) await takeCheckpoint(connection, survey);
  const result = await change().catch(async (error: unknown) => {
    if (failedOnHost(error) && !step.signal.aborted) throw await rollBack(error, step);
    step.warn(
      `${connection.name}: its change was cut short, and is not rolled back. If the new settings are wrong, it stays down until the next pulumi up.`,
    );
    throw error;
  });
  await connection.run("clear the copy of its files", DROP_CHECKPOINT);
  return result;
}
