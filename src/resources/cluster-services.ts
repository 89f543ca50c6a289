import { Api } from "../node/api";
import type { Finding, Notice } from "../node/finding";
import { describeLosses, type Holdings, readHoldings, refuseLoss } from "../node/holdings";
import { isDisturbing } from "../node/judgement";
import { internalAddress, isReady, type NodeObject } from "../node/kubectl";
import { leavesWith, STACK_ANNOTATION } from "../node/marks";
import { comparePlainServices } from "../node/plain-differences";
import { readSystemObjects, repairServices } from "../node/service-repair";
import { APPLIED_ANNOTATION, compareServices, type ServiceSettings } from "../node/services";
import type { ClusterView } from "../node/survey";
import { fingerprint, hasUnknown } from "../spec/data";
import { Failure } from "../spec/failure";
import type { Host } from "../ssh/host";
import type { Care, Conduct, Kind, NoOutputs } from "./kind";
import { clusterView } from "./machine";
import type { RosterEntry } from "./roster";
import { TYPES } from "./types";

export interface ServiceInputs extends ServiceSettings {
  identity: string;
  epoch: string;
  access: Conduct & Pick<Care, "discardVolumesOn"> & { controlPlanes: Host[]; nodes: RosterEntry[] };
}

interface World {
  view: ClusterView | Failure;
  /** Of each Node that some stack manages and this program does not list. */
  holdings: Holdings[];
}

const stackOf = ({ metadata }: NodeObject): string | undefined => metadata.annotations?.[STACK_ANNOTATION];
const nodesIn = (view: ClusterView | Failure): NodeObject[] => (view instanceof Failure ? [] : view.nodes);

function isListed({ access }: ServiceInputs, object: NodeObject): boolean {
  return access.nodes.some(
    ({ name, address }) => name === object.metadata.name && address === (internalAddress(object) ?? address),
  );
}

function leaving(inputs: ServiceInputs, nodes: NodeObject[], stack: string): NodeObject[] {
  return nodes.filter((each) => !isListed(inputs, each) && leavesWith(each, stack));
}

function losses(inputs: ServiceInputs, { view, holdings }: World, stack: string): Holdings[] {
  const names = leaving(inputs, nodesIn(view), stack).map(({ metadata }) => metadata.name);
  return holdings.filter(({ node }) => names.includes(node));
}

/** kube-proxy, CoreDNS and the stored kubeadm configuration. It also speaks for removals, of which a preview hears nothing. */
export const clusterServices: Kind<ServiceInputs, NoOutputs, World> = {
  type: TYPES.clusterServices,
  needs: ({ cluster, access }) => [cluster.name, access],
  covers: ({ cluster }) => ({ cluster: cluster.name }),

  async observe(inputs, look) {
    const { cluster, access } = inputs;
    const view = await clusterView(cluster.name, access.controlPlanes, look);
    const staying = nodesIn(view).filter((each) => isListed(inputs, each) || !stackOf(each));
    const others = nodesIn(view).filter((each) => !staying.includes(each));
    if (others.length === 0) return { view, holdings: [] };
    // A reviewer's login cannot ask. The removal itself asks again.
    const holdings = await Api.find(access.controlPlanes.map((host) => look.run.connect(host)))
      .then((api) => readHoldings(api, others, staying))
      .catch((error: unknown) => (error instanceof Failure ? [] : Promise.reject(error)));
    return { view, holdings };
  },

  unseen: ({ view }, isNew) => (view instanceof Failure && !isNew ? [view] : []),
  compare: (inputs, { view }) => (view instanceof Failure ? [] : compareServices(inputs, view.objects)),

  takeover(inputs, { view }) {
    if (view instanceof Failure || hasUnknown([inputs.cluster, inputs.dns, inputs.kubeProxy])) return [];
    const { metadata } = view.objects.get("Deployment/coredns") ?? {};
    return metadata && !metadata.annotations?.[APPLIED_ANNOTATION] ? comparePlainServices(inputs, view) : [];
  },

  notice: (inputs, { view }) =>
    nodesIn(view)
      .filter((each) => !stackOf(each) && !inputs.access.nodes.some(({ name }) => name === each.metadata.name))
      .map(
        ({ metadata: { name } }): Notice => ({
          ...{ node: inputs.cluster.name, subject: `Node ${name}`, found: "managed by no stack", wanted: "in a spec" },
          fix: `add it to the spec, or run \`kubectl delete node ${name}\``,
        }),
      ),

  // A name that passes to another machine is told of by its member.
  foresee: (inputs, { view }, stack) =>
    leaving(inputs, nodesIn(view), stack)
      .filter(({ metadata }) => !inputs.access.nodes.some(({ name }) => name === metadata.name))
      .map(
        (object): Finding => ({
          ...{ node: object.metadata.name, subject: "its Node", found: "registered", wanted: "removed" },
          disturbs: isReady(object) ? "drain" : "nothing",
        }),
      ),

  explain: (inputs, world, stack) => losses(inputs, world, stack).map(describeLosses),
  refuse: (inputs, world, stack) =>
    losses(inputs, world, stack).flatMap((each) => refuseLoss(each, inputs.access.discardVolumesOn)),
  predict: () => ({}),

  async converge(inputs, _world, step) {
    const controlPlanes = inputs.access.controlPlanes.map((host) => step.run.connect(host));
    const api = await Api.await(controlPlanes, step);
    // A backup holds the Nodes of its own time.
    if (inputs.epoch !== (step.old?.inputs.epoch ?? ""))
      for (const { metadata } of leaving(inputs, await api.nodes(), step.stack))
        await api.run(`remove the Node ${metadata.name}`, ["delete", `node/${metadata.name}`, "--ignore-not-found"]);
    const objects = await readSystemObjects(api);
    const findings = step.judge(compareServices(inputs, objects));
    const changed = fingerprint([step.old?.inputs.cluster]) !== fingerprint([inputs.cluster]);
    const repair = (): Promise<void> => repairServices(api, inputs, { objects, findings, changed }, step);
    const { name } = inputs.cluster;
    const turn = { name: `the services of ${name}`, role: "control-plane", maxUnavailable: 1, controlPlanes } as const;
    await (isDisturbing(findings) ? step.run.gate(name).pass(turn, step, repair) : repair());
    return {};
  },

  // They go with the cluster, and must stay through a rename.
  remove: async () => {},
};
