import type { Difference } from "../../addons/differences";
import type { AddonObject } from "../../addons/objects";
import type { Failure, Tree } from "../../base";
import type { DriftOptions } from "../../run/options";
import type { Host } from "../../ssh/host";

export interface ObjectsInputs {
  cluster: string;
  name: string;
  namespace?: string;
  /** A fingerprint of each object, by its key. */
  objects: Record<string, string>;
  /** The stack has a reviewer, for whom the cluster keeps a copy of the objects. */
  isReviewed?: true;
  /**
   * `text` has the objects as JSON, since Pulumi shows their changes already. `hidden` are the secrets in them.
   * A baseline has only the objects' names, and in `withSecrets` the keys of those that hold a secret.
   */
  access: DriftOptions & {
    adminKubeconfig: string;
    text: string;
    hidden: string[];
    withSecrets?: string[];
    controlPlanes?: Host[];
  };
}

export interface LiveObject {
  object: AddonObject;
  /** What applying it would give. Absent if it is missing. */
  applied?: Tree;
  differences: Difference[];
  /** Its texts have come as hashes. */
  isHashed?: boolean;
}

export interface ObjectsWorld {
  seen: LiveObject[];
  failures: Failure[];
  /** Whether the cluster has the reviewer's copy. Absent where nobody looked. */
  hasCopy?: boolean;
}
