import ipaddr from "ipaddr.js";

export const API_PORT = 6443;
export const KUBELET_PORT = 10250;
/** Each node's share of the pod range under `cni: bridge`. */
export const NODE_PREFIX = 24;

export function isAddress(text: string): boolean {
  return ipaddr.IPv4.isValidFourPartDecimal(text);
}

export function isRange(text: string): boolean {
  const [address = "", prefix = "", ...more] = text.split("/");
  if (more.length > 0 || !isAddress(address) || !/^([1-9]|[12]\d|3[0-2])$/.test(prefix)) return false;
  return ipaddr.IPv4.networkAddressFromCIDR(text).toString() === address;
}

export function prefixOf(range: string): number {
  return ipaddr.IPv4.parseCIDR(range)[1];
}

export function contains(range: string, address: string): boolean {
  return ipaddr.IPv4.parse(address).match(ipaddr.IPv4.parseCIDR(range));
}

export function overlap(a: string, b: string): boolean {
  const start = (range: string): string => ipaddr.IPv4.parseCIDR(range)[0].toString();
  return contains(a, start(b)) || contains(b, start(a));
}

export function nodeRangeCount(podCidr: string): number {
  return 2 ** (NODE_PREFIX - prefixOf(podCidr));
}

/** Gives each name a range of its own. It moves none in `taken`, and reuses none, as a leaving node still runs. */
export function assignRanges(podCidr: string, names: string[], taken: Record<string, string>): Map<string, string> {
  const kept = new Map(Object.entries(taken));
  const used = new Set(kept.values());
  const base = Buffer.from(ipaddr.IPv4.parseCIDR(podCidr)[0].toByteArray()).readUInt32BE();
  const assigned = new Map<string, string>();
  let next = 0;
  for (const name of [...names].sort()) {
    let range = kept.get(name);
    while (range === undefined && next < nodeRangeCount(podCidr)) {
      const bytes = Buffer.alloc(4);
      bytes.writeUInt32BE(base + next++ * 2 ** (32 - NODE_PREFIX));
      const candidate = `${bytes.join(".")}/${NODE_PREFIX}`;
      if (!used.has(candidate)) range = candidate;
    }
    if (range !== undefined) assigned.set(name, range);
  }
  return assigned;
}

/** `host:port` of the API server: the stated endpoint, or else the one control plane. */
export function endpointOf(endpoint: string | undefined, firstControlPlane: string): string {
  const text = endpoint ?? firstControlPlane;
  return text.includes(":") ? text : `${text}:${API_PORT}`;
}
