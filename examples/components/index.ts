import * as pulumi from "@pulumi/pulumi";
import * as airlock from "pulumi-airlock";

/** What differs from site to site. README.md shows how to set it. */
interface Site {
  addresses: { mirror: string; cp1: string; w1: string; w2: string };
  ssh: airlock.ClusterSpec["ssh"];
  mirror?: Partial<airlock.MirrorRegistryArgs>;
  images?: Partial<airlock.ImageSetArgs>;
  runtime?: airlock.NodeRuntimeConfigArgs["runtime"];
  cluster?: Partial<airlock.KubeadmControlPlaneArgs>;
}

const site = new pulumi.Config().requireObject<Site>("site");
const { addresses, ssh } = site;
const cargo = { bundle: "edge.bundle.tar", lock: "edge.lock.json" };

const mirror = new airlock.MirrorRegistry("mirror", {
  host: { address: addresses.mirror },
  ssh,
  ...cargo,
  ...site.mirror,
});

// The image policy is stated here and nowhere else.
const images = new airlock.ImageSet("images", {
  kubernetesVersion: "1.37.3",
  mirror,
  pullPolicy: "IfNotPresent",
  extra: ["busybox:1.37"],
  ...cargo,
  ...site.images,
});

// An address may also be an Output, such as that of a VM which this stack creates.
const machines = new airlock.NodeRuntimeConfig("machines", {
  images,
  ssh,
  runtime: site.runtime,
  nodes: [
    { name: "cp1", address: addresses.cp1 },
    { name: "w1", address: addresses.w1 },
    { name: "w2", address: addresses.w2 },
  ],
});

const controlPlane = new airlock.KubeadmControlPlane("edge", {
  name: "edge",
  runtime: machines,
  nodes: [{ name: "cp1" }],
  ...site.cluster,
});

new airlock.WorkerPool("workers", {
  controlPlane,
  nodes: [{ name: "w1" }, { name: "w2" }],
});

export const endpoint = controlPlane.endpoint;
export const kubeconfig = controlPlane.kubeconfig;
