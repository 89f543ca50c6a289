import { Failure, familyOf, isAddress, sortedBy } from "../../base";
import { compareHost, type Finding } from "../../drift";
import { comparePodRoutes } from "../../host/os/routes";
import { repairHost } from "../../host/repair";
import type { NodeObject } from "../../kube/objects";
import { renderPodRoutes, routesAmong } from "../../render/network";
import { type ApiAccess, clusterView } from "../../run/cluster-view";
import type { DriftOptions } from "../../run/options";
import type { RosterEntry } from "../../run/roster";
import type { Observer } from "../../run/run";
import { joinedIn, type SurveyedHost, surveyAll } from "../../run/surveys";
import type { Host } from "../../ssh/host";
import { nodesIn, stackOf } from "../cluster/departures";
import type { NoOutputs, ResourceType } from "../resource-type";
import { TYPES } from "../tokens";

type PodRoute = [range: string, via: string];

export interface RouteInputs {
  /** By name. */
  nodes: (RosterEntry & { secondAddress?: string })[];
  ranges: Record<string, string>;
  /** `shared` says that other stacks may join nodes. */
  access: ApiAccess & DriftOptions & { hosts: Host[]; cluster: string; shared?: boolean };
}

interface World {
  seen: SurveyedHost[];
  unseen: Failure[];
  /** To the nodes of other stacks. */
  foreign: PodRoute[];
}

function routesTo({ spec, status }: NodeObject): PodRoute[] {
  return (spec.podCIDRs ?? []).flatMap((range): PodRoute[] => {
    const via = status?.addresses?.find(
      ({ type, address }) => type === "InternalIP" && familyOf(address) === familyOf(range),
    );
    return via && isAddress(via.address) ? [[range, via.address]] : [];
  });
}

function comparer({ nodes, ranges }: RouteInputs, foreign: PodRoute[]): (seen: SurveyedHost) => Finding[] {
  const routesFrom = routesAmong(nodes, ranges);
  return ({ host, survey }) => {
    if (!nodes.some(({ name, address }) => name === host.name && address === host.address)) return [];
    const routes = [...routesFrom(host.name), ...foreign];
    return [
      ...compareHost(host.name, renderPodRoutes(host.address, routes), survey),
      ...comparePodRoutes(host.name, routes, survey),
    ];
  };
}

/** Before this run. */
async function hasMembers(hosts: Host[], { run }: Observer): Promise<boolean> {
  return joinedIn(await surveyAll(hosts, (host) => run.survey(host))).length > 0;
}

/** The bridge network's routes, from every node to the pods of every other. They are removed with each machine's runtime. */
export const podRoutes: ResourceType<RouteInputs, NoOutputs, World> = {
  type: TYPES.podRoutes,

  async observe({ nodes, access }, look) {
    const { hosts, cluster, shared, pool } = access;
    const found = await surveyAll(hosts, look.survey);
    const view = await clusterView(cluster, access, look);
    // A cluster that has just been made has no other stack's node. In any other, a guess would drop routes.
    if (view instanceof Failure && shared && (pool || (await hasMembers(hosts, look))))
      return { seen: [], unseen: [view], foreign: [] };
    const others = nodesIn(view).filter(
      (each) =>
        (stackOf(each) ?? look.run.stack) !== look.run.stack && !nodes.some(({ name }) => name === each.metadata.name),
    );
    return { ...found, foreign: sortedBy(others, ({ metadata }) => metadata.name).flatMap(routesTo) };
  },

  compare: (inputs, { seen, foreign }) => ({ findings: seen.flatMap(comparer(inputs, foreign)) }),

  async converge(inputs, { seen, unseen, foreign }, step) {
    // A dead node holds up no other. Its routes show as drift when it is back.
    for (const failure of unseen) step.warn(`${failure.what}, so its routes were not set`);
    const compareOn = comparer(inputs, foreign);
    await Promise.all(
      seen.map((each) => repairHost(step.run.connect(each.host), step.applyPolicy(compareOn(each)), "member")),
    );
    return {};
  },
};
