import { Failure, versionIn } from "../../base";
import { CONTROL_PLANE_ROLE } from "../../render/cluster-settings";
import type { DriftOptions } from "../../run/options";
import {
  type Departures,
  explainDepartures,
  foreseeDepartures,
  type ListedNodes,
  nodesIn,
  observeDepartures,
  refuseDepartures,
  stackOf,
} from "../cluster/departures";
import type { NoOutputs, ResourceType } from "../resource-type";
import { TYPES } from "../tokens";

export interface GuestPoolInputs {
  cluster: string;
  kubernetesVersion: string;
  hasRoutes: boolean;
  nodes: string[];
  access: DriftOptions & ListedNodes["access"];
}

function refuseJoining(
  { cluster, kubernetesVersion, nodes }: GuestPoolInputs,
  { view }: Departures,
  { stack }: { stack: string },
): Failure[] {
  return nodesIn(view).flatMap((object) => {
    const { name, labels = {} } = object.metadata;
    const [owner = stack, found] = [stackOf(object), versionIn(object.status?.nodeInfo?.kubeletVersion)];
    if (owner !== stack && nodes.includes(name))
      return new Failure(
        `${name}: the name is taken in ${cluster}`,
        `${owner} has a node of that name`,
        "choose another",
      );
    if (!(CONTROL_PLANE_ROLE in labels) || found === kubernetesVersion) return [];
    return new Failure(
      `${cluster}: this pool would not match its control planes`,
      `${name} runs ${found}, and poolAccess says ${kubernetesVersion}`,
      `finish pulumi up in ${owner}, and take poolAccess from there`,
    );
  });
}

/** Runs before a stack's workers in the cluster of another stack. It checks them, and previews their removals. */
export const guestPool: ResourceType<GuestPoolInputs, NoOutputs, Departures> = {
  type: TYPES.guestPool,
  scope: ({ cluster }) => ({ rows: { cluster } }),
  observe: (inputs, look) => observeDepartures(inputs.cluster, inputs, look),
  compare: (inputs, world, stack) => ({ removals: foreseeDepartures(inputs, world, stack) }),
  refusals: [refuseJoining, refuseDepartures],
  diff: explainDepartures,

  async converge({ nodes, hasRoutes }, { view }, step) {
    if (view instanceof Failure) throw view;
    const fresh = nodes.filter((name) => !step.old?.inputs.nodes.includes(name));
    const others = new Set(view.nodes.flatMap((each) => stackOf(each) ?? []).filter((each) => each !== step.stack));
    if (hasRoutes && fresh.length > 0)
      step.warn(
        `Other nodes reach the pods of ${fresh.join(", ")} once pulumi up has run in ${[...others].join(" and ")}.`,
      );
    return {};
  },
};
