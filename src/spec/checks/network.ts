import {
  API_PORT,
  addressesOf,
  contains,
  endpointOf,
  familyOf,
  fieldOf,
  hostPort,
  isUnknown,
  nodePrefix,
  nodeRangeCount,
  overlap,
  prefixOf,
  rangesOf,
} from "../../base";
import { formatPath, type Placed, type Problem, under } from "../problems";
import type { ClusterOptions } from "../schema/cluster";
import { rule } from "./rule";

type Network = ClusterOptions["network"];

/** The shortest and the longest prefix that Kubernetes takes. */
const PREFIXES = { serviceCidr: { 4: [12, 28], 6: [108, 124] }, podCidr: { 4: [8, 24], 6: [48, 64] } } as const;

const familiesOf = (all: string[]): string => all.map((each) => `IPv${familyOf(each)}`).join(" then ");

function checkSize(key: keyof typeof PREFIXES, ranges: string): Problem[] {
  return rule(
    [key],
    ranges,
    () =>
      rangesOf(ranges).flatMap((range) => {
        const [least, most] = PREFIXES[key][familyOf(range)];
        return prefixOf(range) < least || prefixOf(range) > most ? `must be from a /${least} to a /${most}` : [];
      })[0],
  );
}

function checkFamilies(podCidr: string, { path, address = "", secondAddress }: Placed): Problem[] {
  return rule([...path, secondAddress ? "secondAddress" : "address"], [podCidr, address, secondAddress], () => {
    const [has, needs] = [familiesOf(addressesOf({ address, secondAddress })), familiesOf(rangesOf(podCidr))];
    return (
      address &&
      has !== needs &&
      `the node has ${has}, and network.podCidr has ${needs}; address is in the first family, and secondAddress in the other`
    );
  });
}

export function checkNetwork(network: Network, nodes: Placed[]): Problem[] {
  const podCidr = fieldOf(network, "podCidr");
  const serviceCidr = fieldOf(network, "serviceCidr");
  const sizes = [...checkSize("serviceCidr", serviceCidr), ...checkSize("podCidr", podCidr)];
  const own = [
    ...rule(["serviceCidr"], [podCidr, serviceCidr], () => {
      const families = familiesOf(rangesOf(podCidr));
      if (familiesOf(rangesOf(serviceCidr)) !== families) return `must have ${families}, as podCidr has`;
      return overlap(podCidr, serviceCidr) && `overlaps podCidr ${podCidr}`;
    }),
    ...sizes,
    ...rule(
      ["podCidr"],
      podCidr,
      () =>
        sizes.length === 0 &&
        nodeRangeCount(podCidr) < nodes.length &&
        `is too small to give ${nodes.length} node(s) a /${rangesOf(podCidr).map(nodePrefix).join(" and a /")} each`,
    ),
    ...checkOutside(network, nodes),
  ];
  return [...under(["network"], own), ...nodes.flatMap((node) => checkFamilies(podCidr, node))];
}

/** Nodes would route to such a machine as if it were a pod or a Service. */
export function checkOutside(network: Network, machines: Placed[]): Problem[] {
  return (["podCidr", "serviceCidr"] as const).flatMap((key) => {
    const range = fieldOf(network, key);
    return rule([key], range, () => {
      const inside = machines.find(({ address }) => address && !isUnknown(address) && contains(range, address));
      return (
        inside &&
        `${range} holds ${inside.address} (${formatPath(inside.path)}); choose a range that the site does not use`
      );
    });
  });
}

export function checkEndpoint(options: ClusterOptions, controlPlanes: number, nodes: Placed[]): Problem[] {
  const { endpoint, virtualAddress: address, virtualRouterId, network } = options;
  if (!address) {
    const needed = "is required with more than one control plane, unless there is a virtualAddress";
    return [
      ...rule(["endpoint"], [], () => controlPlanes > 1 && !endpoint && needed),
      ...rule(["virtualRouterId"], [], () => virtualRouterId !== undefined && "can be used only with virtualAddress"),
    ];
  }
  return [
    ...rule(["virtualAddress"], [address, nodes.map((node) => node.address)], () => {
      const holder = nodes.find((node) => node.address === address);
      if (holder) return `is the address of ${holder.name}; choose one that no machine has`;
      const first = nodes[0]?.address;
      return (
        first && familyOf(first) !== familyOf(address) && `must be IPv${familyOf(first)}, as the nodes' addresses are`
      );
    }),
    ...rule(["endpoint"], [endpoint, address], () => {
      const place = endpointOf(endpoint, address);
      const isName = !place.startsWith("[") && /[a-z]/.test(place);
      const fits = isName ? place.endsWith(`:${API_PORT}`) : place === hostPort(address, API_PORT);
      return !fits && `must be virtualAddress or a name for it, on port ${API_PORT}; or leave it out`;
    }),
    ...under(["network"], checkOutside(network, [{ path: ["virtualAddress"], address }])),
  ];
}
