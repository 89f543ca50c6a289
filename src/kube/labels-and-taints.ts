import { Failure, fingerprint, rangesOf } from "../base";
import { differs, type Finding, type Repairing, type Target } from "../drift";
import type { ClusterNode } from "../render/cluster-settings";
import { STACK_ANNOTATION } from "../render/pool-login";
import type { Taint } from "../spec/schema/cluster";
import type { KubeClient } from "./client";
import type { NodeObject } from "./objects";

const taintId = ({ key, effect }: Taint): string => `${key}:${effect}`;
const shown = (value: string | undefined): string | undefined => (value === "" ? "(no value)" : value);

/** The labels and taints that we set on a Node. Others are left alone. */
export function compareLabelsAndTaints({ name: node, labels, taints }: ClusterNode, object: NodeObject): Finding[] {
  const found = {
    label: new Map(Object.entries(object.metadata.labels ?? {})),
    taint: new Map((object.spec.taints ?? []).map((taint) => [taintId(taint), taint.value ?? ""])),
  };
  const compare = (kind: "label" | "taint", name: string, wanted: string): Finding[] =>
    differs({ node, target: { kind, name }, found: shown(found[kind].get(name)), wanted: shown(wanted) ?? "" });
  return [
    ...Object.entries(labels).flatMap(([key, value]) => compare("label", key, value)),
    ...taints.flatMap((taint) => compare("taint", taintId(taint), taint.value ?? "")),
  ];
}

const RETAINED_ANNOTATION = "airlock.io/retained";

/** Whether a Node is removed once this stack's program no longer lists it. Only the Node can tell a preview of `retainOnDelete`. */
export function leavesWith({ metadata: { annotations = {} } }: NodeObject, stack: string): boolean {
  return annotations[STACK_ANNOTATION] === stack && !annotations[RETAINED_ANNOTATION];
}

interface LabelsAndTaints {
  node: ClusterNode;
  old?: ClusterNode;
  podRange?: string;
  stack: string;
  retained?: boolean;
}

const PATCH_TRIES = 8;

/** `old` is what the spec said before, so that a label or taint which it no longer has is removed. */
export function labelsAndTaintsPatch(
  { node, old, podRange, stack, retained }: LabelsAndTaints,
  object: NodeObject,
  held: Target[],
): object {
  const isHeld = (kind: "label" | "taint", name: string): boolean =>
    held.some((each) => each.kind === kind && each.name === name);
  const dropped = Object.keys(old?.labels ?? {}).flatMap((key) => (key in node.labels ? [] : [[key, null]]));
  const stated = Object.entries(node.labels).filter(([key]) => !isHeld("label", key));
  const annotations = { [STACK_ANNOTATION]: stack, [RETAINED_ANNOTATION]: retained ? "true" : null };
  // A Node's range can be set once. It is there for people and tools to read, and to rebuild the map of ranges from.
  const ranges = podRange && !object.spec.podCIDRs && { podCIDR: rangesOf(podRange)[0], podCIDRs: rangesOf(podRange) };

  const taints = new Map((object.spec.taints ?? []).map((taint) => [taintId(taint), taint]));
  const before = fingerprint([...taints.values()]);
  for (const id of (old?.taints ?? []).map(taintId)) if (!node.taints.map(taintId).includes(id)) taints.delete(id);
  for (const taint of node.taints.filter((each) => !isHeld("taint", taintId(each)))) {
    const found = taints.get(taintId(taint));
    if (!found || (found.value ?? "") !== (taint.value ?? "")) taints.set(taintId(taint), taint);
  }
  // The list is replaced whole, so it must be the one that was read.
  const isTainting = fingerprint([...taints.values()]) !== before;
  const resourceVersion = isTainting ? object.metadata.resourceVersion : undefined;
  return {
    metadata: { labels: Object.fromEntries([...dropped, ...stated]), annotations, resourceVersion },
    spec: { ...ranges, ...(isTainting && { taints: [...taints.values()] }) },
  };
}

export async function applyLabelsAndTaints(
  api: KubeClient,
  wanted: LabelsAndTaints,
  { applyPolicy }: Repairing,
): Promise<void> {
  const { name } = wanted.node;
  for (let tries = 1; ; tries++) {
    const object = await api.get<NodeObject>(`node/${name}`);
    if (!object) return;
    const held = applyPolicy(compareLabelsAndTaints(wanted.node, object)).flatMap(({ held, target }) =>
      held ? target : [],
    );
    const refusal = await api.patchNode(name, labelsAndTaintsPatch(wanted, object, held));
    if (!refusal) return;
    if (!refusal.includes("Conflict") || tries === PATCH_TRIES)
      throw new Failure(`${name}: cannot set the labels and taints of its Node`, refusal);
  }
}
