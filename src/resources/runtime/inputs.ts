import type { Binary } from "../../files/managed";
import type { RuntimeChoice } from "../../host/runtime/existing";
import type { SystemPackage } from "../../images/lock";
import type { NodeImage } from "../../images/preload";
import type { GuessedTags } from "../../kubeadm/image-list";
import type { DataDisks } from "../../render/disks";
import type { RuntimeSettings } from "../../runtime/drivers";
import type { OsSettings } from "../../spec/file/os";
import type { Architecture } from "../../spec/schema/cluster";
import type { MachineAccess, MachineOutputs } from "../resource-type";

export interface RuntimeInputs extends RuntimeSettings {
  node: { name: string; address: string; architecture: Architecture };
  images: NodeImage[];
  guessed?: GuessedTags;
  reviewerKey?: string;
  packages: SystemPackage[];
  os?: OsSettings;
  /** Absent if the lock has none. */
  crictl?: Binary;
  dataDisks?: DataDisks;
  access: MachineAccess;
}

export interface RuntimeOutputs extends MachineOutputs {
  /** The staged generation, which the node's member resource activates. */
  generation: string;
}

export const choiceOf = ({ kind, version, adopted, access }: RuntimeInputs): RuntimeChoice => ({
  kind,
  version,
  adopted,
  adoptsCluster: access.adopt,
});
