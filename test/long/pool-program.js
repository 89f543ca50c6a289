const { StackReference } = require("@pulumi/pulumi");
const { ClusterReference, NodeRuntimeConfig, WorkerPool } = require("../dist");
const { bundle, lock, ssh, runtime, machines, pool } = require("./pool.json");

const poolAccess = new StackReference("organization/airlock-cluster/dev").requireOutput("poolAccess");
const cluster = new ClusterReference("site", { poolAccess, bundle, lock });
const prepared = new NodeRuntimeConfig("machines", { images: cluster, ssh, runtime, nodes: machines });

new WorkerPool("line", { controlPlane: cluster, runtime: prepared, ...pool });
