import { orUndefined } from "../base";
import { parseContainers, type RunningContainer } from "./containers";
import type { KubeObject, NodeObject } from "./objects";
import type { SigningRequest } from "./signing-requests";

export interface ClusterView {
  nodes: NodeObject[];
  /** By `Kind/name`. */
  objects: Map<string, KubeObject>;
  /** Absent when the list did not come in time. */
  containers?: RunningContainer[];
  /** Those for kubelets' serving certificates. Absent when they could not be listed. */
  requests?: SigningRequest[];
}

export function objectsByName(list: string): ClusterView["objects"] {
  const { items } = JSON.parse(list) as { items: KubeObject[] };
  return new Map(items.map((object) => [`${object.kind}/${object.metadata.name}`, object]));
}

export function parseCluster(
  nodes: string,
  objects: string,
  containers: string,
  requests: string,
): ClusterView | undefined {
  return orUndefined(() => ({
    nodes: (JSON.parse(nodes) as { items: NodeObject[] }).items,
    objects: objectsByName(objects),
    containers: containers.endsWith("end") ? parseContainers(containers) : undefined,
    requests: orUndefined(() => (JSON.parse(requests) as { items: SigningRequest[] }).items),
  }));
}
