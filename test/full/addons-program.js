const k8s = require("@pulumi/kubernetes");
const { OfflineCluster, readClusterFile } = require("./dist");

const spec = readClusterFile("cluster.yaml");
const cluster = new OfflineCluster(spec.name, spec);
const options = { provider: cluster.provider, transforms: [cluster.images.transform] };
const image = process.env.OWN_IMAGE ?? spec.addons.at(-1).values.image;

new k8s.helm.v4.Chart("own", { chart: "./shop", values: { image } }, options);
const containers = [{ name: "idle", image: cluster.images.ref(image), command: ["sleep", "inf"] }];
new k8s.core.v1.Pod(
  "idle",
  { metadata: { name: "idle" }, spec: { containers, terminationGracePeriodSeconds: 1 } },
  { provider: cluster.provider },
);

exports.kubeconfig = cluster.kubeconfig;
