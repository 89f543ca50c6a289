import { join } from "node:path";
import { KUBE_ROUTER } from "../sources/built";
import { moduleFile } from "../sources/go";
import { copies } from "./binaries";
import { busyboxApplets, netfilterTools, skeleton } from "./images";
import type { Image } from "./publish";

/** The manifest that kube-router publishes for kubeadm clusters, unchanged: routing by BGP, and network policies. */
export const kubeRouterManifest = () =>
  moduleFile(KUBE_ROUTER.module, KUBE_ROUTER.version, "daemonset/kubeadm-kuberouter.yaml");

export async function kubeRouterImage(debian: string, folder: string): Promise<Image> {
  const { "bin/ip": _applet, ...shell } = await busyboxApplets(join(debian, "bin/busybox"));
  const tools = await netfilterTools(debian, "/usr/sbin/ipset", "/bin/ip");
  const tables = { "etc/iproute2/rt_tables": { text: "255 local\n254 main\n253 default\n" } };
  return {
    repository: "docker.io/cloudnativelabs/kube-router",
    tag: "latest",
    format: "oci",
    multiPlatform: true,
    layers: [{ ...skeleton, ...shell, ...tools, ...tables }, copies("usr/local/bin/", folder, ["kube-router"])],
    config: { Entrypoint: ["/usr/local/bin/kube-router"] },
  };
}
