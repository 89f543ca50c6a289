import { addressesOf, type Family, familyOf, lines, rangesOf, type Script, sh } from "../base";
import { type HostConfig, jsonFile, linesFile, scriptFile, type TextFile } from "../files/managed";
import { sysctlPath } from "../files/places";
import { AFTER_NETWORK, AT_BOOT, unitFile } from "../files/units";
import { IPV6_SYSCTLS } from "../spec/names";
import type { ClusterOptions } from "../spec/schema/cluster";

type Network = ClusterOptions["network"];

export const NETWORK_FOLDER = "/etc/airlock/network";
export const NETWORK_UNIT = "airlock-network.service";
export const POD_ROUTES_UNIT = "airlock-pod-routes.service";
const POD_ROUTES_FILE = `${NETWORK_FOLDER}/pod-routes`;
export const CNI_FOLDER = "/etc/cni/net.d";
export const CNI_CONFIG = `${CNI_FOLDER}/10-airlock.conflist`;
export const NODE_SCRIPT = `${NETWORK_FOLDER}/node.sh`;
/** In memory, so that a power cut leaves no address taken by a pod that is gone. */
export const IPAM_FOLDER = "/run/airlock-ipam";
export const BRIDGE = "cni0";
/** Routes carry these protocol numbers, and firewall rules this comment, so that Airlock removes only its own. */
export const SERVICE_PROTOCOL = 240;
export const POD_PROTOCOL = 241;
const RULE_COMMENT = "airlock";
const IPTABLES: Record<Family, string> = { 4: "iptables", 6: "ip6tables" };

/** The script runs again twice a minute, since networkd and firewalls drop what they did not set when they reload. */
function bootUnit(name: string, description: string, script: string): TextFile {
  const run = `/bin/sh -eu ${script}`;
  return unitFile(name, {
    Unit: { Description: description, ...AFTER_NETWORK },
    Service: {
      ExecStartPre: run,
      ExecStart: `/bin/sh -c "while sleep 30; do ${run}; done"`,
      TimeoutStartSec: "150",
      Restart: "on-failure",
      RestartSec: "10",
    },
    ...AT_BOOT,
  });
}

/** At boot the address can come up after `network-online.target`. */
export function findDevice(address: string): Script {
  return sh`tries=0
until found=$(ip -o address show up to ${address} -tentative) && [ -n "$found" ]; do
  tries=$((tries + 1))
  [ "$tries" -le 120 ] || { echo "no network device has the address" ${address} >&2; exit 1; }
  sleep 1
done
set -f -- $found
device=$2`;
}

/** As `iptables -S` prints them. The bridge plugin's own masquerading would also hide pods from each other. */
export function firewallRules({ cni, podCidr }: Network): { program: string; table: string; rule: string[] }[] {
  const comment = ["-m", "comment", "--comment", RULE_COMMENT];
  return (cni === "bridge" ? rangesOf(podCidr) : []).flatMap((range) =>
    [
      { table: "nat", rule: ["POSTROUTING", "-s", range, "!", "-d", range, ...comment, "-j", "MASQUERADE"] },
      { table: "filter", rule: ["FORWARD", "-s", range, ...comment, "-j", "ACCEPT"] },
      { table: "filter", rule: ["FORWARD", "-d", range, ...comment, "-j", "ACCEPT"] },
    ].map((each) => ({ ...each, program: IPTABLES[familyOf(range)] })),
  );
}

/** Forwarding makes the kernel ignore router advertisements, and so lose its routes, unless it is told otherwise. */
const FORWARD_IPV6 = sh`for file in /proc/sys/net/ipv6/conf/*/accept_ra; do
  case $file in */cni0/* | */veth* | */default/*) continue ;; esac
  read -r value < "$file" && [ "$value" = 1 ] && echo 2 > "$file" || true
done
for key in ${Object.keys(IPV6_SYSCTLS).map(sysctlPath)}; do echo 1 > "$key"; done`;

function bridgeConfig(podRange: string): TextFile {
  const bridge = {
    type: "bridge",
    bridge: BRIDGE,
    isDefaultGateway: true,
    hairpinMode: true,
    ipMasq: false,
    ipam: { type: "host-local", ranges: rangesOf(podRange).map((subnet) => [{ subnet }]), dataDir: IPAM_FOLDER },
  };
  const plugins = [bridge, { type: "portmap", capabilities: { portMappings: true } }];
  return jsonFile(CNI_CONFIG, { cniVersion: "1.0.0", name: "airlock", plugins });
}

/** With no default route, a packet to a Service is refused before kube-proxy's rules can see it. */
export function renderNodeNetwork(addresses: string[], network: Network, podRange?: string): HostConfig {
  const script = lines(
    addresses.some((address) => familyOf(address) === 6) && FORWARD_IPV6,
    addresses.flatMap((address, index) => [
      findDevice(address),
      sh`ip route replace ${rangesOf(network.serviceCidr)[index] ?? ""} dev "$device" src ${address} proto ${SERVICE_PROTOCOL}`,
    ]),
    firewallRules(network).map(
      ({ program, table, rule }) =>
        sh`${program} -w -t ${table} -C ${rule} 2>/dev/null || ${program} -w -t ${table} -A ${rule}`,
    ),
  );
  return {
    files: [
      scriptFile(NODE_SCRIPT, script.text, { restarts: [NETWORK_UNIT] }),
      bootUnit(NETWORK_UNIT, "Route to Kubernetes Services, installed by Airlock", NODE_SCRIPT),
      ...(podRange ? [bridgeConfig(podRange)] : []),
    ],
    units: [NETWORK_UNIT],
  };
}

/**
 * `routes` leads from a pod range to the address of the node that has it. The live route to a node that has left
 * the list stays until the next boot, because that node serves its pods until it is drained at the end of the run.
 */
export function renderPodRoutes(address: string, routes: [range: string, via: string][]): HostConfig {
  const path = `${NETWORK_FOLDER}/pod-routes.sh`;
  const script = lines(
    findDevice(address),
    sh`while read -r range _ via; do
  case $range in [0-9a-f]*) echo route replace "$range" via "$via" proto ${POD_PROTOCOL} ;; esac
done < ${POD_ROUTES_FILE} | ip -force -batch -`,
  );
  const restarts = [POD_ROUTES_UNIT];
  const table = routes.map(([range, via]) => `${range} = ${via}`);
  return {
    files: [
      linesFile(POD_ROUTES_FILE, table, { restarts }),
      scriptFile(path, script.text, { restarts }),
      bootUnit(POD_ROUTES_UNIT, "Routes to the pods of other nodes, installed by Airlock", path),
    ],
    units: [POD_ROUTES_UNIT],
  };
}

/** Gives each node's routes to all the others, by its name. */
export function routesAmong(
  nodes: { name: string; address: string; secondAddress?: string }[],
  ranges: Record<string, string>,
): (name: string) => [range: string, via: string][] {
  const all = nodes.flatMap((node) =>
    addressesOf(node).map((via, index) => {
      const route: [string, string] = [rangesOf(ranges[node.name] ?? "")[index] ?? "", via];
      return { owner: node.name, route };
    }),
  );
  return (name) => all.filter(({ owner }) => owner !== name).map(({ route }) => route);
}

export function flushRoutes(protocol: number): Script {
  return sh`ip -4 route flush proto ${protocol}; ip -6 route flush proto ${protocol} 2>/dev/null || true`;
}
