// A stack with no machine: the mirror and the images of cluster.yaml alone.
const { ImageSet, MirrorRegistry, readClusterFile } = require("./dist");

const { mirror, images, kubernetesVersion, bundle, lock, publicKeyFile } = readClusterFile("cluster.yaml");
const artifacts = { kubernetesVersion, bundle, lock, publicKeyFile };
new ImageSet("images", { ...images, ...artifacts, mirror: mirror && new MirrorRegistry("mirror", mirror) });
