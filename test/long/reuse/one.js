const { OfflineCluster, readClusterFile } = require("pulumi-airlock");

const spec = readClusterFile("cluster.yaml");
const { kubeconfig, deployAccess, poolAccess, mirrorPushAccess } = new OfflineCluster(spec.name, spec);

module.exports = { kubeconfig, deployAccess, poolAccess, mirrorPushAccess };
