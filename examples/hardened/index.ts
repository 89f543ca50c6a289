import { OfflineCluster, readClusterFile } from "pulumi-airlock";

const spec = readClusterFile("cluster.yaml");
const cluster = new OfflineCluster(spec.name, spec);

export const kubeconfig = cluster.kubeconfig;
