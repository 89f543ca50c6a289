import type { Failure } from "../../base/failure";
import { membershipOf } from "../../host/stamp";
import type { ClusterView } from "../../host/survey/survey";
import type { NodeImage } from "../../images/staging";
import { pendingRestore } from "../../kubeadm/etcd/backup";
import type { ClusterNode, ClusterSettings } from "../../render/cluster-settings";
import type { Host } from "../../ssh/host";
import type { Seen } from "../machine";
import type { Supplies } from "../member/preparation";
import type { Conduct } from "../resource-type";

export interface ClusterInputs {
  settings: ClusterSettings;
  /** By name. */
  controlPlanes: ClusterNode[];
  /** By node name. */
  images: Record<string, NodeImage[]>;
  hasMirror: boolean;
  access: Supplies & Conduct & { controlPlanes: Host[]; adopt: boolean; renewWithinDays: number };
}

export interface ClusterOutputs {
  identity: string;
  kubeconfig: string;
  /** Changes with each restore, so that all which depends on the cluster looks at it again. */
  epoch: string;
}

export interface World {
  seen: Seen[];
  unseen: Failure[];
  /** By name, what each control plane whose API server answered saw before this run's first write. */
  views: Map<string, ClusterView>;
  /** Why the spec's encryption keys cannot replace those on the machines. */
  keyRefusals: Failure[];
}

export const holdersIn = ({ seen }: Pick<World, "seen">): Seen[] =>
  seen.filter(({ survey }) => membershipOf(survey) === "joined");
export const restorerIn = ({ seen }: World): Seen | undefined => seen.find(({ survey }) => pendingRestore(survey));

export function nodeOf(inputs: ClusterInputs, host: Host): ClusterNode | undefined {
  return inputs.controlPlanes.find(({ name }) => name === host.name);
}
