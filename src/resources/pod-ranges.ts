import { Api } from "../node/api";
import { assignRanges } from "../spec/addresses";
import { hasUnknown, UNKNOWN } from "../spec/data";
import { Failure } from "../spec/failure";
import type { Host } from "../ssh/host";
import type { Conduct, Kind, Old } from "./kind";
import { TYPES } from "./types";

type Ranges = Record<string, string>;

export interface RangeInputs {
  podCidr: string;
  /** By name. */
  nodes: string[];
  identity: string;
  access: { controlPlanes: Host[] } & Conduct;
}

export interface RangeOutputs {
  ranges: Ranges;
  /** Of nodes that have left the spec. A removal can fail, so these are used again only when no other is free. */
  retired: Ranges;
}

function assign({ podCidr, nodes }: RangeInputs, taken: Ranges): RangeOutputs | undefined {
  const ranges = assignRanges(podCidr, nodes, taken);
  if (ranges.size < nodes.length) return undefined;
  const retired = Object.entries(taken).filter(([name]) => !ranges.has(name));
  return { ranges: Object.fromEntries(ranges), retired: Object.fromEntries(retired) };
}

function fromState(inputs: RangeInputs, old?: Old<RangeInputs, RangeOutputs>): RangeOutputs | undefined {
  const { ranges, retired } = old?.outputs ?? {};
  return ranges && !hasUnknown([inputs.podCidr, inputs.nodes]) ? assign(inputs, { ...retired, ...ranges }) : undefined;
}

/** The bridge network's map from node to pod range. A node keeps its range for as long as it is listed. */
export const podRanges: Kind<RangeInputs, RangeOutputs, undefined> = {
  type: TYPES.podRanges,
  observe: async () => undefined,
  compare: () => [],
  predict: (inputs, old) => fromState(inputs, old) ?? ({ ranges: UNKNOWN, retired: UNKNOWN } as never),

  async converge(inputs, _world, { run, old }) {
    const known = fromState(inputs, old);
    if (known) return known;
    // After a rename or a loss of state, or when ranges run short, the Nodes say what they have.
    const api = await Api.find(inputs.access.controlPlanes.map((host) => run.connect(host)));
    const taken = (await api.nodes()).flatMap(({ metadata, spec }) =>
      spec.podCIDRs ? [[metadata.name, spec.podCIDRs.join()]] : [],
    );
    const assigned = assign(inputs, { ...Object.fromEntries(taken), ...old?.outputs.ranges });
    if (assigned) return assigned;
    throw new Failure(
      `${inputs.podCidr} has no free range for a new node`,
      "a leaving node keeps its own until it is gone",
      "remove nodes with one pulumi up, and add them with the next",
    );
  },

  remove: async () => {},
};
