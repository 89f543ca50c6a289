import { sh } from "../../base";
import { differs, type Finding } from "../../drift";
import { blend } from "../../files/blend";
import { diffText } from "../../files/diff";
import { isText } from "../../files/managed";
import { KUBELET } from "../../files/places";
import { endPods } from "../../host/processes";
import { repairHost } from "../../host/repair";
import { readGeneration } from "../../host/runtime/generation";
import { stageImages } from "../../host/runtime/images";
import { activate, activateButKubelet, type Restage } from "../../host/runtime/switch";
import { containerIn, manifestPath } from "../../host/survey/kubeadm-files";
import type { Survey } from "../../host/survey/survey";
import { takeSurvey } from "../../host/survey/take";
import type { Probe } from "../../kube/client";
import { servesEmptyCluster } from "../../kube/empty-cluster";
import { Api, type ApiRoute } from "../../kube/kubectl-api";
import type { Pod } from "../../kube/objects";
import { renewControlPlane, renewKubelet } from "../../kubeadm/certs/renewal";
import { regenerate } from "../../kubeadm/commands/regenerate";
import { runKubeadm } from "../../kubeadm/commands/run";
import { compareStaticPods, notRunning, outdatedParts } from "../../kubeadm/generated";
import { ownApiProbe, staticPodProbe } from "../../kubeadm/health/probes";
import { staticPodsOf } from "../../render/cluster-settings";
import { INIT_CONFIG, type KubeadmPart } from "../../render/kubeadm";
import type { Connection } from "../../ssh/connection";
import { needsRepair } from "../resource-type";
import { compareCertificates, compareWithCopies } from "./findings";
import { type MemberInputs, type MemberTask, turnOf } from "./inputs";
import { compareMemberFiles, imageSourceFor, waitsForTurn } from "./preparation";

export const restartKubelet = (connection: Connection): Promise<string> =>
  connection.run("restart the kubelet", sh`systemctl restart ${KUBELET}`);

/** kubeadm has regenerated some files, so the settings in them that the user has accepted are put back. */
async function restoreAccepted(connection: Connection, findings: Finding[], before: Survey): Promise<void> {
  const held = findings.flatMap(({ held, repair }) => (held && repair?.setting && repair.write ? [repair] : []));
  if (held.length === 0) return;
  const after = await takeSurvey(connection);
  const restores = held.flatMap(({ write }): Finding[] => {
    const [was, is] = [before, after].map(({ files }) => files.get(write?.path ?? "")?.text);
    if (!write || !isText(write) || write.format === "text" || !was || !is || was === is) return [];
    const keeps = (setting: string): boolean => held.some((each) => each.write === write && each.setting === setting);
    const repair = { write: { ...write, text: blend(write.format, was, is, keeps) }, restart: write.restarts };
    return differs({
      node: connection.name,
      target: { kind: "file", path: write.path },
      wanted: "as accepted",
      repair,
    });
  });
  await repairHost(connection, restores, "member");
}

/** Each static pod that the API has now, so that its successor can be told from it. */
async function staticPods(node: string, controlPlanes: ApiRoute[]): Promise<Pod[]> {
  const path = `/api/v1/namespaces/kube-system/pods?labelSelector=tier=control-plane&fieldSelector=spec.nodeName=${node}`;
  return Api.find(controlPlanes)
    .then((api) => api.list<Pod>(path))
    .catch((): Pod[] => []);
}

/** With `before`, a pod whose manifest has changed since must be a new one. */
export function podProbes({ node, settings }: MemberInputs, now: Survey, before?: Survey, pods: Pod[] = []): Probe[] {
  return staticPodsOf(settings).flatMap((part) => {
    const [was, is] = [before, now].map((survey) => survey?.files.get(manifestPath(part))?.text);
    const container = containerIn(is);
    const isNew = was && is && diffText("yaml", was, is).length > 0;
    const pod = pods.find(({ metadata }) => metadata.labels?.component === part);
    return container ? [staticPodProbe(node.name, container, isNew ? { pod, container: containerIn(was) } : {})] : [];
  });
}

/** Fills a runtime's new storage with the node's images. */
export async function restager(before: Survey, step: MemberTask): Promise<Restage> {
  const { connection, inputs } = step;
  const supply = await imageSourceFor(before, inputs.hasMirror, inputs.access, step);
  return async (images, survey) => {
    await stageImages(connection, "runtime", images, supply, survey, step);
    await stageImages(connection, "member", inputs.images, supply, survey, step);
  };
}

/** They would keep what they have cached from an empty cluster. etcd has a vote to lose, so it stays unless it has changed. */
async function recreateStaticPods(connection: Connection, parts: KubeadmPart[], before: Survey): Promise<void> {
  const [was, is] = [before, await takeSurvey(connection)].map(({ files }) => files.get(manifestPath("etcd"))?.text);
  const ending = parts.filter((part) => part !== "etcd" || was !== is);
  await connection.run(
    "restart its static pods",
    sh`systemctl stop ${KUBELET}; (trap 'systemctl start ${KUBELET}' EXIT; ${endPods(ending, 3)})`,
  );
}

/** Updates one node: the runtime, then what kubeadm generates, then the kubelet. Gives what to wait for. */
export async function switchOver(before: Survey, step: MemberTask): Promise<Probe[]> {
  const { connection, inputs } = step;
  const { node, settings, generation } = inputs;
  const { controlPlanes } = turnOf(inputs, step);
  const pods = node.role === "worker" ? [] : await staticPods(node.name, controlPlanes);
  const wasEmpty = node.role === "control-plane" && (await servesEmptyCluster(connection));
  const isActive = (survey: Survey): boolean => readGeneration(survey, "active")?.id === generation;
  const restage = await restager(before, step);
  const postponed = compareMemberFiles(inputs, before).filter(waitsForTurn(inputs, before));
  await repairHost(connection, step.applyPolicy(postponed), "member");
  if (!isActive(before)) await activateButKubelet(connection, generation, before, step, restage);
  step.status("checking the kubelet's files");
  const switched = await takeSurvey(connection);
  const findings = step.applyPolicy(compareWithCopies(inputs, switched, [KUBELET]));
  await repairHost(connection, findings, "member");

  const expiring = compareCertificates(inputs, before, true);
  if (needsRepair(step, expiring.kubelet)) await renewKubelet(connection, controlPlanes, INIT_CONFIG);
  if (needsRepair(step, expiring.pods)) await renewControlPlane(connection, INIT_CONFIG, step);
  const outdated = outdatedParts(settings, before);
  if (outdated.length > 0) {
    await runKubeadm(connection, "applying new settings", regenerate(node, settings, outdated), step);
    await restoreAccepted(connection, findings, before);
  }
  if (!isActive(switched)) await activate(connection, generation, await takeSurvey(connection), step);
  if (node.role === "worker") return [];
  // After a pod has failed for a while, the kubelet waits up to five minutes before it tries again.
  const parts = staticPodsOf(settings);
  const stopped = parts.filter((part) => before.staticPods.has(part) && !before.staticPods.get(part)?.command);
  const stuck = [...stopped.map((part) => notRunning(node.name, part)), ...compareStaticPods(node.name, parts, before)];
  if (wasEmpty) await recreateStaticPods(connection, parts, before);
  else if (needsRepair(step, stuck)) await restartKubelet(connection);
  return [ownApiProbe(connection), ...podProbes(inputs, await takeSurvey(connection), before, pods)];
}
