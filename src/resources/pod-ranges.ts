import { Api } from "../node/api";
import { assignRanges } from "../spec/addresses";
import { ifKnown, UNKNOWN } from "../spec/data";
import { Failure } from "../spec/failure";
import type { Host } from "../ssh/host";
import type { Kind } from "./kind";
import { TYPES } from "./types";

export interface RangeInputs {
  podCidr: string;
  /** By name. */
  nodes: string[];
  identity: string;
  access: { controlPlanes: Host[]; strict: boolean };
}

export interface RangeOutputs {
  ranges: Record<string, string>;
}

function rangesFor({ podCidr, nodes }: RangeInputs, taken: Record<string, string>): Record<string, string> {
  const ranges = assignRanges(podCidr, nodes, taken);
  const left = nodes.find((name) => !ranges.has(name));
  if (left === undefined) return Object.fromEntries(ranges);
  throw new Failure(
    `${left}: ${podCidr} has no free range for it`,
    "a leaving node keeps its own until it is gone",
    "remove nodes with one pulumi up, and add them with the next",
  );
}

/** The bridge network's map from node to pod range. A node keeps its range for as long as it is listed. */
export const podRanges: Kind<RangeInputs, RangeOutputs, undefined> = {
  type: TYPES.podRanges,
  observe: async () => undefined,
  compare: () => [],

  predict(inputs, old) {
    const taken = old?.outputs.ranges;
    return { ranges: ifKnown([inputs.podCidr, inputs.nodes, taken ?? UNKNOWN], () => rangesFor(inputs, taken ?? {})) };
  },

  async converge(inputs, _world, { run, old }) {
    if (old?.outputs.ranges) return { ranges: rangesFor(inputs, old.outputs.ranges) };
    // After a rename or a loss of state, the Nodes say what they have.
    const api = await Api.find(inputs.access.controlPlanes.map((host) => run.connect(host)));
    const taken = (await api.nodes()).flatMap(({ metadata, spec }) =>
      spec.podCIDR ? [[metadata.name, spec.podCIDR]] : [],
    );
    return { ranges: rangesFor(inputs, Object.fromEntries(taken)) };
  },

  remove: async () => {},
};
