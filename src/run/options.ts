import type { ClusterOptions, DriftPolicy } from "../spec/schema/cluster";

/** How drift is detected and repaired. */
export interface DriftOptions {
  strict: boolean;
  drift: DriftPolicy;
}

/** How a cluster's members are maintained. */
export interface MaintenanceOptions extends Pick<ClusterOptions, "upgrade" | "drainTimeout" | "discardVolumesOn"> {
  renewWithinDays: number;
}
