import { Api } from "../node/api";
import { compareHost } from "../node/compare";
import { differs, type Finding } from "../node/finding";
import { compareGenerated, generatedContainer, generatedFiles, outdatedParts, regenerate } from "../node/generated";
import { activate, readGeneration } from "../node/generation";
import { awaitHealthy, CONFIG_HASH, type Probe, staticPodProbe } from "../node/health";
import { runKubeadm } from "../node/kubeadm";
import type { Pod } from "../node/kubectl";
import { repairHost } from "../node/repair";
import { type Survey, takeSurvey } from "../node/survey";
import { partIds } from "../render/kubeadm";
import { KUBELET } from "../render/runtime";
import { sh } from "../render/shell";
import { STATIC_PODS } from "../spec/names";
import type { Connection } from "../ssh/connection";
import { type MemberInputs, type MemberStep, memberProbe, turnOf } from "./member-inputs";

/** The kubelet and what kubeadm generated, against the copies that were taken then. */
function compareWithCopies({ node, settings }: MemberInputs, survey: Survey, units: string[] = []): Finding[] {
  const files = generatedFiles(
    partIds(settings).map(([part]) => part),
    survey,
  );
  return compareHost(node.name, { files, units }, survey);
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
    }),
    ...compareGenerated(node, inputs.settings, survey),
    ...compareWithCopies(inputs, survey),
  ];
}

/** The hash of each static pod that runs now, by which its successor is told from it. */
async function podHashes(node: string, controlPlanes: Connection[]): Promise<Map<string, string | undefined>> {
  const path = `/api/v1/namespaces/kube-system/pods?labelSelector=tier=control-plane&fieldSelector=spec.nodeName=${node}`;
  const pods = await Api.find(controlPlanes)
    .then((api) => api.list<Pod>(path))
    .catch((): Pod[] => []);
  return new Map(pods.map(({ metadata }) => [metadata.labels?.component ?? "", metadata.annotations?.[CONFIG_HASH]]));
}

async function switchOver(
  connection: Connection,
  inputs: MemberInputs,
  before: Survey,
  step: MemberStep,
): Promise<Probe[]> {
  const { node, settings, generation } = inputs;
  const hashes = node.role === "worker" ? new Map() : await podHashes(node.name, turnOf(inputs, step).controlPlanes);
  if (readGeneration(before, "active")?.id !== generation) await activate(connection, generation, before, step);
  step.status("restoring the node's files");
  await repairHost(connection, compareWithCopies(inputs, await takeSurvey(connection, false), [KUBELET]), "member");
  const outdated = outdatedParts(settings, before);
  if (outdated.length > 0) await runKubeadm(connection, "applying new settings", regenerate(node, outdated), step);
  if (node.role === "worker") return [];

  const after = await takeSurvey(connection, false);
  return STATIC_PODS.flatMap((part) => {
    const [was, is] = [before, after].map((survey) => generatedFiles([part], survey)[0]?.text);
    const container = generatedContainer(part, after);
    return container ? [staticPodProbe(node.name, container, was && was !== is ? hashes.get(part) : undefined)] : [];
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
  const healthy = async (probes: Probe[]): Promise<Api> => {
    const api = await awaitHealthy(connection, turn.controlPlanes, [], step);
    // A kubelet registers only when it starts.
    if (step.old && !(await api.get(`node/${turn.name}`)))
      await connection.run("restart the kubelet", sh`systemctl restart ${KUBELET}`);
    return awaitHealthy(connection, turn.controlPlanes, [memberProbe(inputs), ...probes], step);
  };
  const findings = compareRunning(inputs, survey);
  if (findings.some(({ disturbs }) => disturbs !== "nothing")) {
    return step.run
      .gate(inputs.settings.name)
      .pass(turn, step, async () => healthy(await switchOver(connection, inputs, survey, step)));
  }
  await repairHost(connection, findings, "member");
  return healthy([]);
}
