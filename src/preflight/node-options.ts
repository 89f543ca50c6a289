import { pick, type Tree } from "../base";
import type { Site } from "../host/checks/site";
import { withKubelet } from "../render/cluster-settings";
import type { ClusterOptions } from "../spec/schema/cluster";

// What the host checks need to know of a node's own kubelet settings.

export type KubeletOptions = Pick<Site, "usesResolver" | "swapAllowed">;

export interface SiteWithNodes extends Site {
  /** The nodes that have kubelet settings of their own, with what follows from those. */
  nodeOptions?: ({ name: string } & KubeletOptions)[];
}

export function kubeletOptions({ dns, kubelet }: Pick<ClusterOptions, "dns" | "kubelet">): KubeletOptions {
  return {
    usesResolver: /^[^#\n]*\/etc\/resolv\.conf/m.test(dns.corefile ?? "") && kubelet.resolvConf === undefined,
    swapAllowed: kubelet.failSwapOn === false,
  };
}

export function nodeOptionsOf(
  cluster: Pick<ClusterOptions, "dns" | "kubelet">,
  nodes: { name: string; kubelet?: Tree }[],
): Pick<SiteWithNodes, "nodeOptions"> {
  const shared = pick(cluster, "dns", "kubelet");
  const nodeOptions = nodes.flatMap(({ name, kubelet }) =>
    kubelet ? { name, ...kubeletOptions(withKubelet(shared, kubelet)) } : [],
  );
  return nodeOptions.length > 0 ? { nodeOptions } : {};
}
