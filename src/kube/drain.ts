import { Failure, groupBy, inParallel, type Progress, waitUntilClear } from "../base";
import type { KubeClient, Probe } from "./client";
import { isReady, isUnschedulable, type KubeObject, type NodeObject, type Pod } from "./objects";

// Not `kubectl drain`, which takes all replicas of a workload at once, and either deletes or stops at a pod with no owner.

/** Says that Airlock has cordoned a Node, and why. One that someone else has cordoned stays cordoned. */
const CORDON_ANNOTATION = "airlock.io/cordoned";
const OWNERS_AT_ONCE = 6;
const SUCCESSOR_SECONDS = 90;
const REFUSED = "may not leave";

export type Purpose = "upgrade" | "reboot" | "removal";

export const cordonedFor = (node?: NodeObject): string | undefined => node?.metadata.annotations?.[CORDON_ANNOTATION];
export const ownerOf = ({ metadata }: Pod): string | undefined => metadata.ownerReferences?.[0]?.kind;
const ownerId = ({ metadata }: Pod): string | undefined => metadata.ownerReferences?.[0]?.uid;
export const nameOfPod = ({ metadata }: Pod): string => `${metadata.namespace}/${metadata.name}`;
/** Static pods and those of a DaemonSet belong to their node. */
export const isStaticOrDaemonSet = (pod: Pod): boolean => ["Node", "DaemonSet"].includes(ownerOf(pod) ?? "");

export function podsOn(api: KubeClient, node: string): Promise<Pod[]> {
  return api.list(`/api/v1/pods?fieldSelector=spec.nodeName=${node},status.phase!=Succeeded,status.phase!=Failed`);
}

async function setCordon(api: KubeClient, node: string, purpose: Purpose | null): Promise<void> {
  const patch = { metadata: { annotations: { [CORDON_ANNOTATION]: purpose } }, spec: { unschedulable: !!purpose } };
  const refusal = await api.patchNode(node, patch);
  if (refusal) throw new Failure(`${node}: cannot be ${purpose ? "cordoned" : "uncordoned"}`, refusal);
}

export async function uncordon(api: KubeClient, node: string): Promise<void> {
  if (cordonedFor(await api.get<NodeObject>(`node/${node}`))) await setCordon(api, node, null);
}

const pathOf = ({ metadata }: Pod): string => `/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}`;

type Owner = KubeObject<
  { replicas?: number; selector?: { matchLabels?: Record<string, string> } },
  { readyReplicas?: number }
>;

async function readyReplicas(api: KubeClient, pod: Pod): Promise<{ ready: number; wanted: number; labels: string }> {
  const { kind = "", name, apiVersion } = pod.metadata.ownerReferences?.[0] ?? {};
  const path = `/apis/apps/v1/namespaces/${pod.metadata.namespace}/${kind.toLowerCase()}s/${name}`;
  const owner = apiVersion === "apps/v1" ? await api.read<Owner>(path) : undefined;
  const labels = Object.entries(owner?.spec.selector?.matchLabels ?? {}).map((pair) => pair.join("="));
  return { ready: owner?.status?.readyReplicas ?? 0, wanted: owner?.spec.replicas ?? 0, labels: labels.join(",") };
}

/** Returns what is in the way, until the pod is gone. */
async function evict(api: KubeClient, pod: Pod): Promise<string | undefined> {
  const { name, namespace, uid } = pod.metadata;
  const now = await api.read<Pod>(pathOf(pod));
  if (now?.metadata.uid !== uid) return undefined;
  if (now?.metadata.deletionTimestamp) return `${nameOfPod(pod)} is stopping`;
  const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace } };
  const deleteOptions = { preconditions: { uid } };
  const refusal = await api.write("create", `${pathOf(pod)}/eviction`, { ...eviction, deleteOptions });
  return `${nameOfPod(pod)} ${refusal ? `${REFUSED}: ${refusal}` : "is stopping"}`;
}

/** A successor that no other node can take is not waited for. */
async function awaitSuccessor(api: KubeClient, pod: Pod, before: number, progress: Progress): Promise<void> {
  const { namespace } = pod.metadata;
  const late = await waitUntilClear(progress, SUCCESSOR_SECONDS, async () => {
    const { wanted, labels } = await readyReplicas(api, pod);
    const needed = Math.min(before, wanted);
    if (needed === 0) return undefined;
    // The pods are counted, since the owner's status still has the evicted one while the controller manager is away.
    const listed = await api.list<Pod>(`/api/v1/namespaces/${namespace}/pods?labelSelector=${labels}`);
    const replicas = listed.filter((each) => ownerId(each) === ownerId(pod) && !each.metadata.deletionTimestamp);
    const isOver = replicas.filter(isReady).length >= needed || replicas.some(isUnschedulable);
    return isOver ? undefined : `the replacement for ${nameOfPod(pod)} is not ready`;
  });
  if (late)
    progress.warn(`${late} after ${SUCCESSOR_SECONDS} s. The drain goes on, as far as disruption budgets allow.`);
}

