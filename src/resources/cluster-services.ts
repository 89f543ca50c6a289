import { Api } from "../node/api";
import { applyServices, compareServices, type ServiceSettings } from "../node/services";
import type { ClusterView } from "../node/survey";
import { Failure } from "../spec/failure";
import type { Host } from "../ssh/host";
import type { Kind, NoOutputs } from "./kind";
import { clusterView } from "./machine";
import { TYPES } from "./types";

export interface ServiceInputs extends ServiceSettings {
  identity: string;
  access: { controlPlanes: Host[]; strict: boolean };
}

/** kube-proxy, CoreDNS and the stored kubeadm configuration. */
export const clusterServices: Kind<ServiceInputs, NoOutputs, ClusterView | Failure> = {
  type: TYPES.clusterServices,
  observe: ({ cluster, access }, look) => clusterView(cluster.name, access.controlPlanes, look),
  unseen: (view, isNew) => (view instanceof Failure && !isNew ? [view] : []),
  compare: (inputs, view) => (view instanceof Failure ? [] : compareServices(inputs, view)),
  predict: () => ({}),

  async converge(inputs, _view, step) {
    await applyServices(
      await Api.find(inputs.access.controlPlanes.map((host) => step.run.connect(host))),
      inputs,
      step,
    );
    return {};
  },

  // They go with the cluster, and must stay through a rename.
  remove: async () => {},
};
