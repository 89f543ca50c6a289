import { API_PORT, hostPort, lines, sh, sha256 } from "../base";
import { type HostConfig, scriptFile, type TextFile } from "../files/managed";
import { AFTER_NETWORK, AT_BOOT, UNITS, unitFile } from "../files/units";
import type { ClusterSettings } from "./cluster-settings";
import { findDevice } from "./network";
import { IS_SELINUX_OFF } from "./selinux";

// keepalived, under a unit and a config of our own, so that a host's own keepalived is left alone.

export const ADDRESS_FOLDER = "/etc/airlock/address";
export const ADDRESS_UNIT = "airlock-address.service";
export const ADDRESS_CONFIG = `${ADDRESS_FOLDER}/keepalived.conf`;
const CHECK = `${ADDRESS_FOLDER}/check.sh`;
const START = `${ADDRESS_FOLDER}/start.sh`;
const RUNNING = "/run/airlock-address";
export const RUNNING_CONFIG = `${RUNNING}/keepalived.conf`;

export const ADDRESS_FILES = {
  files: [ADDRESS_CONFIG, CHECK, START, `${UNITS}/${ADDRESS_UNIT}`].map((path) => ({ path })),
  units: [ADDRESS_UNIT],
};

/** Unique among the IPv4 addresses of one /24. */
export function routerIdOf(address: string): number {
  const last = address.includes(".") ? Number(address.split(".")[3]) : Number.parseInt(sha256(address).slice(-2), 16);
  return last || 255;
}

/**
 * All have one priority, which a ready API server raises. So a healthy holder keeps the address, and the first control
 * plane holds it before it has an API server. They find each other by multicast, so that no config lists the others.
 */
function keepalivedConfig(address: string, routerId: number, shell: string): string {
  return `global_defs {
  script_user root
  enable_script_security
  vrrp_version 3
}
vrrp_script api_server {
  script "${shell} ${CHECK}"
  interval 2
  timeout 4
  fall 2
  rise 1
  weight 50
  init_fail
}
vrrp_instance airlock {
  interface @DEVICE@
  virtual_router_id ${routerId}
  state BACKUP
  priority 100
  advert_int 1
  garp_master_refresh 30
  virtual_ipaddress {
    ${address}
  }
  track_script {
    api_server
  }
}`;
}

/** What is found on the machine, and not in the spec. */
export interface HostTraits {
  selinux?: boolean;
  hasLinkedBin?: boolean;
  /** Whether its keepalived is known to drop a check whose path goes through a link, as 2.3 does in silence. */
  dropsLinkedCheck?: boolean;
  /** The text of keepalived's config there. */
  keepalivedConfig?: string;
}

/** The first release named `/bin/sh` on every host. That stays where it works, and is corrected with no restart elsewhere. */
function configFile(address: string, routerId: number, traits: HostTraits): TextFile {
  const withShell = (shell: string, restarts: string[]): TextFile =>
    scriptFile(ADDRESS_CONFIG, keepalivedConfig(address, routerId, shell), { restarts });
  const plain = withShell("/bin/sh", [ADDRESS_UNIT]);
  const isInPlace = traits.keepalivedConfig === plain.text;
  if (!traits.hasLinkedBin || (isInPlace && !traits.dropsLinkedCheck)) return plain;
  return withShell("/usr/bin/sh", isInPlace ? [] : [ADDRESS_UNIT]);
}

export function renderVirtualAddress(
  own: string,
  { address, routerId = routerIdOf(address) }: NonNullable<ClusterSettings["virtualAddress"]>,
  traits: HostTraits = {},
): HostConfig {
  const server = `https://${hostPort(own, API_PORT)}`;
  // kubectl is always there, but takes ten times the work.
  const check = sh`PATH=/usr/local/bin:/usr/bin:/bin
if command -v curl >/dev/null; then exec curl -q --noproxy '*' -gksf -m 3 -o /dev/null ${`${server}/readyz`}; fi
exec kubectl --kubeconfig /etc/kubernetes/admin.conf --server ${server} --request-timeout 3s --cache-dir /dev/null/none get --raw /readyz`;
  // In its own domain, keepalived could neither read this config nor let the check reach the API server.
  const keepalived = traits.selinux ? sh`$(${IS_SELINUX_OFF} || echo runcon "$(id -Z)") keepalived` : sh`keepalived`;
  const start = lines(
    findDevice(own),
    sh`sed "s|@DEVICE@|$device|" ${ADDRESS_CONFIG} > ${RUNNING}/keepalived.conf`,
    sh`exec ${keepalived} --dont-fork --log-console --no-syslog --vrrp --use-file ${RUNNING}/keepalived.conf --pid ${RUNNING}/main.pid --vrrp_pid ${RUNNING}/vrrp.pid`,
  );
  return {
    files: [
      configFile(address, routerId, traits),
      scriptFile(CHECK, check.text),
      scriptFile(START, start.text, { restarts: [ADDRESS_UNIT] }),
      unitFile(ADDRESS_UNIT, {
        Unit: {
          Description: "The API server's virtual address, installed by Airlock",
          ...AFTER_NETWORK,
          StartLimitIntervalSec: "0",
        },
        Service: {
          ExecStart: `/bin/sh -eu ${START}`,
          RuntimeDirectory: RUNNING.replace("/run/", ""),
          KillMode: "mixed",
          Restart: "always",
          RestartSec: "2",
        },
        ...AT_BOOT,
      }),
    ],
    units: [ADDRESS_UNIT],
  };
}
