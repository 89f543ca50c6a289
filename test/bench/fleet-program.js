const { ImageSet, MirrorRegistry, NodeRuntimeConfig, readClusterFile } = require("./dist");

const { mirror, images, kubernetesVersion, bundle, lock, ssh, runtime, workers } = readClusterFile("cluster.yaml");
const { HOSTS, JUMP } = process.env;

const registry = new MirrorRegistry("mirror", { ...mirror, ssh, bundle, lock });
new NodeRuntimeConfig("machines", {
  images: new ImageSet("images", { ...images, kubernetesVersion, bundle, lock, mirror: registry }),
  nodes: workers.slice(0, Number(HOSTS)).map(({ name, address }) => ({ name, address })),
  ssh: { ...ssh, ...(JUMP && { jump: [JUMP] }) },
  runtime,
});
