import type { ClusterOptions } from "../spec/schema";
import { AT_BOOT, type HostConfig, jsonFile, linesFile, scriptFile, type TextFile, unitFile } from "./files";
import { lines, type Script, sh } from "./shell";

type Network = ClusterOptions["network"];

export const NETWORK_FOLDER = "/etc/airlock/network";
export const NETWORK_UNIT = "airlock-network.service";
export const POD_ROUTES_UNIT = "airlock-pod-routes.service";
export const POD_ROUTES_FILE = `${NETWORK_FOLDER}/pod-routes`;
export const CNI_CONFIG = "/etc/cni/net.d/10-airlock.conflist";
export const NODE_SCRIPT = `${NETWORK_FOLDER}/node.sh`;
/** In memory, so that a power cut leaves no address taken by a pod that is gone. */
export const IPAM_FOLDER = "/run/airlock-ipam";
export const BRIDGE = "cni0";
/** Routes carry these protocol numbers, and firewall rules this comment, so that Airlock removes only its own. */
export const SERVICE_PROTOCOL = 240;
export const POD_PROTOCOL = 241;
const RULE_COMMENT = "airlock";

/** The script runs again twice a minute, since networkd and firewalls drop what they did not set when they reload. */
function bootUnit(name: string, description: string, script: string): TextFile {
  const run = `/bin/sh -eu ${script}`;
  return unitFile(name, {
    Unit: { Description: description, Wants: "network-online.target", After: "network-online.target" },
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
function findDevice(address: string): Script {
  return sh`tries=0
until found=$(ip -o -4 address show up to ${address}) && [ -n "$found" ]; do
  tries=$((tries + 1))
  [ "$tries" -le 120 ] || { echo "no network device has the address" ${address} >&2; exit 1; }
  sleep 1
done
set -f -- $found
device=$2`;
}

/** As `iptables -S` prints them. The bridge plugin's own masquerading would also hide pods from each other. */
export function firewallRules({ cni, podCidr }: Network): { table: string; rule: string[] }[] {
  if (cni !== "bridge") return [];
  const comment = ["-m", "comment", "--comment", RULE_COMMENT];
  return [
    { table: "nat", rule: ["POSTROUTING", "-s", podCidr, "!", "-d", podCidr, ...comment, "-j", "MASQUERADE"] },
    { table: "filter", rule: ["FORWARD", "-s", podCidr, ...comment, "-j", "ACCEPT"] },
    { table: "filter", rule: ["FORWARD", "-d", podCidr, ...comment, "-j", "ACCEPT"] },
  ];
}

function bridgeConfig(podRange: string): TextFile {
  const bridge = {
    type: "bridge",
    bridge: BRIDGE,
    isDefaultGateway: true,
    hairpinMode: true,
    ipMasq: false,
    ipam: { type: "host-local", ranges: [[{ subnet: podRange }]], dataDir: IPAM_FOLDER },
  };
  const plugins = [bridge, { type: "portmap", capabilities: { portMappings: true } }];
  return jsonFile(CNI_CONFIG, { cniVersion: "1.0.0", name: "airlock", plugins });
}

/** With no default route, a packet to a Service is refused before kube-proxy's rules can see it. */
export function renderNodeNetwork(address: string, network: Network, podRange?: string): HostConfig {
  const script = lines(
    findDevice(address),
    sh`ip route replace ${network.serviceCidr} dev "$device" src ${address} proto ${SERVICE_PROTOCOL}`,
    firewallRules(network).map(
      ({ table, rule }) => sh`iptables -w -t ${table} -C ${rule} 2>/dev/null || iptables -w -t ${table} -A ${rule}`,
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
  case $range in [0-9]*) echo route replace "$range" via "$via" dev "$device" proto ${POD_PROTOCOL} ;; esac
done < ${POD_ROUTES_FILE} | ip -force -batch -`,
  );
  const restarts = [POD_ROUTES_UNIT];
  return {
    files: [
      linesFile(
        POD_ROUTES_FILE,
        routes.map(([range, via]) => `${range} = ${via}`),
        { restarts },
      ),
      scriptFile(path, script.text, { restarts }),
      bootUnit(POD_ROUTES_UNIT, "Routes to the pods of other nodes, installed by Airlock", path),
    ],
    units: [POD_ROUTES_UNIT],
  };
}

export function routesFrom(
  name: string,
  nodes: { name: string; address: string }[],
  ranges: Record<string, string>,
): [range: string, via: string][] {
  return nodes.filter((node) => node.name !== name).map((node) => [ranges[node.name] ?? "", node.address]);
}
