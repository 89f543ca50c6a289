import type { RangeInputs, RangeOutputs } from "../../resources/network/pod-ranges";
import type { RouteInputs } from "../../resources/network/pod-routes";
import { TYPES } from "../../resources/tokens";
import type { ClusterOptions } from "../../spec/schema/cluster";
import { type ClusterHandle, Deployable } from "./deployable";
import type { BuiltRuntime } from "./members";
import type * as pulumi from "./sdk";

interface ClusterLink {
  identity: pulumi.Input<string>;
  cluster: string;
  access: RangeInputs["access"];
}

/** A cluster in which this stack has machines. */
export abstract class ClusterBase<D extends ClusterHandle> extends Deployable<D> {
  /** The ranges and the routes of those machines, under `cni: bridge`. */
  protected bridge(
    { cni, podCidr }: ClusterOptions["network"],
    { machines }: BuiltRuntime,
    { identity, cluster, access }: ClusterLink,
    first: pulumi.Resource[] = [],
  ): { ranges?: pulumi.Output<Record<string, string>>; routes: pulumi.Resource[] } {
    if (cni !== "bridge") return { routes: [] };
    const nodes = machines.map(({ host: { name, address }, secondAddress }) => ({ name, address, secondAddress }));
    const names = nodes.map(({ name }) => name);
    const forRanges = { podCidr, nodes: names, identity, access };
    const { ranges } = this.child<RangeInputs, RangeOutputs>(
      TYPES.podRanges,
      "pod-ranges",
      forRanges,
      ["ranges"],
      first,
    );
    const forRoutes = { nodes, ranges, access: { ...access, cluster, hosts: machines.map(({ host }) => host) } };
    const runtimes = machines.map(({ resource }) => resource);
    return { ranges, routes: [this.child<RouteInputs>(TYPES.podRoutes, "pod-routes", forRoutes, [], runtimes)] };
  }
}
