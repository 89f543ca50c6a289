import { orUndefined } from "../base";
import { parseContainers, type RunningContainer } from "./containers";
import type { KubeObject, NodeObject } from "./objects";

export interface ClusterView {
  nodes: NodeObject[];
  /** By `Kind/name`. */
  objects: Map<string, KubeObject>;
  /** Absent when the list did not come in time. */
  containers?: RunningContainer[];
}

export function objectsByName(list: string): ClusterView["objects"] {
  const { items } = JSON.parse(list) as { items: KubeObject[] };
  return new Map(items.map((object) => [`${object.kind}/${object.metadata.name}`, object]));
}

export function parseCluster(nodes: string, objects: string, containers: string): ClusterView | undefined {
  return orUndefined(() => ({
    nodes: (JSON.parse(nodes) as { items: NodeObject[] }).items,
    objects: objectsByName(objects),
    containers: containers.endsWith("end") ? parseContainers(containers) : undefined,
  }));
}
