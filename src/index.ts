export { ImageSet, type ImageSetArgs, type LockedPlannedImage } from "./components/image-set";
export { KubeadmControlPlane, type KubeadmControlPlaneArgs } from "./components/kubeadm-control-plane";
export { MirrorRegistry, type MirrorRegistryArgs } from "./components/mirror-registry";
export { NodeRuntimeConfig, type NodeRuntimeConfigArgs } from "./components/node-runtime-config";
export { OfflineCluster, type OfflineClusterArgs } from "./components/offline-cluster";
export { readClusterFile } from "./components/read-cluster-file";
export { WorkerPool, type WorkerPoolArgs } from "./components/worker-pool";
export type { ClusterSpec } from "./spec/schema";
