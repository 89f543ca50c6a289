import { catching, Failure, type Progress, waitUntilClear } from "../../base";
import { rebootReasons } from "../../host/os/reboot";
import { containerOn, hasEtcd } from "../../host/survey/kubeadm-files";
import type { Survey } from "../../host/survey/survey";
import { takeSurvey } from "../../host/survey/take";
import { acrossRestarts } from "../../kube/api-restarts";
import type { KubeClient, Probe } from "../../kube/client";
import { awaitReplicas, uncordon } from "../../kube/drain";
import { Api } from "../../kube/kubectl-api";
import { isReady } from "../../kube/objects";
import { bootProbe, nodePodsProbe, notListening, ownEtcdProbe, readyNodePods } from "../../kubeadm/health/after-boot";
import { proxyProbe } from "../../kubeadm/health/kube-proxy";
import { awaitHealthy, nodeProbe, ownApiProbe, staticPodProbe } from "../../kubeadm/health/probes";
import type { Turn } from "../../run/disruption";
import type { Gate } from "../../run/gate";
import { drainIfPossible } from "../../run/turn-drain";
import { START_SECONDS, STATIC_PODS } from "../../spec/names";
import type { ClusterSpec } from "../../spec/schema/cluster";
import type { Host } from "../../ssh/host";
import type { Planned } from "./plan";
import { type Rebootable, RebootRefused } from "./power";
import { type RebootRecord, readBootState, saveRecord } from "./record";

/** What the turns of one rolling reboot share. */
export interface Rollout extends Progress {
  spec: ClusterSpec;
  gate: Gate;
  shellOf(host: Host): Rebootable;
  controlPlanes: Rebootable[];
  bootSeconds: number;
}

export function turnOf({ host, role, action }: Planned, { spec, controlPlanes }: Rollout): Turn {
  // The mirror's machine is no Node, so the gate holds the Lease for it and asks no more.
  const [name, etcd] = [host.name, action === "finish" ? "keeps" : "restarts"] as const;
  return { name, role: role ?? "worker", maxUnavailable: spec.maxUnavailable, controlPlanes, needsApi: true, etcd };
}

function withApi<T>(rollout: Rollout, use: (api: KubeClient) => Promise<T>): Promise<T> {
  return acrossRestarts(rollout.controlPlanes, rollout, () => Api.await(rollout.controlPlanes, rollout), use);
}

/** Drains a node, and notes what must be back after its reboot. */
async function vacate(machine: Planned, wasReady: boolean, rollout: Rollout): Promise<RebootRecord["before"]> {
  const { name } = machine.host;
  if (!machine.role) return { wasReady, pods: [] };
  const nodes = await withApi(rollout, (api) => api.nodes());
  const isUp = nodes.some((node) => node.metadata.name === name && isReady(node));
  if (isUp && nodes.length > 1) {
    rollout.info(`${name}: draining`);
    await withApi(rollout, (api) => awaitReplicas(api, name, rollout));
  }
  if (!(await drainIfPossible(turnOf(machine, rollout), rollout.spec.drainTimeout, rollout, "reboot")))
    rollout.warn(`${name}: not drained, as it is ${nodes.length > 1 ? "not Ready" : "the only node"}`);
  return { wasReady: isUp, pods: isUp ? await withApi(rollout, (api) => readyNodePods(api, name)) : [] };
}

function controlPlaneProbes(shell: Rebootable, survey: Survey): Probe[] {
  const pods = STATIC_PODS.flatMap((part) => containerOn(survey, part) ?? []);
  const etcd = hasEtcd(survey) ? [ownEtcdProbe(shell)] : [];
  return [...etcd, ownApiProbe(shell), ...pods.map((container) => staticPodProbe(shell.name, container))];
}

async function awaitMirror(shell: Rebootable, port: number, rollout: Rollout): Promise<void> {
  const seconds = rollout.startTimeout ?? START_SECONDS;
  const obstacle = await waitUntilClear(rollout, seconds, () => notListening(shell, "the mirror", port));
  if (!obstacle) return;
  const fix = `see \`systemctl --failed\` on ${shell.name}, or repair the mirror with pulumi up; then run this command again`;
  throw new Failure(`${shell.name}: not healthy after ${seconds} s`, obstacle, fix);
}

/** Waits until a machine that has booted is healthy, and puts it back in service. */
async function bringBack(machine: Planned, bootId: string, record: RebootRecord, rollout: Rollout): Promise<void> {
  const shell = rollout.shellOf(machine.host);
  const { name } = shell;
  if (machine.mirrorPort) await awaitMirror(shell, machine.mirrorPort, rollout);
  const survey = await takeSurvey(shell);
  if (machine.role) {
    const { wasReady = false, pods = [] } = record.before ?? {};
    const hadProxy = pods.some(({ path }) => path.endsWith("/kube-system/daemonsets/kube-proxy"));
    const probes = [
      ...(machine.role === "control-plane" ? controlPlaneProbes(shell, survey) : []),
      bootProbe(name, bootId),
      // With `cni: none`, no node is Ready before the user's pod network is applied.
      nodeProbe(name, wasReady || rollout.spec.network.cni === "bridge"),
      nodePodsProbe(name, pods),
      proxyProbe(name, () => hadProxy),
    ];
    await awaitHealthy(shell, rollout.controlPlanes, probes, rollout);
    await withApi(rollout, (api) => uncordon(api, name));
  }
  const reasons = rebootReasons(survey);
  await saveRecord(shell, { ...record, before: undefined, done: { reasons } });
  if (reasons.length > 0)
    rollout.warn(`${name}: it still needs a reboot: ${reasons.join("; ")}. Check which kernel its boot loader starts.`);
}

/** One machine's turn. Each step is safe to repeat, and the boot ID tells whether the reboot itself has happened. */
export function takeTurn(machine: Planned, rollout: Rollout): Promise<void> {
  const shell = rollout.shellOf(machine.host);
  const { name } = shell;
  return rollout.gate.pass(turnOf(machine, rollout), { ...rollout, stack: "" }, async (wasReady) => {
    const started = Date.now();
    let { bootId, record } = await readBootState(shell);
    if (!record)
      throw new Failure(`${name}: not rebooted`, "its record of this reboot is gone", "run this command again");
    if (bootId === record.bootId) {
      record = { ...record, before: await vacate(machine, wasReady, rollout) };
      await saveRecord(shell, record);
      rollout.signal.throwIfAborted();
      rollout.info(`${name}: rebooting`);
      bootId = await shell.reboot(bootId, rollout.bootSeconds, rollout).catch(
        catching(RebootRefused, async (refusal) => {
          if (machine.role) await withApi(rollout, (api) => uncordon(api, name));
          throw refusal;
        }),
      );
    }
    rollout.info(`${name}: booted, checking its health`);
    await bringBack(machine, bootId, record, rollout);
    rollout.info(`${name}: healthy after ${Math.round((Date.now() - started) / 1000)} s`);
  });
}
