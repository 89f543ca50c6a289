import { StackReference } from "@pulumi/pulumi";
import { OfflineCluster, readClusterFile } from "pulumi-airlock";

const mirror = new StackReference("organization/site/site").requireOutput("mirrorPushAccess");
const spec = readClusterFile("cluster.yaml");

export const { kubeconfig } = new OfflineCluster(spec.name, { ...spec, mirror });
