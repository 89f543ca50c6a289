import { API_PORT, familyOf, KUBELET_PORT, rangesOf } from "../spec/addresses";
import { type ClusterNode, isControlPlaneSettings, type SharedSettings } from "./cluster-settings";
import { type TextFile, textFile } from "./files";

/** What must pass a host's firewall. */
export interface Openings {
  /** As `6443/tcp` or `30000-32767/tcp`, and the IP protocols `vrrp` and `ipip`. */
  ports: string[];
  /** Traffic from these reaches the host, and traffic from and to them is forwarded. */
  podRanges: string[];
}

/** One machine may be both, and loses each by itself. */
export type FirewallOwner = "node" | "mirror";

export const FIREWALLD_POLICIES = "/etc/firewalld/policies";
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

export const policyNames = (owner: FirewallOwner): string[] => [
  `airlock-${owner}`,
  ...(owner === "node" ? ["airlock-pods"] : []),
];

export interface Policy {
  name: string;
  file: TextFile;
  /** Each entry, as `firewall-cmd` lists it. */
  entries: string[];
}

/** Policies of our own hold in every zone, and leave the host's zones as they are. The spec's checks leave nothing to escape. */
export function firewalldPolicies(owner: FirewallOwner, { ports, podRanges }: Openings): Policy[] {
  type Entry = [xml: string, listed: string];
  const port = (each: string): Entry => {
    const [number, protocol] = each.split("/");
    return protocol
      ? [`<port port="${number}" protocol="${protocol}"/>`, each]
      : [`<protocol value="${PROTOCOLS[each]}"/>`, String(PROTOCOLS[each])];
  };
  const accept = (end: string): Entry[] =>
    podRanges.map((range) => [
      `<rule family="ipv${familyOf(range)}"><${end} address="${range}"/><accept/></rule>`,
      `${end} address="${range}"`,
    ]);
  const contents: [egress: string, Entry[]][] = [
    ["HOST", [...ports.map(port), ...accept("source")]],
    ["ANY", [...accept("source"), ...accept("destination")]],
  ];
  return policyNames(owner).map((name, index) => {
    const [egress, entries = []] = contents[index] ?? [];
    const body = ['<ingress-zone name="ANY"/>', `<egress-zone name="${egress}"/>`, ...entries.map(([xml]) => xml)];
    const text = `<!-- Managed by Airlock. -->\n<policy target="CONTINUE">\n${body.map((line) => `  ${line}\n`).join("")}</policy>\n`;
    return {
      name,
      file: textFile(`${FIREWALLD_POLICIES}/${name}.xml`, text),
      entries: entries.map(([, listed]) => listed),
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
