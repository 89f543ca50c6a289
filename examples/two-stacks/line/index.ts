import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import * as airlock from "pulumi-airlock";

const config = new pulumi.Config();
const site = new pulumi.StackReference(config.get("site") ?? "organization/site/site");

// Give a stack only the access that it needs. This one does both.
const cluster = new airlock.ClusterReference("edge", {
  poolAccess: site.requireOutput("poolAccess"),
  deployAccess: site.requireOutput("deployAccess"),
  bundle: "../site/edge.bundle",
  lock: "../site/edge.lock.json",
});

const machines = new airlock.NodeRuntimeConfig("machines", {
  images: cluster,
  ssh: { user: "ops", privateKeyFile: "~/.ssh/id_ed25519" },
  nodes: [{ name: "paint1", address: "192.0.2.31" }],
});

const labels = { line: "paint" };
const pool = new airlock.WorkerPool("paint", {
  controlPlane: cluster,
  runtime: machines,
  nodes: [{ name: "paint1" }],
  labels,
});

new k8s.apps.v1.DaemonSet(
  "sensor",
  {
    spec: {
      selector: { matchLabels: labels },
      template: {
        metadata: { labels },
        spec: {
          nodeSelector: labels,
          containers: [{ name: "sensor", image: cluster.images.ref("busybox:1.37"), command: ["sleep", "inf"] }],
        },
      },
    },
  },
  { provider: cluster.provider, dependsOn: pool },
);
