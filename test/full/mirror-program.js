const { ImageSet, MirrorRegistry, readClusterFile } = require("./dist");

const { mirror, images, kubernetesVersion, bundle, lock, ssh } = readClusterFile("cluster.yaml");
const registry = new MirrorRegistry("mirror", { ...mirror, ssh, bundle, lock });
new ImageSet("images", { ...images, kubernetesVersion, bundle, lock, mirror: registry });
