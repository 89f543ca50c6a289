import type { ClusterNode } from "../render/cluster-settings";
import { rangesOf } from "../spec/addresses";
import type { Taint } from "../spec/schema";
import type { Api } from "./api";
import { differs, type Finding } from "./finding";
import type { Repairing } from "./judgement";
import type { NodeObject } from "./kubectl";

const taintId = ({ key, effect }: Taint): string => `${key}:${effect}`;
const shown = (value: string | undefined): string | undefined => (value === "" ? "(no value)" : value);

/** The labels and taints that we set on a Node. Others are left alone. */
export function compareMarks({ name: node, labels, taints }: ClusterNode, object: NodeObject): Finding[] {
  const foundLabels = new Map(Object.entries(object.metadata.labels ?? {}));
  const foundTaints = new Map((object.spec.taints ?? []).map((taint) => [taintId(taint), taint.value ?? ""]));
  const mark = (subject: string, found: string | undefined, wanted: string): Finding[] =>
    differs({ node, subject, found: shown(found), wanted: shown(wanted) ?? "" });
  return [
    ...Object.entries(labels).flatMap(([key, value]) => mark(`label ${key}`, foundLabels.get(key), value)),
    ...taints.flatMap((taint) => mark(`taint ${taintId(taint)}`, foundTaints.get(taintId(taint)), taint.value ?? "")),
  ];
}

/** Names the stack that manages a Node, so that others can tell it from a stranger. */
export const STACK_ANNOTATION = "airlock.io/stack";

const RETAINED_ANNOTATION = "airlock.io/retained";

/** Whether a Node is removed once this stack's program no longer lists it. Only the Node can tell a preview of `retainOnDelete`. */
export function leavesWith({ metadata: { annotations = {} } }: NodeObject, stack: string): boolean {
  return annotations[STACK_ANNOTATION] === stack && !annotations[RETAINED_ANNOTATION];
}

interface Marks {
  node: ClusterNode;
  old?: ClusterNode;
  podRange?: string;
  stack: string;
  retained?: boolean;
}

/** `old` is what the spec said before, so that a mark which it no longer has is removed. */
export async function applyMarks(
  api: Api,
  { node: stated, old, podRange, stack, retained }: Marks,
  { judge }: Repairing,
): Promise<void> {
  const target = `node/${stated.name}`;
  const object = await api.get<NodeObject>(target);
  if (!object) return;
  const held = judge(compareMarks(stated, object)).flatMap(({ held, subject }) => (held ? subject : []));
  const node = {
    name: stated.name,
    labels: Object.fromEntries(Object.entries(stated.labels).filter(([key]) => !held.includes(`label ${key}`))),
    taints: stated.taints.filter((taint) => !held.includes(`taint ${taintId(taint)}`)),
  };
  const dropped = Object.keys(old?.labels ?? {}).flatMap((key) => (key in stated.labels ? [] : [[key, null]]));
  // A Node's range can be set once. It is there for people and tools to read, and to rebuild the map of ranges from.
  const spec =
    podRange && !object.spec.podCIDRs ? { podCIDR: rangesOf(podRange)[0], podCIDRs: rangesOf(podRange) } : {};
  const labels = { ...Object.fromEntries(dropped), ...node.labels };
  const annotations = { [STACK_ANNOTATION]: stack, [RETAINED_ANNOTATION]: retained ? "true" : null };
  const patch = { metadata: { labels, annotations }, spec };
  await api.run(
    `label ${node.name}`,
    ["patch", target, "--type", "merge", "--patch-file", "/dev/stdin"],
    JSON.stringify(patch),
  );

  const present = new Set((object.spec.taints ?? []).map(taintId));
  const wanted = new Set(stated.taints.map(taintId));
  const changes = [
    ...node.taints.map(({ key, value = "", effect }) => `${key}=${value}:${effect}`),
    ...(old?.taints ?? [])
      .map(taintId)
      .filter((id) => present.has(id) && !wanted.has(id))
      .map((id) => `${id}-`),
  ];
  if (changes.length > 0) await api.run(`taint ${node.name}`, ["taint", "node", node.name, "--overwrite", ...changes]);
}