/**
 * Waits until the workloads that serve from a node have all their replicas. One that had nowhere to go in the last
 * drain is only starting now, and the replica on this node may be the only one that is ready.
 */
export async function awaitReplicas(api: KubeClient, node: string, progress: Progress): Promise<void> {
  const serving = (await podsOn(api, node)).filter((pod) => ownerOf(pod) && !isStaticOrDaemonSet(pod) && isReady(pod));
  const waiting = [...new Map(serving.map((pod) => [ownerId(pod), pod])).values()];
  const late = await waitUntilClear(progress, SUCCESSOR_SECONDS, async () => {
    for (let [pod] = waiting; pod; waiting.shift(), [pod] = waiting) {
      const { ready, wanted } = await readyReplicas(api, pod);
      if (ready < wanted) return `the workload of ${nameOfPod(pod)} has ${ready} of ${wanted} replicas ready`;
    }
    return undefined;
  });
  if (late)
    progress.warn(`${late} after ${SUCCESSOR_SECONDS} s. The drain goes on, as far as disruption budgets allow.`);
}

/** Returns what was in the way at the deadline. */
async function evictInTurn(
  api: KubeClient,
  pods: Pod[],
  deadline: number,
  progress: Progress,
): Promise<string | undefined> {
  for (const pod of pods) {
    const { ready } = await readyReplicas(api, pod);
    const left = (deadline - Date.now()) / 1000;
    const obstacle = left > 0 ? await waitUntilClear(progress, left, () => evict(api, pod)) : "time ran out";
    if (obstacle) return obstacle;
    if (isReady(pod)) await awaitSuccessor(api, pod, ready, progress);
  }
  return undefined;
}

/**
 * Moves a node's pods away, one replica of a workload at a time. A pod with no controller leaves only for a removal.
 * A node that cannot be drained in time is put back in service.
 */
export async function drain(
  api: KubeClient,
  node: string,
  purpose: Purpose,
  seconds: number,
  progress: Progress,
): Promise<void> {
  progress.status(`draining ${node}`);
  const object = await api.get<NodeObject>(`node/${node}`);
  if (!object?.spec.unschedulable || cordonedFor(object)) await setCordon(api, node, purpose);
  const leaving = (await podsOn(api, node)).filter(
    (pod) => !isStaticOrDaemonSet(pod) && (purpose === "removal" || ownerOf(pod)),
  );
  const byOwner = groupBy(leaving, (pod) => ownerId(pod) ?? pod.metadata.uid);
  const deadline = Date.now() + seconds * 1000;
  /** Refusals come first, since waiting longer would not help them. */
  const obstacles: string[] = [];
  const waits = new Map<Pod[], string>();
  await inParallel([...byOwner.values()], OWNERS_AT_ONCE, async (pods) => {
    // The oldest wait is shown, or the status line would alternate twice a second.
    const status = (text: string): void => progress.status([...waits.set(pods, text).values()][0] ?? text);
    const obstacle = await evictInTurn(api, pods, deadline, { ...progress, status });
    waits.delete(pods);
    if (obstacle?.includes(REFUSED)) obstacles.unshift(obstacle);
    else if (obstacle) obstacles.push(obstacle);
  });
  if (obstacles.length === 0) return;
  await uncordon(api, node);
  throw new Failure(
    `${node}: not drained within ${seconds} s, so it stays in service`,
    [...new Set(obstacles)].slice(0, 10).join("\n"),
    "make room for its pods, loosen their disruption budget or raise drainTimeout, then run pulumi up again",
  );
}

/** The pods of DaemonSets stay through a drain, and would keep the old sandbox image and the old runtime's shim. */
export async function restartDaemons(api: KubeClient, node: string): Promise<Probe> {
  const old = (await podsOn(api, node)).filter((pod) => ownerOf(pod) === "DaemonSet");
  for (const pod of old) await api.remove(pathOf(pod));

  return async (current) => {
    const now = await podsOn(current, node);
    const isBack = (pod: Pod): boolean =>
      now.some((each) => ownerId(each) === ownerId(pod) && each.metadata.uid !== pod.metadata.uid && isReady(each));
    const missing = old.find((pod) => isReady(pod) && !isBack(pod));
    return missing && `the replacement for ${nameOfPod(missing)} is not ready`;
  };
}
