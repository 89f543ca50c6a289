const { ImageSet, MirrorRegistry, readClusterFile } = require("./dist");

const { mirror, images, kubernetesVersion, bundle, lock, ssh } = readClusterFile("cluster.yaml");
const registry = new MirrorRegistry("mirror", { ...mirror, ssh, bundle, lock });
const set = new ImageSet("images", { ...images, kubernetesVersion, bundle, lock, ssh, mirror: registry });

exports.app = set.ref("site.example/app:1");
exports.access = registry.pullAccess;
