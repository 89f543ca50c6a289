import * as docker from "@pulumi/docker";
import { OfflineCluster, readClusterFile } from "pulumi-airlock";

const app = new docker.Image("app", {
  imageName: "site.example/app:1",
  build: { context: "app", platform: "linux/amd64" },
  skipPush: true,
});

const spec = readClusterFile("cluster.yaml");
const cluster = new OfflineCluster(spec.name, {
  ...spec,
  images: { ...spec.images, fromDocker: [{ image: "site.example/app:1", id: app.repoDigest }] },
});

// A new tag at each build, so that pods which use it roll.
export const appImage = cluster.images.ref("site.example/app:1");
export const kubeconfig = cluster.kubeconfig;
