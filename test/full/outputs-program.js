// Declares clusters in which one argument each is an Output of a resource that does not exist yet.
const pulumi = require("@pulumi/pulumi");
const { OfflineCluster, readClusterFile } = require("./dist");

const spec = readClusterFile("cluster.yaml");
// Stands for a VM. It is a real resource, and its outputs are unknown until it is created.
const inputs = { address: "127.0.0.1", access: {}, caCertificate: undefined };
const machine = new pulumi.CustomResource("airlock:index:MirrorCredentials", "vm", inputs);

function later(value, [key, ...rest]) {
  if (key === undefined) return machine.caCertificate.apply(() => value);
  return Object.assign(Array.isArray(value) ? [...value] : { ...value }, { [key]: later(value[key], rest) });
}

function paths(value, depth) {
  if (typeof value !== "object" || depth === 0) return [];
  return Object.keys(value).flatMap((key) => [[key], ...paths(value[key], depth - 1).map((path) => [key, ...path])]);
}

if (process.env.EVERY_PATH) {
  for (const [index, path] of paths(spec, 3).entries())
    new OfflineCluster(path.join("."), later({ ...spec, name: `c${index}` }, path));
} else {
  const chosen = [
    "workers.0.address",
    "mirror.host.address",
    "controlPlanes.0.address",
    "kubernetesVersion",
    "ssh.user",
  ];
  const args = chosen.reduce((value, path) => later(value, path.split(".")), spec);
  exports.kubeconfig = new OfflineCluster("late", args).kubeconfig;
}
