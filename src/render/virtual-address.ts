import { API_PORT, hostPort } from "../spec/addresses";
import { sha256 } from "../spec/data";
import type { ClusterSettings } from "./cluster-settings";
import { AT_BOOT, type HostConfig, scriptFile, UNITS, unitFile } from "./files";
import { findDevice } from "./network";
import { IS_SELINUX_OFF } from "./selinux";
import { lines, sh } from "./shell";

// keepalived, under a unit and a config of our own, so that a host's own keepalived is left alone.

export const ADDRESS_FOLDER = "/etc/airlock/address";
export const ADDRESS_UNIT = "airlock-address.service";
const CONFIG = `${ADDRESS_FOLDER}/keepalived.conf`;
const CHECK = `${ADDRESS_FOLDER}/check.sh`;
const START = `${ADDRESS_FOLDER}/start.sh`;
const RUNNING = "/run/airlock-address";

export const ADDRESS_FILES = {
  files: [CONFIG, CHECK, START, `${UNITS}/${ADDRESS_UNIT}`].map((path) => ({ path })),
  units: [ADDRESS_UNIT],
};

/** Two IPv4 addresses of one /24 never share one. */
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
  /** `/bin` is a link, and keepalived is 2.3 or later, which silently drops a script whose path goes through one. */
  refusesLinkedBin?: boolean;
}

export function renderVirtualAddress(
  own: string,
  { address, routerId = routerIdOf(address) }: NonNullable<ClusterSettings["virtualAddress"]>,
  { selinux, refusesLinkedBin }: HostTraits = {},
): HostConfig {
  const server = `https://${hostPort(own, API_PORT)}`;
  // kubectl is always there, but takes ten times the work.
  const check = sh`PATH=/usr/local/bin:/usr/bin:/bin
if command -v curl >/dev/null; then exec curl -q --noproxy '*' -gksf -m 3 -o /dev/null ${`${server}/readyz`}; fi
exec kubectl --kubeconfig /etc/kubernetes/admin.conf --server ${server} --request-timeout 3s --cache-dir /dev/null/none get --raw /readyz`;
  // In its own domain, keepalived could neither read this config nor let the check reach the API server.
  const keepalived = selinux ? sh`$(${IS_SELINUX_OFF} || echo runcon "$(id -Z)") keepalived` : sh`keepalived`;
  const start = lines(
    findDevice(own),
    sh`sed "s|@DEVICE@|$device|" ${CONFIG} > ${RUNNING}/keepalived.conf`,
    sh`exec ${keepalived} --dont-fork --log-console --no-syslog --vrrp --use-file ${RUNNING}/keepalived.conf --pid ${RUNNING}/main.pid --vrrp_pid ${RUNNING}/vrrp.pid`,
  );
  const restarts = [ADDRESS_UNIT];
  return {
    files: [
      scriptFile(CONFIG, keepalivedConfig(address, routerId, refusesLinkedBin ? "/usr/bin/sh" : "/bin/sh"), {
        restarts,
      }),
      scriptFile(CHECK, check.text),
      scriptFile(START, start.text, { restarts }),
      unitFile(ADDRESS_UNIT, {
        Unit: {
          Description: "The API server's virtual address, installed by Airlock",
          Wants: "network-online.target",
          After: "network-online.target",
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
