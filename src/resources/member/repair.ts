import { type Finding, isDisruptive, unheld } from "../../drift";
import { repairHost } from "../../host/repair";
import { clearEarlier } from "../../host/runtime/switch";
import type { Survey } from "../../host/survey/survey";
import { takeSurvey } from "../../host/survey/take";
import type { KubeClient, Probe } from "../../kube/client";
import { cordonedFor, restartDaemons, uncordon } from "../../kube/drain";
import { Api } from "../../kube/kubectl-api";
import type { NodeObject } from "../../kube/objects";
import { endsWithin } from "../../kubeadm/certs/expiry";
import { renewKubelet } from "../../kubeadm/certs/renewal";
import { finishRelease } from "../../kubeadm/commands/upgrade";
import { awaitHealthy, ownApiProbe, ownDataProbe } from "../../kubeadm/health/probes";
import { INIT_CONFIG } from "../../render/kubeadm";
import { drainIfPossible } from "../../run/turn-drain";
import { needsRepair } from "../resource-type";
import { compareCertificates, compareRelease, compareRunning, needsDrain, unregistered } from "./findings";
import { type MemberTask, turnOf } from "./inputs";
import { withRollback } from "./rollback";
import { kubeletProbes, servingRestarts } from "./serving";
import { podProbes, restartKubelet, switchOver } from "./switch";

/** Fixes at once a kubelet whose certificate has expired, or that has seen newer data than a restored backup holds. */
async function reconnect(survey: Survey, step: MemberTask): Promise<Survey> {
  const { connection, inputs } = step;
  const isDue = needsRepair(step, compareCertificates(inputs, survey, true).kubelet);
  if (isDue && endsWithin(survey.kubeletCertificate, survey))
    await renewKubelet(connection, turnOf(inputs, step).controlPlanes, INIT_CONFIG);
  else if (inputs.node.role === "worker" && inputs.epoch !== (step.old?.inputs.epoch ?? ""))
    await restartKubelet(connection);
  else return survey;
  return takeSurvey(connection);
}

function mayRestartEtcd({ target }: Finding): boolean {
  if (target.kind === "file") return `${target.path} ${target.setting}`.includes("etcd");
  if (target.kind === "staticPod" || target.kind === "kubeadmSettings") return target.name === "etcd";
  return target.kind === "runtimeGeneration" || target.kind === "certificate";
}

/** Brings a machine that is in the cluster to what is wanted, and waits until it is healthy. */
export async function repairMember(first: Survey, step: MemberTask): Promise<KubeClient> {
  const { connection, inputs } = step;
  const { node, settings } = inputs;
  const turn = turnOf(inputs, step);
  const healthy = (probes: Probe[]): Promise<KubeClient> => awaitHealthy(connection, turn.controlPlanes, probes, step);
  const readNode = (api: KubeClient): Promise<NodeObject | undefined> => api.get(`node/${node.name}`);
  // Within the wait, since an API server that is ready may restart before it has answered.
  const awaitNode = async (probes: Probe[]): Promise<NodeObject | undefined> => {
    let found: NodeObject | undefined;
    const read: Probe = async (api) => {
      found = await readNode(api);
      return undefined;
    };
    await healthy([...probes, read]);
    return found;
  };
  const survey = await reconnect(first, step);
  const serving = step.applyPolicy(await servingRestarts(survey, step));
  const findings = [...step.applyPolicy(compareRunning(inputs, survey, true)), ...serving];
  const mayRegister = needsRepair(step, unregistered(node.name));
  const register = async (probes: Probe[]): Promise<boolean> => {
    if (!step.old || (await awaitNode(probes))) return true;
    // A kubelet registers only when it starts.
    if (mayRegister) await restartKubelet(connection);
    return mayRegister;
  };
  // A control plane may be here to repair the API.
  const object = await (node.role === "worker"
    ? awaitNode([])
    : Api.find(turn.controlPlanes)
        .then(readNode)
        .catch(() => undefined));
  const isHalfDone = cordonedFor(object) === "upgrade";
  const isUnsettled = compareRelease(inputs, survey).length > 0;

  const isSwitching = unheld(findings).length > 0;
  const repair = async (wasReady: boolean): Promise<KubeClient> => {
    const drained = needsDrain(inputs, survey) && (await drainIfPossible(turn, inputs.access.care.drainTimeout, step));
    const change = async (): Promise<KubeClient> => {
      const probes: Probe[] = [];
      await repairHost(connection, serving, "member");
      if (isSwitching) probes.push(...(await switchOver(survey, step)));
      else if (isUnsettled && node.role === "control-plane")
        probes.push(ownApiProbe(connection), ...podProbes(inputs, survey));
      // An empty cluster may hold the other probes up, or pass them all.
      const data = node.role === "worker" ? [] : [ownDataProbe(connection)];
      return healthy((await register(data)) ? [...data, ...kubeletProbes(survey, step), ...probes, ...data] : []);
    };
    const api = await (isDisruptive(findings) ? withRollback(survey, wasReady, step, change) : change());
    if (isSwitching) await clearEarlier(connection, await takeSurvey(connection));
    if (drained || isHalfDone) await healthy([await restartDaemons(api, node.name)]);
    if (isUnsettled) await finishRelease(connection, node, settings.kubernetesVersion, step);
    await uncordon(api, node.name);
    return api;
  };
  const isLost = step.old && node.role === "worker" && mayRegister && !object;
  const etcd = unheld(findings).some(mayRestartEtcd) ? "restarts" : "keeps";
  return isDisruptive(findings) || isHalfDone || isLost
    ? step.run.gate(settings.name).pass({ ...turn, etcd }, step, repair)
    : repair(false);
}
