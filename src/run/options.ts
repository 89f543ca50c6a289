import type { MaskSet } from "../host/reviewer/masks";
import type { ClusterOptions, DriftPolicy } from "../spec/schema/cluster";

/** How drift is detected and repaired. */
export interface DriftOptions {
  strict: boolean;
  drift: DriftPolicy;
  /** With `drift.reviewerKey`, for a resource that writes secrets to machines. */
  maskingKey?: string;
  /** The provider makes these from that key. */
  masks?: MaskSet;
}

/** How a cluster's members are maintained. */
export interface MaintenanceOptions extends Pick<ClusterOptions, "upgrade" | "drainTimeout" | "discardVolumesOn"> {
  renewWithinDays: number;
}
