import ipaddr from "ipaddr.js";

export const API_PORT = 6443;
export const KUBELET_PORT = 10250;

export type Family = 4 | 6;

/** Of an address or a range. */
export const familyOf = (text: string): Family => (text.includes(":") ? 6 : 4);
/** Each node's share of a pod range under `cni: bridge`. */
export const nodePrefix = (range: string): number => (familyOf(range) === 4 ? 24 : 64);
/** As in kubeadm, dual stack is two ranges with a comma between them. */
export const rangesOf = (text: string): string[] => text.split(",");

export function addressesOf({ address, secondAddress }: { address: string; secondAddress?: string }): string[] {
  return secondAddress ? [address, secondAddress] : [address];
}

export function hostPort(host: string, port: number): string {
  return `${familyOf(host) === 6 ? `[${host}]` : host}:${port}`;
}

export const hostIn = (endpoint: string): string => endpoint.replace(/^\[|\]?:\d+$/g, "");

/** Whether an endpoint is at this address, on any port. */
export const isAt = (endpoint: string, address: string): boolean =>
  endpoint.startsWith(hostPort(address, 0).slice(0, -1));

export function isAddress(text: string): boolean {
  return ipaddr.IPv4.isValidFourPartDecimal(text) || (/^[\da-f:]+$/i.test(text) && ipaddr.IPv6.isValid(text));
}

/** In the one spelling that `ip` and Kubernetes print. */
export function canonical(text: string): string {
  return text.replace(/[\da-f]*:[\da-f:]*:[\da-f]*/gi, (found) =>
    isAddress(found) ? ipaddr.IPv6.parse(found).toRFC5952String() : found,
  );
}

const bitsOf = (text: string): number => (familyOf(text) === 4 ? 32 : 128);
const startOf = (range: string): string => range.split("/")[0] ?? "";
const numberOf = (address: string): bigint =>
  BigInt(`0x${Buffer.from(ipaddr.parse(address).toByteArray()).toString("hex")}`);

export function prefixOf(range: string): number {
  return Number(range.split("/")[1]);
}

export function isRange(text: string): boolean {
  if (!/^[^/]+\/[1-9]\d*$/.test(text) || !isAddress(startOf(text)) || prefixOf(text) > bitsOf(text)) return false;
  return numberOf(startOf(text)) % 2n ** BigInt(bitsOf(text) - prefixOf(text)) === 0n;
}

export function contains(ranges: string, address: string): boolean {
  return rangesOf(ranges).some(
    (range) => familyOf(range) === familyOf(address) && ipaddr.parse(address).match(ipaddr.parseCIDR(range)),
  );
}

export function overlap(a: string, b: string): boolean {
  const starts = (inner: string, outer: string): boolean =>
    rangesOf(inner).some((range) => contains(outer, startOf(range)));
  return starts(a, b) || starts(b, a);
}

export function nodeRangeCount(podCidr: string): number {
  return Math.min(...rangesOf(podCidr).map((range) => 2 ** (nodePrefix(range) - prefixOf(range))));
}

function nodeRange(range: string, index: number): string {
  const start = numberOf(startOf(range)) + BigInt(index) * 2n ** BigInt(bitsOf(range) - nodePrefix(range));
  const bytes = Buffer.from(start.toString(16).padStart(bitsOf(range) / 4, "0"), "hex");
  return canonical(`${ipaddr.fromByteArray([...bytes])}/${nodePrefix(range)}`);
}

/** Gives each name a range of its own. It moves none in `taken`, and reuses none, as a leaving node still runs. */
export function assignRanges(
  podCidr: string,
  names: string[],
  taken: Record<string, string>,
  from: "bottom" | "top" = "bottom",
): Map<string, string> {
  const kept = new Map(Object.entries(taken));
  const used = new Set(kept.values());
  const assigned = new Map<string, string>();
  let next = 0;
  for (const name of [...names].sort()) {
    let range = kept.get(name);
    for (; range === undefined && next < nodeRangeCount(podCidr); next++) {
      const candidate = rangesOf(podCidr)
        .map((each) => nodeRange(each, from === "top" ? nodeRangeCount(podCidr) - 1 - next : next))
        .join();
      if (!used.has(candidate)) range = candidate;
    }
    if (range !== undefined) assigned.set(name, range);
  }
  return assigned;
}

/** `host:port` of the API server: the stated endpoint, or else the one control plane. */
export function endpointOf(endpoint: string | undefined, firstControlPlane: string): string {
  const text = endpoint ?? firstControlPlane;
  if (isAddress(text)) return hostPort(text, API_PORT);
  return /:\d+$/.test(text) ? text : `${text}:${API_PORT}`;
}

/** A URL's hostname keeps the brackets around an IPv6 address. */
export const withoutBrackets = (hostname: string): string => hostname.replace(/^\[|\]$/g, "");
