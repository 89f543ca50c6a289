import { catching, Failure, hostPort, KUBELET_PORT, type Progress, waitUntilClear } from "../../base";
import { openPortFix, reachFrom } from "../../host/reach";
import type { Probe } from "../../kube/client";
import { servesEmptyCluster } from "../../kube/empty-cluster";
import { Api, type ApiOf, type ApiRoute, answersReady } from "../../kube/kubectl-api";
import {
  type Container,
  internalAddress,
  isReady,
  type KubeObject,
  NODES,
  type NodeObject,
  type Pod,
  readyCondition,
} from "../../kube/objects";
import { START_SECONDS, STATIC_PODS } from "../../spec/names";
import { Unreachable } from "../../ssh/host";
import type { Shell } from "../../ssh/shell";
import { eventsOf, recentErrorsOn } from "./diagnosis";
import { SLOW_FIX } from "./slow-start";
import { FaultWatch } from "./watch";

/** A fault that waiting will not fix. */
export class PermanentFailure extends Failure {}

/** A Node stays Ready for a while after its kubelet dies, so the kubelet itself is asked too. */
export function nodeProbe(name: string, mustBeReady: boolean): Probe {
  let blocked = 0;
  let firstBeat: string | undefined;
  // A pool's login may not reach kubelets, as that would let it run commands in any pod.
  const beatsAgain: Probe = async (api) => {
    const lease = await api.read<KubeObject>(`/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${name}`);
    const beat = lease?.metadata.resourceVersion ?? "";
    firstBeat ??= beat;
    return beat === firstBeat ? `the kubelet of ${name} has not reported yet` : undefined;
  };
  return async (api) => {
    const node = await api.get<NodeObject>(`node/${name}`);
    if (!node) return `${name} has not registered`;
    if (mustBeReady && !isReady(node))
      return `${name} is not Ready: ${readyCondition(node)?.message ?? "it has sent no status"}`;
    if (!(api instanceof Api)) return beatsAgain(api);
    const healthz = `${NODES}/${name}/proxy/healthz`;
    const { code, stderr } = await api.attempt(["get", "--request-timeout=5s", "--raw", healthz]);
    // While the CIS profile comes or goes, one API server may already insist on a signed certificate, or still.
    if (code !== 0 && /x509: /.test(stderr)) return beatsAgain(api);
    const place = hostPort(internalAddress(node) ?? name, KUBELET_PORT);
    const isBlocked =
      code !== 0 && isReady(node) && (await reachFrom(api.connection, [place])).get(place) === "blocked";
    const what = `${name}: ${api.connection.name} cannot reach its kubelet at ${place}`;
    if (isBlocked && ++blocked > 1)
      throw new PermanentFailure(what, "a firewall blocks the connection", openPortFix(place));
    return code === 0 ? undefined : `the kubelet of ${name} does not answer: ${stderr.trim()}`;
  };
}

/** What the API says of a pod is stale for a moment after a restart, so a control plane's own server is asked too. */
export function ownApiProbe(controlPlane: Shell): Probe {
  return async () =>
    (await answersReady(controlPlane)) ? undefined : `the API server on ${controlPlane.name} is not ready`;
}

/** An API server that is starting forbids everything for a moment, so it is asked twice. */
export function ownDataProbe(controlPlane: Shell): Probe {
  return async () => {
    if (!(await servesEmptyCluster(controlPlane)) || !(await servesEmptyCluster(controlPlane))) return undefined;
    throw new PermanentFailure(
      `${controlPlane.name}: its API server no longer serves the cluster's data`,
      "what kubeadm stored is missing or forbidden, so the new settings lead to an empty etcd, or turn off RBAC; the data is still where it was",
      "correct the patches, apiServer.extraArgs or externalEtcd; then run pulumi up again",
    );
  };
}

const CONFIG_HASH = "kubernetes.io/config.hash";
/** By then a kubelet has read a manifest, which takes up to 20 s, and has stopped the old pod, which takes up to 30. */
const SWITCH_MS = 60_000;

const podIdentity = (container?: Container): string =>
  JSON.stringify([container?.image, container?.imagePullPolicy, container?.command]);

/** A static pod as the API and its manifest had it before the manifest was rewritten. */
interface Predecessor {
  pod?: Pod;
  container?: Container;
}

/**
 * Waits for the pod that `wanted` describes, and not for the one before it, which its hash tells apart.
 * An edit that never became a pod has no successor: undoing it gives the hash that the API has had all along.
 */
export function staticPodProbe(node: string, wanted: Container, before: Predecessor = {}): Probe {
  const hashOf = (pod?: Pod): string | undefined => pod?.metadata.annotations?.[CONFIG_HASH];
  const oldHash = podIdentity(before.pod?.spec.containers[0]) === podIdentity(before.container) && hashOf(before.pod);
  const switchedAt = Date.now() + SWITCH_MS;
  return async (api) => {
    const pod = await api.get<Pod>(`pod/${wanted.name}-${node}`);
    const isOld = hashOf(pod) === oldHash && Date.now() < switchedAt;
    if (!pod || isOld || podIdentity(pod.spec.containers[0]) !== podIdentity(wanted))
      return `${wanted.name} has not started on ${node}`;
    return isReady(pod) ? undefined : `${wanted.name} is not ready on ${node}`;
  };
}

/** Waits until all probes pass at once, through any control plane, since the API may be restarting. */
export async function awaitHealthy<D extends ApiRoute>(
  subject: Shell,
  controlPlanes: D[],
  probes: Probe<ApiOf<D>>[],
  progress: Progress,
): Promise<ApiOf<D>> {
  let api: ApiOf<D> | undefined;
  const seconds = progress.startTimeout ?? START_SECONDS;
  const watch = new FaultWatch(subject);
  const inTheWay = async (): Promise<string | undefined> => {
    try {
      api ??= await Api.find(controlPlanes);
      for (const probe of probes) {
        const said = await probe(api);
        if (said) return said;
      }
      return undefined;
    } catch (error) {
      if (!(error instanceof Failure) || error instanceof PermanentFailure) throw error;
      api = undefined;
      return `${error.what} (${error.reason})`;
    }
  };
  const obstacle = await waitUntilClear(progress, seconds, async () => {
    const said = await inTheWay();
    if (said) await watch.check().catch(catching(Unreachable, () => undefined));
    return said;
  });
  if (api && !obstacle) return api;
  const part = STATIC_PODS.find((name) => obstacle?.startsWith(`${name} `));
  const pod = part ? `${part}-${subject.name}` : /^kube-proxy-\w+/.exec(obstacle ?? "")?.[0];
  const events = api && pod && (await eventsOf(api, pod));
  throw new Failure(
    `${subject.name}: not healthy after ${seconds} s`,
    [obstacle, events, await recentErrorsOn(subject)].filter(Boolean).join("\n"),
    `correct that and run pulumi up again; \`journalctl -u kubelet\` and /var/log/pods on ${subject.name} say more; ${SLOW_FIX}`,
  );
}
