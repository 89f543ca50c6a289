import { Failure, onFailure, waitUntilClear } from "../../base";
import { readGeneration } from "../../host/runtime/generation";
import { activate, clearEarlier } from "../../host/runtime/switch";
import { containerOn } from "../../host/survey/kubeadm-files";
import type { Survey } from "../../host/survey/survey";
import { takeSurvey } from "../../host/survey/take";
import type { KubeClient } from "../../kube/client";
import { Api } from "../../kube/kubectl-api";
import { CONFIG_MAPS, internalAddress, isReady, NODES, type NodeObject } from "../../kube/objects";
import { join } from "../../kubeadm/commands/join";
import { uploadConfiguration } from "../../kubeadm/commands/phases";
import { evictBeforeJoin } from "../../kubeadm/etcd/members";
import { awaitHealthy, staticPodProbe } from "../../kubeadm/health/probes";
import { resetAttempt } from "../../kubeadm/reset";
import { isControlPlaneSettings, staticPodsOf } from "../../render/cluster-settings";
import { STATIC_PODS } from "../../spec/names";
import { type MemberInputs, type MemberTask, turnOf } from "./inputs";
import { kubeletProbes } from "./serving";
import { restager } from "./switch";

const CONTROLLER_SECONDS = 15;

/** A Node under this name belongs to an earlier machine, since this one is empty. */
async function clearName(api: KubeClient, { node }: MemberInputs): Promise<void> {
  const existing = await api.get<NodeObject>(`node/${node.name}`);
  if (!existing) return;
  const address = internalAddress(existing);
  if (isReady(existing) && address !== node.address) {
    throw new Failure(
      `${node.name}: the name is taken`,
      `the machine at ${address} is Ready under it`,
      "choose another name, or remove that node",
    );
  }
  await api.remove(`${NODES}/${node.name}`);
}

/**
 * A new cluster's controllers start some seconds after its API server, and they sign a kubelet's certificate. A kubelet
 * that starts earlier backs off, and starts its pods up to 15 s later. If they do not come, the join gives the reason.
 */
async function awaitControllers(api: Api, step: MemberTask): Promise<void> {
  const { run, inputs } = step;
  const obstacle = async (): Promise<string | undefined> =>
    (await api.read(`${CONFIG_MAPS}/kube-root-ca.crt`)) ? undefined : "the cluster's controllers are starting";
  // All joins share the wait, so one node's time-out must not end it.
  const wait = (): Promise<unknown> => waitUntilClear({ ...step, signal: run.halted }, CONTROLLER_SECONDS, obstacle);
  await run
    .firstObserver()
    .once(`controllers ${inputs.identity}`, wait)
    .catch(onFailure(() => {}));
  step.signal.throwIfAborted();
}

/** Joins an empty machine, and waits until it is healthy. */
export async function joinCluster(survey: Survey, step: MemberTask): Promise<KubeClient> {
  const { connection, inputs } = step;
  const { node, settings, generation, access } = inputs;
  const others = access.controlPlanes.filter(({ address }) => address !== node.address);
  const turn = turnOf(inputs, step, others);
  if (readGeneration(survey, "active")?.id !== generation) {
    await activate(connection, generation, survey, step, await restager(survey, step));
    await clearEarlier(connection, await takeSurvey(connection));
  }

  const enter = async (): Promise<KubeClient> => {
    const api = await Api.await(turn.controlPlanes, step);
    // Before the reset: an unfinished join may have a vote in etcd, and stopping it could end the quorum.
    const roster = access.controlPlanes.map(({ address }) => address);
    if (api instanceof Api && staticPodsOf(settings).includes("etcd"))
      await evictBeforeJoin(api.connection, node.address, roster, step);
    await resetAttempt(connection, survey, step);
    await clearName(api, inputs);
    if (api instanceof Api) await awaitControllers(api, step);
    if (!isControlPlaneSettings(settings) || !(api instanceof Api)) {
      await join(connection, api, node, settings, step);
      return awaitHealthy(connection, turn.controlPlanes, kubeletProbes(survey, step), step);
    }
    // A control plane builds itself from the stored configuration, which this run may have outdated.
    await uploadConfiguration(api, settings);
    await join(connection, api, node, settings, step);
    const joined = await takeSurvey(connection);
    const pods = STATIC_PODS.flatMap((part) => containerOn(joined, part) ?? []).map((pod) =>
      staticPodProbe(node.name, pod),
    );
    return awaitHealthy(connection, turn.controlPlanes, [...kubeletProbes(survey, step), ...pods], step);
  };
  // etcd takes one new member at a time.
  return node.role === "worker" ? enter() : step.run.gate(settings.name).pass(turn, step, enter);
}
