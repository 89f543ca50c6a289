import { Api } from "../node/api";
import type { Finding, Notice } from "../node/finding";
import { isDisturbing } from "../node/judgement";
import { isReady, type NodeObject } from "../node/kubectl";
import { STACK_ANNOTATION } from "../node/marks";
import { readSystemObjects, repairServices } from "../node/service-repair";
import { compareServices, type ServiceSettings } from "../node/services";
import type { ClusterView } from "../node/survey";
import { fingerprint } from "../spec/data";
import { Failure } from "../spec/failure";
import type { Host } from "../ssh/host";
import type { Conduct, Kind, NoOutputs } from "./kind";
import { clusterView } from "./machine";
import { TYPES } from "./types";

export interface ServiceInputs extends ServiceSettings {
  identity: string;
  access: Conduct & { controlPlanes: Host[]; nodes: string[] };
}

/** The Nodes that the program does not list, and that `stack` manages, or with none, that no stack does. */
function unlisted({ access }: ServiceInputs, view: ClusterView | Failure, stack?: string): NodeObject[] {
  const nodes = view instanceof Failure ? [] : view.nodes;
  return nodes.filter(
    ({ metadata }) => !access.nodes.includes(metadata.name) && metadata.annotations?.[STACK_ANNOTATION] === stack,
  );
}

/** kube-proxy, CoreDNS and the stored kubeadm configuration. */
export const clusterServices: Kind<ServiceInputs, NoOutputs, ClusterView | Failure> = {
  type: TYPES.clusterServices,
  covers: ({ cluster }) => ({ cluster: cluster.name }),
  observe: ({ cluster, access }, look) => clusterView(cluster.name, access.controlPlanes, look),
  unseen: (view, isNew) => (view instanceof Failure && !isNew ? [view] : []),
  compare: (inputs, view) => (view instanceof Failure ? [] : compareServices(inputs, view.objects)),

  notice: (inputs, view) =>
    unlisted(inputs, view).map(
      ({ metadata: { name } }): Notice => ({
        ...{ node: inputs.cluster.name, subject: `Node ${name}`, found: "managed by no stack", wanted: "in a spec" },
        fix: `add it to the spec, or run \`kubectl delete node ${name}\``,
      }),
    ),

  foresee: (inputs, view, stack) =>
    unlisted(inputs, view, stack).map(
      (object): Finding => ({
        ...{ node: object.metadata.name, subject: "its Node", found: "registered", wanted: "removed" },
        disturbs: isReady(object) ? "drain" : "nothing",
      }),
    ),

  predict: () => ({}),

  async converge(inputs, _view, step) {
    const controlPlanes = inputs.access.controlPlanes.map((host) => step.run.connect(host));
    const api = await Api.find(controlPlanes);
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
