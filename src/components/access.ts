import type { ImageRules } from "../addons/policy";
import type { Site } from "../host/checks/site";
import type { SharedSettings } from "../render/cluster-settings";
import type { MaintenanceOptions } from "../run/options";
import type { BuiltImages } from "./image-set";
import type { LockedPlannedImage } from "./images";
import type { MirrorAccess, Shared } from "./mirror-access";

// The outputs that one stack hands to another. They are plain data, versioned by `sharedFormat`.

/** What another stack needs to deploy on a cluster. It holds the administrator's kubeconfig. */
export interface DeployAccess extends Shared {
  name: string;
  kubernetesVersion: string;
  identity: string;
  adminKubeconfig: string;
  plan: LockedPlannedImage[];
  rules: ImageRules;
}

/** What another stack needs to manage workers in a cluster. It holds no SSH credentials and no kubeconfig. */
export interface PoolAccess extends Shared {
  identity: string;
  epoch: string;
  ca: string;
  poolToken: string;
  settings: SharedSettings;
  care: MaintenanceOptions;
  site: Pick<Site, "network" | "allowCgroupV1" | "usesResolver" | "swapAllowed">;
  images: Pick<BuiltImages, "policy" | "release" | "plan" | "core" | "rules">;
  mirror?: Pick<MirrorAccess, "url" | "ca" | "pull" | "replicas">;
  /** The secrets in `settings`. */
  hidden: string[];
}
