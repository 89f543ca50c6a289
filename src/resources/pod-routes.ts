import { compareHost } from "../node/compare";
import type { Finding } from "../node/finding";
import { repairHost } from "../node/repair";
import { comparePodRoutes } from "../node/routes";
import { renderPodRoutes, routesFrom } from "../render/network";
import type { Failure } from "../spec/failure";
import type { Host } from "../ssh/host";
import type { Conduct, Kind, NoOutputs } from "./kind";
import { type Seen, surveyAll } from "./machine";
import type { RosterEntry } from "./roster";
import { TYPES } from "./types";

export interface RouteInputs {
  /** By name. */
  nodes: (RosterEntry & { secondAddress?: string })[];
  ranges: Record<string, string>;
  access: { hosts: Host[] } & Conduct;
}

function compareOn({ nodes, ranges }: RouteInputs, { host, survey }: Seen): Finding[] {
  if (!nodes.some(({ name, address }) => name === host.name && address === host.address)) return [];
  const routes = routesFrom(host.name, nodes, ranges);
  return [
    ...compareHost(host.name, renderPodRoutes(host.address, routes), survey),
    ...comparePodRoutes(host.name, routes, survey),
  ];
}

/** The bridge network's routes, from every node to the pods of every other. */
export const podRoutes: Kind<RouteInputs, NoOutputs, { seen: Seen[]; unseen: Failure[] }> = {
  type: TYPES.podRoutes,
  observe: ({ access }, look) => surveyAll(access.hosts, look.survey),
  unseen: ({ unseen }) => unseen,
  compare: (inputs, { seen }) => seen.flatMap((each) => compareOn(inputs, each)),
  predict: () => ({}),

  async converge(inputs, { seen, unseen }, step) {
    // A dead node holds up no other. Its routes show as drift when it is back.
    for (const failure of unseen) step.warn(`${failure.what}, so its routes were not set`);
    await Promise.all(
      seen.map((each) => repairHost(step.run.connect(each.host), step.judge(compareOn(inputs, each)), "member")),
    );
    return {};
  },

  // Each machine's routes go with its runtime, so that a rename of this resource leaves them.
  remove: async () => {},
};
