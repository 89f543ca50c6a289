import type { ClusterOptions } from "../spec/schema/cluster";
import { CLUSTER_DOMAIN } from "./kubeadm";

/**
 * kubeadm's own Corefile forwards to the node's `/etc/resolv.conf`, and CoreDNS exits when that is empty or
 * names a loopback address. This one forwards only to stated resolvers, and otherwise answers at once.
 */
export function renderCorefile({ corefile, upstreams }: ClusterOptions["dns"]): string {
  if (corefile !== undefined) return corefile;
  const block = (head: string, body: string[]): string[] => [`${head} {`, ...body.map((line) => `    ${line}`), "}"];
  const forwards = upstreams.length > 0;
  const reverse = "in-addr.arpa ip6.arpa";
  const forward = `forward . ${upstreams.join(" ")}`;
  const common = ["errors", "prometheus :9153"];
  const cluster = block(`${CLUSTER_DOMAIN} ${reverse}`, [
    ...common,
    ...block("health", ["lameduck 5s"]),
    "ready",
    ...block("kubernetes", ["pods insecure", "ttl 30", ...(forwards ? [`fallthrough ${reverse}`] : [])]),
    ...(forwards ? [forward] : []),
    "loadbalance",
    "reload",
  ]);
  const outside = block(".", [
    ...common,
    ...(forwards ? [forward, "cache 30", "loop"] : block("template ANY ANY", ["rcode NXDOMAIN"])),
  ]);
  return `${[...cluster, ...outside].join("\n")}\n`;
}
