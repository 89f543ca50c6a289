import { lastLines, memo } from "../../base";
import type { KubeClient, Probe } from "../../kube/client";
import { Api } from "../../kube/kubectl-api";
import { isReady, type Pod } from "../../kube/objects";
import { eventsOf } from "./diagnosis";
import { PermanentFailure } from "./probes";

/** kube-proxy has no probe, so it is ready for a moment even when it cannot read its config. */
export const STEADY_MS = 3000;
/** A DaemonSet that has made no pod for a Ready node by then is not meant to run there. */
const ARRIVAL_MS = 15_000;
/** The same run may be replacing a pod that cannot start. */
const REPLACEMENT_MS = 20_000;

export const PROXY_PODS = "/api/v1/namespaces/kube-system/pods?labelSelector=k8s-app=kube-proxy";

/** Why a pod will not start by waiting. */
export function faultOf({ status }: Pod): string | undefined {
  const { state, restartCount = 0 } = status?.containerStatuses?.[0] ?? {};
  const { reason = "" } = state?.waiting ?? {};
  return /ImagePullBackOff|ErrImageNeverPull/.test(reason) || (restartCount > 1 && reason !== "") ? reason : undefined;
}

export async function lastLogOf(api: KubeClient, { metadata, status }: Pod): Promise<string> {
  const log = api instanceof Api ? (await api.attempt(["logs", metadata.name, "--tail", "5"])).stdout : "";
  return (
    lastLines(log, 5) ||
    (await eventsOf(api, metadata.name)) ||
    (status?.containerStatuses?.[0]?.state?.waiting?.message ?? "")
  );
}

/**
 * A Node is Ready without its kube-proxy, though its pods then reach no Service. `isDue` tells, from the other nodes'
 * pods, whether kube-proxy can be expected to work yet.
 */
export function proxyProbe(node: string, isDue: (others: Pod[]) => boolean): Probe {
  const since = new Map<string, number>();
  const lasted = (state: string, ms: number): boolean => Date.now() - memo(since, state, Date.now) >= ms;
  return async (api) => {
    const pods = await api.list<Pod>(PROXY_PODS);
    const pod = pods.find(({ spec, metadata }) => spec.nodeName === node && !metadata.deletionTimestamp);
    if (!isDue(pods.filter((each) => each !== pod))) return undefined;
    if (!pod) return pods.length === 0 || lasted("absent", ARRIVAL_MS) ? undefined : `kube-proxy has no pod on ${node}`;
    const isCreating = pod.status?.containerStatuses?.[0]?.state?.waiting?.reason === "ContainerCreating";
    const isStuck = isCreating && /hostPath type check/.test(await eventsOf(api, pod.metadata.name));
    const fault = faultOf(pod) ?? (isStuck ? "a volume is wrong" : undefined);
    if (fault && lasted(`failing ${pod.metadata.uid}`, REPLACEMENT_MS))
      throw new PermanentFailure(
        `${node}: it has joined, but kube-proxy does not start there`,
        `${fault}: ${await lastLogOf(api, pod)}`,
        `correct that, then run pulumi up again; \`kubectl -n kube-system describe pod ${pod.metadata.name}\` says more`,
      );
    const run = `${pod.metadata.uid} ${pod.status?.containerStatuses?.[0]?.restartCount}`;
    return isReady(pod) && lasted(run, STEADY_MS) ? undefined : `${pod.metadata.name} is not ready on ${node}`;
  };
}
