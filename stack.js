const { OfflineCluster, readClusterFile } = require("./dist");

const spec = readClusterFile("cluster.yaml");
const cluster = new OfflineCluster(spec.name, spec);

exports.endpoint = cluster.endpoint;
exports.kubeconfig = cluster.kubeconfig;
