import type { ClusterOptions, DriftPolicy } from "../spec/schema/cluster";

/** How to go about looking and repairing. */
export interface DriftOptions {
  strict: boolean;
  drift: DriftPolicy;
}

/** How a cluster's members are looked after. */
export interface MaintenanceOptions extends Pick<ClusterOptions, "upgrade" | "drainTimeout" | "discardVolumesOn"> {
  renewWithinDays: number;
}
