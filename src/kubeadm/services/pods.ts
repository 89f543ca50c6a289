import { Failure, memo, type Progress, type Tree, waitUntilClear } from "../../base";
import type { Api } from "../../kube/kubectl-api";
import { isReady, isUnschedulable, type KubeObject, type NodeObject, type Pod } from "../../kube/objects";
import { START_SECONDS } from "../../spec/names";
import { faultOf, lastLogOf, STEADY_MS } from "../health/kube-proxy";
import type { Service, Workload } from "./compare";

/** On the pods, so that they restart when their config changes. */
export const CONFIG_ANNOTATION = "airlock.io/config";

export interface Expectation {
  /** Waits for a pod on each Ready node, which may have joined before there was any. */
  everywhere?: boolean;
  /** The pods may be old, with troubles that a later step repairs. It fails only if one crashes and none is ready. */
  isTakeover?: boolean;
}

/** Between two back-offs, which is when its fault shows. */
function isRetrying({ status }: Pod): boolean {
  const { terminated, waiting } = status?.containerStatuses?.[0]?.state ?? {};
  return terminated !== undefined || waiting?.reason === "ErrImagePull";
}

/** Waits for one pod of the new kind, since one on a dead node never comes, and fails on one that cannot start. */
export async function awaitPods(
  api: Api,
  objects: KubeObject[],
  { role, app }: Service,
  progress: Progress,
  { everywhere, isTakeover }: Expectation = {},
): Promise<void> {
  const template = (objects.find((object) => (object as Workload).spec?.template) as Workload).spec.template;
  const mark = (template.metadata.annotations as Tree | undefined)?.[CONFIG_ANNOTATION];
  const wanted = template.spec.containers[0];
  const describe = `\`kubectl -n kube-system describe pods -l k8s-app=${app}\``;
  const fail = (reason: string): Failure =>
    new Failure(
      `${role} does not start`,
      reason,
      `correct its settings, then run pulumi up again; ${describe} says more`,
    );
  const seconds = progress.startTimeout ?? START_SECONDS;
  const readyAt = new Map<string, number>();
  const obstacle = await waitUntilClear(progress, seconds, async () => {
    const pods = (await api.list<Pod>(`/api/v1/namespaces/kube-system/pods?labelSelector=k8s-app=${app}`)).filter(
      ({ metadata, spec }) => {
        const { image, imagePullPolicy } = spec.containers[0] ?? {};
        return (
          metadata.annotations?.[CONFIG_ANNOTATION] === mark &&
          image === wanted?.image &&
          imagePullPolicy === wanted?.imagePullPolicy
        );
      },
    );
    const failing = pods.find(faultOf);
    if (failing && !(isTakeover && pods.some(isReady)))
      throw fail(`${failing.spec.nodeName}: ${faultOf(failing)}: ${await lastLogOf(api, failing)}`);
    const isSteady = (pod: Pod): boolean => {
      const run = `${pod.metadata.name} ${pod.status?.containerStatuses?.[0]?.restartCount}`;
      return isReady(pod) && (role === "coredns" || Date.now() - memo(readyAt, run, Date.now) >= STEADY_MS);
    };
    const steady = pods.filter(isSteady).map(({ spec }) => spec.nodeName);
    const lacking = (everywhere ? await api.nodes() : []).find(
      (node) => isReady(node) && !steady.includes(node.metadata.name),
    );
    if (lacking) return `${role} is starting on ${lacking.metadata.name}`;
    if (steady.length > 0) return undefined;
    // With no pod network yet, or only tainted nodes, there is nowhere to run until a later step.
    const nowhere = pods.length > 0 && pods.every(isUnschedulable) && !(await api.nodes()).some(acceptsSystemPods);
    if (nowhere) return undefined;
    if (!isTakeover || pods.some((pod) => isReady(pod) || isRetrying(pod))) return `${role} is starting`;
    progress.warn(`No pod of ${role} is ready. If that remains so after this run, see ${describe}.`);
    return undefined;
  });
  if (obstacle) throw fail(`after ${seconds} s, ${obstacle}`);
}

function acceptsSystemPods(node: NodeObject): boolean {
  const tolerated = /^(node-role\.kubernetes\.io\/control-plane|CriticalAddonsOnly|node\.kubernetes\.io\/not-ready)$/;
  return (
    isReady(node) &&
    (node.spec.taints ?? []).every(({ key, effect }) => effect === "PreferNoSchedule" || tolerated.test(key))
  );
}
