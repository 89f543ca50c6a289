const { ImageSet, MirrorRegistry, NodeRuntimeConfig, readClusterFile } = require("./dist");

const { mirror, images, kubernetesVersion, bundle, lock, ssh, workers, runtime } = readClusterFile("cluster.yaml");
const registry = new MirrorRegistry("mirror", { ...mirror, ssh, bundle, lock });
const set = new ImageSet("images", { ...images, kubernetesVersion, bundle, lock, mirror: registry });
if (process.env.WITH_NODE) new NodeRuntimeConfig("machines", { images: set, nodes: workers, ssh, runtime });
