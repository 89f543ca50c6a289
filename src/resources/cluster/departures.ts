import { Failure, onFailure } from "../../base";
import { type Finding, finding } from "../../drift";
import type { ClusterView } from "../../kube/cluster-view";
import { Api } from "../../kube/kubectl-api";
import { leavesWith } from "../../kube/labels-and-taints";
import { describeLosses, type LocalData, readLocalData, refuseLoss } from "../../kube/local-data";
import { internalAddress, isReady, type NodeObject } from "../../kube/objects";
import { STACK_ANNOTATION } from "../../render/pool-login";
import { type ApiAccess, apiRoutesOf, clusterView } from "../../run/cluster-view";
import type { MaintenanceOptions } from "../../run/options";
import type { RosterEntry } from "../../run/roster";
import type { Observer } from "../../run/run";
import type { Diff } from "../resource-type";

// A preview never calls Delete, so another resource reports on the nodes that were removed from the program.

export interface ListedNodes {
  access: ApiAccess & Pick<MaintenanceOptions, "discardVolumesOn"> & { nodes: RosterEntry[] };
}

export interface Departures {
  view: ClusterView | Failure;
  unseen: Failure[];
  /** Of each Node that is leaving. */
  localData: LocalData[];
  /** The names of the leaving Nodes whose machines are under `forgetHosts`. */
  forgotten?: string[];
}

export const stackOf = ({ metadata }: NodeObject): string | undefined => metadata.annotations?.[STACK_ANNOTATION];
export const nodesIn = (view: ClusterView | Failure): NodeObject[] => (view instanceof Failure ? [] : view.nodes);

function isListed({ access }: ListedNodes, object: NodeObject): boolean {
  return access.nodes.some(
    ({ name, address }) => name === object.metadata.name && address === (internalAddress(object) ?? address),
  );
}

export function leaving(inputs: ListedNodes, nodes: NodeObject[], stack: string): NodeObject[] {
  return nodes.filter((each) => !isListed(inputs, each) && leavesWith(each, stack));
}

function losses(inputs: ListedNodes, { view, localData }: Departures, stack: string): LocalData[] {
  const names = leaving(inputs, nodesIn(view), stack).map(({ metadata }) => metadata.name);
  return localData.filter(({ node }) => names.includes(node));
}

export async function observeDepartures(cluster: string, inputs: ListedNodes, look: Observer): Promise<Departures> {
  const view = await clusterView(cluster, inputs.access, look);
  const others = leaving(inputs, nodesIn(view), look.run.stack);
  if (others.length === 0) return { view, unseen: view instanceof Failure ? [view] : [], localData: [] };
  const staying = nodesIn(view).filter((each) => !others.includes(each));
  // The read-only reviewer account cannot query this. The removal itself asks again.
  const localData = await Api.find(apiRoutesOf(inputs.access, look.run))
    .then((api) => readLocalData(api, others, staying))
    .catch(onFailure(() => []));
  const forgotten = others.filter((each) => look.run.isForgotten({ address: internalAddress(each) ?? "" }));
  return { view, unseen: [], localData, forgotten: forgotten.map(({ metadata }) => metadata.name) };
}

/** A name that moves to another machine is reported by its member resource instead. */
export function foreseeDepartures(inputs: ListedNodes, { view }: Departures, stack: string): Finding[] {
  return leaving(inputs, nodesIn(view), stack)
    .filter(({ metadata }) => !inputs.access.nodes.some(({ name }) => name === metadata.name))
    .map((object) =>
      finding({
        ...{ node: object.metadata.name, target: { kind: "node" }, found: "registered", wanted: "removed" },
        disturbs: isReady(object) ? "drain" : "nothing",
      }),
    );
}

export function explainDepartures(
  inputs: ListedNodes,
  _old: unknown,
  world: Departures | undefined,
  stack: string,
): Diff {
  const describe = (lost: LocalData): string => describeLosses(lost, world?.forgotten?.includes(lost.node) === true);
  return { notes: world && losses(inputs, world, stack).map(describe) };
}

export function refuseDepartures(inputs: ListedNodes, world: Departures, { stack }: { stack: string }): Failure[] {
  return losses(inputs, world, stack).flatMap((each) => refuseLoss(each, inputs.access.discardVolumesOn));
}
