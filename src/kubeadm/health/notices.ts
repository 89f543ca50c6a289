import { type Notice, notice } from "../../drift";
import type { ClusterView } from "../../kube/cluster-view";
import { cordonedFor } from "../../kube/drain";
import { isReady, type NodeObject, readyCondition } from "../../kube/objects";
import { type Clock, OWN_CLOCK, timeOn } from "../certs/expiry";

/** A new kubelet refuses to create containers until it has read the cluster's Services, and then tries again. */
const NEW_NODE_MS = 120_000;

function noticeConditions(object: NodeObject): Notice[] {
  const node = object.metadata.name;
  const notices: Notice[] = [];
  if (!isReady(object)) {
    const found = `NotReady: ${readyCondition(object)?.message ?? "it has sent no status"}`;
    const fix = `if no repair here explains it, see \`journalctl -u kubelet\` on ${node}`;
    notices.push(notice({ node, target: { kind: "node" }, found, wanted: "Ready", fix }));
  }
  if (object.spec.unschedulable && !cordonedFor(object)) {
    const fix = `when the work on it is done, run \`kubectl uncordon ${node}\``;
    notices.push(notice({ node, target: { kind: "scheduling" }, found: "cordoned", wanted: "schedulable", fix }));
  }
  return notices;
}

/** A Node is Ready without its kube-proxy, though its pods then reach no Service. */
export function noticeProxy(node: string, { nodes, containers = [] }: ClusterView, clock: Clock = OWN_CLOCK): Notice[] {
  const joined = nodes.find(({ metadata }) => metadata.name === node)?.metadata.creationTimestamp ?? "";
  const stuck = timeOn(clock) - Date.parse(joined) < NEW_NODE_MS ? /BackOff|ErrImage/ : /BackOff|Err/;
  return containers
    .filter((each) => each.node === node && each.namespace === "kube-system" && each.name === "kube-proxy")
    .filter(({ waiting = "" }) => stuck.test(waiting))
    .map(({ pod, waiting = "" }) =>
      notice({
        node,
        target: { kind: "pod", namespace: "kube-system", name: pod },
        found: waiting,
        wanted: "running",
        fix: `see \`kubectl -n kube-system describe pod ${pod}\``,
      }),
    );
}

/** An API server uses its own machine's etcd alone, so `inDoubt` is set for a control plane whose API server did not answer. */
export function noticeMember(node: string, inDoubt: boolean, { nodes, containers }: ClusterView): Notice[] {
  const object = nodes.find(({ metadata }) => metadata.name === node);
  if (!object) return [];
  const etcd = containers?.find(({ namespace, pod }) => namespace === "kube-system" && pod === `etcd-${node}`);
  // A kubelet that is gone leaves its pods' last status standing.
  const silent = readyCondition(object)?.status === "Unknown";
  if (!inDoubt || !containers || (etcd?.ready && !silent)) return noticeConditions(object);
  const fix = `see \`kubectl -n kube-system logs etcd-${node}\`; if the machine is lost, remove it from the spec`;
  const found = silent ? "not heard from" : etcd ? "unhealthy" : "not running";
  return [...noticeConditions(object), notice({ node, target: { kind: "etcdMember" }, found, wanted: "healthy", fix })];
}
