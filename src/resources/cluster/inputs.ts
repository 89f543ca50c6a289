import type { Failure, Tree } from "../../base";
import type { NodeImage } from "../../images/preload";
import type { ClusterView } from "../../kube/cluster-view";
import { pendingRestore } from "../../kubeadm/etcd/backup-format";
import type { ClusterNode, ClusterSettings } from "../../render/cluster-settings";
import type { DriftOptions, MaintenanceOptions } from "../../run/options";
import type { SurveyedHost } from "../../run/surveys";
import type { Host } from "../../ssh/host";
import type { ImageAccess } from "../member/preparation";

export interface ClusterInputs {
  settings: ClusterSettings;
  /** By name. */
  controlPlanes: ClusterNode[];
  /** By node name. */
  images: Record<string, NodeImage[]>;
  hasMirror: boolean;
  /** `kubelets` has the control planes' own settings by name. Only the init reads them, so a change is no update here. */
  access: ImageAccess &
    DriftOptions & { controlPlanes: Host[]; adopt: boolean; renewWithinDays: number; kubelets?: Record<string, Tree> };
}

export interface ClusterOutputs {
  identity: string;
  kubeconfig: string;
  /** Changes with each restore, so that everything that depends on the cluster is updated. */
  epoch: string;
}

export interface ClusterState {
  seen: SurveyedHost[];
  unseen: Failure[];
  /** By name, what each control plane whose API server answered saw before this run's first write. */
  views: Map<string, ClusterView>;
  /** Why the spec's encryption keys cannot replace those on the machines. */
  keyRefusals: Failure[];
}

/** The control plane on which `airlock restore` has left a backup. */
export const restorerIn = ({ seen }: ClusterState): SurveyedHost | undefined =>
  seen.find(({ survey }) => pendingRestore(survey));

export function nodeOf(inputs: ClusterInputs, host: Host): ClusterNode | undefined {
  return inputs.controlPlanes.find(({ name }) => name === host.name);
}

export interface UpgradeInputs {
  cluster: string;
  kubernetesVersion: string;
  /** Absent where etcd is external, or its tag tells no version. */
  etcdVersion?: string;
  identity: string;
  epoch: string;
  access: DriftOptions &
    ImageAccess &
    Pick<MaintenanceOptions, "upgrade"> & {
      controlPlanes: Host[];
      workers: Host[];
      hasMirror: boolean;
      /** Those of each node's role, by its name. */
      images: Record<string, NodeImage[]>;
      /** By control plane, the plan's other releases of etcd. */
      otherEtcds?: Record<string, NodeImage[]>;
      /** kubeadm's checks that the spec waives. */
      waivedPreflight?: string[];
      startTimeout?: number;
    };
}
