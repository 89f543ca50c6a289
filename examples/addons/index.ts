import * as k8s from "@pulumi/kubernetes";
import { OfflineCluster, readClusterFile } from "pulumi-airlock";

const spec = readClusterFile("cluster.yaml");
const cluster = new OfflineCluster(spec.name, spec);

// The transform gives it the mirror's name for the image, and the cluster's pull policy.
const labels = { app: "idle" };
new k8s.apps.v1.Deployment(
  "idle",
  {
    spec: {
      selector: { matchLabels: labels },
      template: {
        metadata: { labels },
        spec: { containers: [{ name: "idle", image: "busybox:1.37", command: ["sleep", "inf"] }] },
      },
    },
  },
  { provider: cluster.provider, transforms: [cluster.images.transform] },
);

export const busybox = cluster.images.ref("busybox:1.37");
export const kubeconfig = cluster.kubeconfig;
