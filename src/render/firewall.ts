import { API_PORT, familyOf, KUBELET_PORT, rangesOf } from "../base";
import { type TextFile, textFile } from "../files/managed";
import { type ClusterNode, isControlPlaneSettings, type SharedSettings } from "./cluster-settings";

/** What must pass a host's firewall. */
export interface Openings {
  /** As `6443/tcp` or `30000-32767/tcp`, and the IP protocols `vrrp` and `ipip`. */
  ports: string[];
  /** Traffic from these reaches the host, and traffic from and to them is forwarded. */
  podRanges: string[];
}

/** One machine may be both. The rules of each are removed separately. */
export type FirewallOwner = "node" | "mirror";

export const FIREWALLD = "/etc/firewalld";
const PROTOCOLS: Record<string, number> = { ipip: 4, vrrp: 112 };
const VRRP_GROUPS = ["224.0.0.18", "ff02::12"];

/** Nothing, unless the spec asks for them. */
export function nodeOpenings({ role }: ClusterNode, settings: SharedSettings): Openings | undefined {
  if (!settings.firewallPorts) return undefined;
  const own = role === "control-plane" && isControlPlaneSettings(settings) ? settings : undefined;
  const tcp = [KUBELET_PORT, ...(own ? [API_PORT, ...(own.externalEtcd ? [] : [2379, 2380])] : [])];
  const ports = [
    ...tcp.map((port) => `${port}/tcp`),
    ...(own?.virtualAddress ? ["vrrp"] : []),
    ...settings.firewallPorts,
  ];
  return { ports: [...new Set(ports)], podRanges: rangesOf(settings.network.podCidr) };
}

/** By owner, the name and the folder of each of firewalld's policies and zones that Airlock makes. */
const PARTS = {
  node: { "airlock-node": "policies", "airlock-to-pods": "policies", "airlock-pods": "zones" },
  mirror: { "airlock-mirror": "policies" },
};

const pathOf = ([name, folder]: [string, string]): string => `${FIREWALLD}/${folder}/${name}.xml`;
export const firewalldPaths = (owner: FirewallOwner): string[] => Object.entries(PARTS[owner]).map(pathOf);

interface FirewalldPart {
  /** Of the policy or the zone. */
  name: string;
  file: TextFile;
  /** Each entry, as `firewall-cmd` lists it. */
  entries: string[];
}

type Entry = [xml: string, listed?: string];

function portEntry(port: string): Entry {
  const [number, protocol] = port.split("/");
  if (protocol) return [`<port port="${number}" protocol="${protocol}"/>`, port];
  return [`<protocol value="${PROTOCOLS[port]}"/>`, String(PROTOCOLS[port])];
}

/**
 * Policies apply across all zones and leave the host's zones alone. They do not apply within a zone, so pods get their
 * own, except for ranges already `taken` by another. Spec validation makes XML escaping unnecessary.
 */
export function firewalldParts(owner: FirewallOwner, { ports, podRanges }: Openings, taken: string[]): FirewalldPart[] {
  const accept = (end: string): Entry[] =>
    podRanges.map((range) => [
      `<rule family="ipv${familyOf(range)}"><${end} address="${range}"/><accept/></rule>`,
      `${end} address="${range}"`,
    ]);
  const towards = (zone: string): Entry[] => [['<ingress-zone name="ANY"/>'], [`<egress-zone name="${zone}"/>`]];
  const sources = podRanges.filter((range) => !taken.includes(range));
  const contents: [element: string, target: string, Entry[]][] = [
    ["policy", "CONTINUE", [...towards("HOST"), ...ports.map(portEntry), ...accept("source")]],
    ["policy", "CONTINUE", [...towards("ANY"), ...accept("source"), ...accept("destination")]],
    ["zone", "ACCEPT", sources.map((range) => [`<source address="${range}"/>`, range])],
  ];
  return Object.entries(PARTS[owner]).map((part, index) => {
    const [element, target, entries = []] = contents[index] ?? [];
    const body = entries.map(([xml]) => `  ${xml}\n`).join("");
    const text = `<!-- Managed by Airlock. -->\n<${element} target="${target}">\n${body}</${element}>\n`;
    return {
      name: part[0],
      file: textFile(pathOf(part), text),
      entries: entries.flatMap(([, listed]) => listed ?? []),
    };
  });
}

/** As `ufw show added` prints them. It has no word for IP-in-IP, and not every release has one for VRRP. */
export function ufwRules({ ports, podRanges }: Openings): string[] {
  const groups = VRRP_GROUPS.slice(0, podRanges.some((range) => familyOf(range) === 6) ? 2 : 1);
  return [
    ...ports.filter((each) => each.includes("/")).map((each) => `allow ${each.replace("-", ":")}`),
    ...(ports.includes("vrrp") ? groups.map((group) => `allow to ${group}`) : []),
    ...podRanges.flatMap((range) => [`allow from ${range}`, `route allow from ${range}`, `route allow to ${range}`]),
  ];
}
