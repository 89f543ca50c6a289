import type { ReviewOptions } from "./cli/review";
import type { Report } from "./review/report";

export type { ReviewOptions } from "./cli/review";
export type { DeployAccess, PoolAccess } from "./components/access";
export { Addon, type AddonArgs } from "./components/addon";
export { ClusterReference, type ClusterReferenceArgs } from "./components/cluster-reference";
export { ImageSet, type ImageSetArgs } from "./components/image-set";
export type { Images, LockedPlannedImage } from "./components/images";
export { KubeadmControlPlane, type KubeadmControlPlaneArgs } from "./components/kubeadm-control-plane";
export type { MirrorAccess } from "./components/mirror-access";
export { MirrorRegistry, type MirrorRegistryArgs } from "./components/mirror-registry";
export { NodeRuntimeConfig, type NodeRuntimeConfigArgs } from "./components/node-runtime-config";
export { OfflineCluster, type OfflineClusterArgs } from "./components/offline-cluster";
export { readClusterFile } from "./components/read-cluster-file";
export { WorkerPool, type WorkerPoolArgs } from "./components/worker-pool";
export type { Report as DriftReport } from "./review/report";
export type { ClusterSpec } from "./spec/schema/cluster";

/**
 * Reviews a stack for drift, as `airlock drift` does, and gives the report that its `--format json` prints. It runs
 * `pulumi preview`, so call it from a script and not from the stack's own program.
 *
 * @example
 * const report = await reviewDrift({ cwd: "sites/edge", stack: "site" });
 * if (report.result !== "clean") console.log(report.findings);
 */
export function reviewDrift(options: ReviewOptions = {}): Promise<Report> {
  // Loaded here, since a program does not need it.
  return (require("./cli/review") as typeof import("./cli/review")).reviewByPreview(options);
}
