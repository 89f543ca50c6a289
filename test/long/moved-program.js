// The lab's cluster.yaml as separate components, as the guide to components shows.
const pulumi = require("@pulumi/pulumi");
const airlock = require("./dist");

const spec = airlock.readClusterFile("cluster.yaml");
const { name, ssh, bundle, lock, kubernetesVersion, controlPlanes, workers, kubelet, kubeProxy, patches } = spec;
const parent = pulumi.createUrn(name, "airlock:index:OfflineCluster");
const from = (suffix) => (process.env.WITHOUT_ALIASES ? {} : { aliases: [{ name: name + suffix, parent }] });
const names = (nodes) => nodes.map((node) => ({ name: node.name }));

const mirror = new airlock.MirrorRegistry("mirror", { ...spec.mirror, ssh, bundle, lock }, from("-mirror"));
const forImages = { ...spec.images, kubernetesVersion, mirror, bundle, lock };
const images = new airlock.ImageSet("images", forImages, from("-images"));
const nodes = [...controlPlanes, ...workers];
const runtime = new airlock.NodeRuntimeConfig(
  "machines",
  { images, ssh, nodes, runtime: spec.runtime },
  from("-runtime"),
);
const forControlPlane = { name, runtime, nodes: names(controlPlanes), kubelet, kubeProxy, patches };
const controlPlane = new airlock.KubeadmControlPlane("control", forControlPlane, from(""));
new airlock.WorkerPool("workers", { controlPlane, nodes: names(workers) }, from("-workers"));

exports.endpoint = controlPlane.endpoint;
exports.kubeconfig = controlPlane.kubeconfig;
