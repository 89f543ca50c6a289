import type { ReviewOptions } from "./cli/review/preview";
import type { Site } from "./review/fleet";
import type { Report } from "./review/report";

export type { ReviewOptions } from "./cli/review/preview";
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
  return (require("./cli/review/preview") as typeof import("./cli/review/preview")).reviewByPreview(options);
}

/**
 * Reviews sites from their baselines, as `airlock drift --baseline` does, and gives a report for each. It needs no Pulumi.
 *
 * @example
 * const sites = await reviewBaselines(["edge.baseline.json"], { key: "reviewer" });
 */
export async function reviewBaselines(files: string[], options: { key: string; hashBlobs?: boolean }): Promise<Site[]> {
  return (require("./cli/review/drift") as typeof import("./cli/review/drift")).reviewSites(files, options, () => {});
}
