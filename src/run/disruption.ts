import { cordonedFor } from "../kube/drain";
import type { ApiRoute } from "../kube/kubectl-api";
import type { NodeObject } from "../kube/objects";
import { isReady } from "../kube/objects";
import type { EtcdHealth } from "../kubeadm/etcd/members";
import type { Role } from "../render/cluster-settings";
import { CONTROL_PLANE_ROLE } from "../render/cluster-settings";

// Whether a cluster can spare a node.

export interface Turn {
  name: string;
  role: Role;
  maxUnavailable: number;
  controlPlanes: ApiRoute[];
  /** False for a step that may be what brings the API back, or that comes before those which do. */
  needsApi?: boolean;
  /** What a control plane's step may do to its etcd. Unless it says, it may restart it. */
  etcd?: "keeps" | "restarts" | "leaves";
}

/** A cluster as the gate has just seen it. */
export interface ClusterHealth {
  nodes: NodeObject[];
  /** The Nodes that this run will remove. */
  leaving: string[];
  /** The control planes that were reached, and whose own API server is not ready. */
  notServing: string[];
  /** Absent where etcd is external, or has no quorum to lose. */
  etcd?: EtcdHealth;
}

export interface Obstacle {
  cause: string;
  fix: string;
}

function roleOf({ metadata }: NodeObject): Role {
  return metadata.labels?.[CONTROL_PLANE_ROLE] === undefined ? "worker" : "control-plane";
}

/** One that a run left in the middle of its upgrade or its reboot is out of service, and so goes first. */
export function isServing(name: string, { nodes, notServing }: ClusterHealth): boolean {
  const node = nodes.find(({ metadata }) => metadata.name === name);
  const isHalfDone = ["upgrade", "reboot"].includes(cordonedFor(node) ?? "");
  return node !== undefined && isReady(node) && !isHalfDone && !notServing.includes(name);
}

const areDown = (names: string[]): string => `${names.join(", ")} ${names.length === 1 ? "is" : "are"} down`;

/** An etcd of one or two members cannot keep its quorum through a restart, and gets it back only if all are healthy. */
function quorumObstacle({ name, etcd: effect = "restarts" }: Turn, { etcd = [] }: ClusterHealth): Obstacle | undefined {
  const down = etcd.filter(({ healthy }) => !healthy).map((member) => member.name || member.address);
  const votes = etcd.some((member) => member.name === name && member.healthy);
  const size = effect === "leaves" ? etcd.length - 1 : etcd.length;
  if (effect === "keeps" || !votes || down.length === 0 || (etcd.length - down.length - 1) * 2 > size) return undefined;
  return {
    cause: `the etcd of ${areDown(down)}, and without that of ${name} too it would lose its quorum`,
    fix: "bring that back, or remove it from the spec with a pulumi up that changes nothing else",
  };
}

/** The cluster as it will be once a node's turn has ended well. */
export function afterTurn(name: string, { nodes, notServing, etcd, leaving }: ClusterHealth): ClusterHealth {
  const healed = (node: NodeObject): NodeObject => ({
    ...node,
    metadata: { ...node.metadata, annotations: {} },
    status: { conditions: [{ type: "Ready", status: "True" }] },
  });
  return {
    leaving,
    nodes: nodes.map((node) => (node.metadata.name === name ? healed(node) : node)),
    notServing: notServing.filter((each) => each !== name),
    etcd: etcd?.map((member) => ({ ...member, healthy: member.healthy || member.name === name })),
  };
}

/** `busy` are the nodes whose steps are running. A node that is down already costs the cluster nothing more. */
export function obstacleTo(turn: Turn, busy: string[], health: ClusterHealth): Obstacle | undefined {
  const isWorker = turn.role === "worker";
  // Pulumi deletes last, so a dead node that has left the spec would otherwise hold up its own removal.
  const down = health.nodes
    .filter((node) => roleOf(node) === turn.role)
    .map(({ metadata }) => metadata.name)
    .filter((name) => !isServing(name, health) && !health.leaving.includes(name));
  const rebooting = health.nodes
    .filter((node) => cordonedFor(node) === "reboot" && down.includes(node.metadata.name))
    .map(({ metadata }) => metadata.name);
  if (isServing(turn.name, health) && new Set([...busy, ...down]).size >= (isWorker ? turn.maxUnavailable : 1))
    return {
      cause: areDown(down),
      fix:
        rebooting.length > 0
          ? `finish the interrupted reboot with \`airlock reboot ${rebooting.join(" ")}\``
          : `bring that back or remove it from the spec${isWorker ? ", or raise maxUnavailable" : ""}`,
    };
  return isWorker ? undefined : quorumObstacle(turn, health);
}
