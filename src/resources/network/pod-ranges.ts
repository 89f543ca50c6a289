import { assignRanges, Failure, UNKNOWN, whenKnown } from "../../base";
import type { KubeClient } from "../../kube/client";
import { Api } from "../../kube/kubectl-api";
import { CONFIG_MAPS, type KubeObject } from "../../kube/objects";
import { POOLS } from "../../render/pool-login";
import { type ApiAccess, apiRoutesOf } from "../../run/cluster-view";
import type { DriftOptions } from "../../run/options";
import type { Old, ResourceType } from "../resource-type";
import { TYPES } from "../tokens";

type Ranges = Record<string, string>;

export interface RangeInputs {
  podCidr: string;
  /** By name. */
  nodes: string[];
  identity: string;
  /** `shared` says that other stacks may have nodes in the cluster. */
  access: ApiAccess & DriftOptions & { shared?: boolean };
}

export interface RangeOutputs {
  ranges: Ranges;
  /** Of nodes that have left the spec. A removal can fail, so these are used again only when no other is free. */
  retired: Ranges;
}

/** Pools of other stacks allocate from the top, so that a preview, which does not ask the cluster, is mostly right. */
function assign({ podCidr, nodes, access }: RangeInputs, taken: Ranges): RangeOutputs | undefined {
  const ranges = assignRanges(podCidr, nodes, taken, access.pool ? "top" : "bottom");
  if (ranges.size < nodes.length) return undefined;
  const retired = Object.entries(taken).filter(([name]) => !ranges.has(name));
  return { ranges: Object.fromEntries(ranges), retired: Object.fromEntries(retired) };
}

function fromState(inputs: RangeInputs, old?: Old<RangeInputs, RangeOutputs>): RangeOutputs | undefined {
  const { ranges, retired } = old?.outputs ?? {};
  return ranges && assign(inputs, { ...retired, ...ranges });
}

const LEDGER = `${CONFIG_MAPS}/${POOLS}`;

async function rangesOfNodes(api: KubeClient): Promise<Ranges> {
  const nodes = await api.nodes();
  return Object.fromEntries(
    nodes.flatMap(({ metadata, spec }) => (spec.podCIDRs ? [[metadata.name, spec.podCIDRs.join()]] : [])),
  );
}

/** A range is on its Node only after the join, so stacks reserve theirs beforehand. The API takes one such write at a time. */
async function assignAmongStacks(
  api: KubeClient,
  inputs: RangeInputs,
  old: Partial<RangeOutputs> = {},
): Promise<RangeOutputs | undefined> {
  for (;;) {
    const ledger = await api.read<KubeObject>(LEDGER);
    const noted = Object.entries(ledger?.data ?? {}).filter(([name]) => !Object.hasOwn(old.retired ?? {}, name));
    const live = { ...(await rangesOfNodes(api)), ...old.ranges };
    // A destroyed pool leaves its reservations, which are ignored once ranges run short.
    const assigned = assign(inputs, { ...Object.fromEntries(noted), ...live }) ?? assign(inputs, live);
    if (!assigned) return undefined;
    const data = { ...assigned.retired, ...assigned.ranges };
    const refusal = ledger && (await api.write("replace", LEDGER, { ...ledger, data }));
    const retired = Object.entries(old.ranges ?? {}).filter(([name]) => !inputs.nodes.includes(name));
    if (!refusal) return { ranges: assigned.ranges, retired: Object.fromEntries(retired) };
    if (!refusal.includes("Conflict")) throw new Failure("cannot record the pod ranges in the cluster", refusal);
  }
}

/** The bridge network's map from node to pod range. A node keeps its range for as long as it is listed. */
export const podRanges: ResourceType<RangeInputs, RangeOutputs> = {
  type: TYPES.podRanges,
  predict: (inputs, old) =>
    whenKnown(inputs, (known) => fromState(known, old)) ?? ({ ranges: UNKNOWN, retired: UNKNOWN } as never),

  async converge(inputs, _world, step) {
    const { run, old } = step;
    const known = fromState(inputs, old);
    const isGrowing = inputs.nodes.some((name) => !Object.hasOwn(old?.outputs.ranges ?? {}, name));
    if (known && !(inputs.access.shared && isGrowing)) return known;
    // After a rename or a loss of state, or when ranges run short, the Nodes say what they have.
    const api = await Api.await(apiRoutesOf(inputs.access, run), step);
    const assigned = inputs.access.shared
      ? await assignAmongStacks(api, inputs, old?.outputs)
      : assign(inputs, { ...(await rangesOfNodes(api)), ...old?.outputs.ranges });
    if (assigned) return assigned;
    throw new Failure(
      `${inputs.podCidr} has no free range for a new node`,
      "a leaving node keeps its own until it is gone",
      "remove nodes with one pulumi up, and add them with the next",
    );
  },
};
