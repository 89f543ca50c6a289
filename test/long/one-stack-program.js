const { existsSync } = require("node:fs");
const { MirrorRegistry, OfflineCluster, readClusterFile } = require("./dist");

const { mirror: own, ssh, bundle, lock } = readClusterFile("paint.yaml");
const mirror = new MirrorRegistry("mirror", { ...own, ssh, bundle, lock });

for (const name of ["paint", "press"].filter((each) => existsSync(`${each}.yaml`)))
  exports[name] = new OfflineCluster(name, {
    ...readClusterFile(`${name}.yaml`),
    mirror: mirror.pushAccess,
  }).kubeconfig;
