import { OfflineCluster, readClusterFile } from "pulumi-airlock";

const spec = readClusterFile("cluster.yaml");
const cluster = new OfflineCluster(spec.name, spec);

export const kubeconfig = cluster.kubeconfig;
export const deployAccess = cluster.deployAccess;
export const poolAccess = cluster.poolAccess;
export const mirrorPushAccess = cluster.mirrorPushAccess;
