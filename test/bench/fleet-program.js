const { ImageSet, MirrorRegistry, NodeRuntimeConfig, readClusterFile } = require("./dist");

const { mirror, images, kubernetesVersion, bundle, lock, ssh, runtime, workers, drift } =
  readClusterFile("cluster.yaml");
const { HOSTS, JUMP, SETTING } = process.env;

const registry = new MirrorRegistry("mirror", { ...mirror, ssh, bundle, lock, drift });
new NodeRuntimeConfig("machines", {
  images: new ImageSet("images", { ...images, kubernetesVersion, bundle, lock, mirror: registry, drift }),
  nodes: workers.slice(0, Number(HOSTS)).map(({ name, address }) => ({ name, address })),
  ssh: { ...ssh, ...(JUMP && { jump: [JUMP] }) },
  runtime: { ...runtime, settings: { ...runtime.settings, ...(SETTING && { debug: { level: SETTING } }) } },
  drift,
});
