import { sh } from "../../base";
import type { KubeClient, Probe } from "../../kube/client";
import { isStaticOrDaemonSet, nameOfPod, ownerOf, podsOn } from "../../kube/drain";
import { isReady, type NodeObject, type Pod } from "../../kube/objects";
import type { Shell } from "../../ssh/shell";
import { askEtcd } from "../etcd/etcdctl";

// After a quick reboot, the API still calls a Node and its pods Ready, since nothing has told it otherwise.

/** A static pod or one of a DaemonSet, as it was before a reboot. */
export interface NodePod {
  /** Its own path in the API for a static pod. Otherwise its DaemonSet's, since its successor may have another name. */
  path: string;
  containers: string[];
}

function nodePodOf(pod: Pod): NodePod {
  const { namespace, name, ownerReferences = [] } = pod.metadata;
  const statuses = (pod.status?.containerStatuses ?? []) as { containerID?: string }[];
  return {
    path:
      ownerOf(pod) === "Node"
        ? `/api/v1/namespaces/${namespace}/pods/${name}`
        : `/apis/apps/v1/namespaces/${namespace}/daemonsets/${ownerReferences[0]?.name}`,
    containers: statuses.flatMap(({ containerID }) => containerID ?? []),
  };
}

export async function readyNodePods(api: KubeClient, node: string): Promise<NodePod[]> {
  return (await podsOn(api, node)).filter((pod) => isStaticOrDaemonSet(pod) && isReady(pod)).map(nodePodOf);
}

export function bootProbe(name: string, bootId: string): Probe {
  return async (api) => {
    const node = await api.get<NodeObject>(`node/${name}`);
    const info = node?.status?.nodeInfo as { bootID?: string } | undefined;
    return info?.bootID === bootId ? undefined : `the kubelet of ${name} has not reported since the boot`;
  };
}

/** Each of `before` must be ready again, with new containers, unless it has been deleted for good. */
export function nodePodsProbe(node: string, before: NodePod[]): Probe {
  return async (api) => {
    const pods = (await podsOn(api, node)).filter(isStaticOrDaemonSet);
    for (const { path, containers } of before) {
      const own = pods.filter((pod) => nodePodOf(pod).path === path);
      const isNew = (pod: Pod): boolean => !nodePodOf(pod).containers.some((id) => containers.includes(id));
      if (own.some((pod) => isReady(pod) && isNew(pod))) continue;
      if (own[0]) return `${nameOfPod(own[0])} is not ready on ${node}`;
      if (await api.read(path)) return `${path.split("/").at(-1)} has no pod on ${node}`;
    }
    return undefined;
  };
}

export function ownEtcdProbe(controlPlane: Shell): Probe {
  return async () => {
    const { code } = await controlPlane.attempt(askEtcd(controlPlane, "--command-timeout", "3s", "get", "health"));
    return code === 0 ? undefined : `etcd on ${controlPlane.name} cannot read through a quorum`;
  };
}

/** Names the obstacle, unless something listens on the port. */
export async function notListening(machine: Shell, what: string, port: number): Promise<string | undefined> {
  const listener = `:${port.toString(16).toUpperCase().padStart(4, "0")} [0-9A-F]+:0000 0A `;
  const { code } = await machine.attempt(sh`grep -qsE ${listener} /proc/net/tcp /proc/net/tcp6`);
  return code === 0 ? undefined : `${what} does not listen on port ${port} of ${machine.name}`;
}
