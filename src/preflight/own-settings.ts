import { groupBy, pick, type Tree } from "../base";
import { checkHosts } from "../host/checks/all";
import type { HostProblem } from "../host/checks/check";
import type { SeenHost, Site } from "../host/checks/site";
import { withKubelet } from "../render/cluster-settings";
import type { ClusterOptions } from "../spec/schema/cluster";

// The host checks, for nodes with kubelet settings of their own.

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

/** A check may compare a host with the others, so all hosts are checked under each set of options that some have. */
export function checkEachHost(site: SiteWithNodes, all: SeenHost[]): HostProblem[] {
  const optionsOf = ({ host }: SeenHost): KubeletOptions =>
    pick(site.nodeOptions?.find(({ name }) => name === host.name) ?? site, "usesResolver", "swapAllowed");
  return [...groupBy(all, (seen) => JSON.stringify(optionsOf(seen))).values()].flatMap((alike) => {
    const names = new Set(alike.map(({ host }) => host.name));
    return checkHosts({ ...site, ...optionsOf(alike[0] as SeenHost) }, all).filter(({ node }) => names.has(node));
  });
}
