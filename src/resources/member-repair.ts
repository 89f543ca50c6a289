import { Api } from "../node/api";
import { blend } from "../node/blend";
import { compareHost } from "../node/compare";
import { differs, type Finding } from "../node/finding";
import {
  compareGenerated,
  compareStrayManifests,
  containerIn,
  generatedFiles,
  manifestPath,
  outdatedParts,
  regenerate,
} from "../node/generated";
import { activate, readGeneration } from "../node/generation";
import { awaitHealthy, type Probe, staticPodProbe } from "../node/health";
import { due, isDisturbing } from "../node/judgement";
import { runKubeadm } from "../node/kubeadm";
import type { Pod } from "../node/kubectl";
import { repairHost } from "../node/repair";
import { diffText } from "../node/settings";
import { type Survey, takeSurvey } from "../node/survey";
import { isText } from "../render/files";
import { partIds } from "../render/kubeadm";
import { KUBELET } from "../render/runtime";
import { sh } from "../render/shell";
import { STATIC_PODS } from "../spec/names";
import type { Connection } from "../ssh/connection";
import { type MemberInputs, type MemberStep, memberProbe, turnOf } from "./member-inputs";

/** The kubelet and what kubeadm generated, against the copies that were taken then. */
function compareWithCopies({ node, settings }: MemberInputs, survey: Survey, units: string[] = []): Finding[] {
  const parts = partIds(settings).map(([part]) => part);
  return [
    ...compareHost(node.name, { files: generatedFiles(parts, survey), units }, survey),
    ...compareStrayManifests(node.name, parts, survey),
  ];
}

export function unregistered(node: string): Finding[] {
  return differs({ node, subject: "its Node", wanted: "registered", disturbs: "kubelet restart" });
}

/** kubeadm has written some files anew, so the settings in them that the user has accepted are put back. */
async function restoreAccepted(connection: Connection, findings: Finding[], before: Survey): Promise<void> {
  const held = findings.flatMap(({ held, repair }) => (held && repair?.setting && repair.write ? [repair] : []));
  if (held.length === 0) return;
  const after = await takeSurvey(connection, false);
  const restores = held.flatMap(({ write }): Finding[] => {
    const [was, is] = [before, after].map(({ files }) => files.get(write?.path ?? "")?.text);
    if (!write || !isText(write) || write.format === "text" || !was || !is || was === is) return [];
    const keeps = (setting: string): boolean => held.some((each) => each.write === write && each.setting === setting);
    const repair = { write: { ...write, text: blend(write.format, was, is, keeps) }, restart: write.restarts };
    return differs({ node: connection.name, subject: write.path, wanted: "as accepted", repair });
  });
  await repairHost(connection, restores, "member");
}

/** What running programs depend on, so that most repairs of it wait for the node's turn. */
export function compareRunning(inputs: MemberInputs, survey: Survey): Finding[] {
  const node = inputs.node.name;
  const active = readGeneration(survey, "active")?.id;
  return [
    ...differs({
      node,
      subject: "the active runtime generation",
      found: active,
      wanted: inputs.generation,
      disturbs: "runtime restart",
      essential: true,
    }),
    ...compareGenerated(node, inputs.settings, survey),
    ...compareWithCopies(inputs, survey),
  ];
}

/** Each static pod that the API has now, so that its successor can be told from it. */
async function staticPods(node: string, controlPlanes: Connection[]): Promise<Pod[]> {
  const path = `/api/v1/namespaces/kube-system/pods?labelSelector=tier=control-plane&fieldSelector=spec.nodeName=${node}`;
  return Api.find(controlPlanes)
    .then((api) => api.list<Pod>(path))
    .catch((): Pod[] => []);
}

async function switchOver(
  connection: Connection,
  inputs: MemberInputs,
  before: Survey,
  step: MemberStep,
  register: () => Promise<unknown>,
): Promise<Probe[]> {
  const { node, settings, generation } = inputs;
  const pods = node.role === "worker" ? [] : await staticPods(node.name, turnOf(inputs, step).controlPlanes);
  if (readGeneration(before, "active")?.id !== generation) await activate(connection, generation, before, step);
  step.status("restoring the node's files");
  const findings = step.judge(compareWithCopies(inputs, await takeSurvey(connection, false), [KUBELET]));
  await repairHost(connection, findings, "member");
  const outdated = outdatedParts(settings, before);
  if (outdated.length > 0) {
    // On a worker, kubeadm reads the Node.
    if (node.role === "worker") await register();
    await runKubeadm(connection, "applying new settings", regenerate(node, outdated), step);
    await restoreAccepted(connection, findings, before);
  }
  if (node.role === "worker") return [];

  const after = await takeSurvey(connection, false);
  return STATIC_PODS.flatMap((part) => {
    const [was, is] = [before, after].map(({ files }) => files.get(manifestPath(part))?.text);
    const container = containerIn(is);
    const isNew = was && is && diffText("yaml", was, is).length > 0;
    const pod = pods.find(({ metadata }) => metadata.labels?.component === part);
    return container ? [staticPodProbe(node.name, container, isNew ? { pod, container: containerIn(was) } : {})] : [];
  });
}

/** Brings a machine that is in the cluster to what is wanted, and waits until it is healthy. */
export async function repairMember(
  connection: Connection,
  inputs: MemberInputs,
  survey: Survey,
  step: MemberStep,
): Promise<Api> {
  const turn = turnOf(inputs, step);
  const healthy = (probes: Probe[]): Promise<Api> => awaitHealthy(connection, turn.controlPlanes, probes, step);
  const gate = step.run.gate(inputs.settings.name);
  const findings = step.judge(compareRunning(inputs, survey));
  const isRegistered = async (): Promise<boolean> => (await (await healthy([])).get(`node/${turn.name}`)) !== undefined;
  const mayRegister = due(step.judge(unregistered(turn.name))).length > 0;
  const register = async (): Promise<boolean> => {
    if (!step.old || (await isRegistered())) return true;
    if (!mayRegister) return false;
    // A kubelet registers only when it starts.
    await connection.run("restart the kubelet", sh`systemctl restart ${KUBELET}`);
    return Boolean(await healthy([memberProbe(inputs)]));
  };
  const repair = async (): Promise<Api> => {
    const probes = due(findings).length > 0 ? await switchOver(connection, inputs, survey, step, register) : [];
    return healthy((await register()) ? [memberProbe(inputs), ...probes] : []);
  };
  const disturbs =
    isDisturbing(findings) || (step.old && inputs.node.role === "worker" && mayRegister && !(await isRegistered()));
  return disturbs ? gate.pass(turn, step, repair) : repair();
}
