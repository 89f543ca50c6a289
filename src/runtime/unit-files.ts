import { basicCredentials } from "../base";
import { jsonFile, linesFile, type TextFile } from "../files/managed";
import { onStartCommand } from "../files/on-start";
import { BIN, CNI_BIN } from "../files/places";
import { AT_BOOT, dropInFile, type UnitSections, unitFile } from "../files/units";
import { type DriverSettings, hostsOf, type MirrorTrust, urlsOf } from "./driver";

// What the files of all runtimes share.

export const RUNTIME_FOLDER = "/etc/airlock/runtime";
export const PROXY_FILE = `${RUNTIME_FOLDER}/proxy.env`;
/** In Docker's form, under the name that a kubelet looks for in its working folder. */
export const LOGIN_FILE = `${RUNTIME_FOLDER}/config.json`;

type Section = UnitSections[string];

const hooks = (unit: string): Section => ({ EnvironmentFile: `-${PROXY_FILE}`, ExecStartPre: onStartCommand(unit) });

export function runtimeUnit(unit: string, command: string, more: UnitSections = {}): TextFile {
  return unitFile(unit, {
    Unit: {
      Description: `${unit.replace(".service", "")}, installed by Airlock`,
      After: "network.target local-fs.target dbus.service",
      ...more.Unit,
    },
    Service: {
      Type: "notify",
      Environment: `PATH=${BIN}:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin:${CNI_BIN}`,
      ...hooks(unit),
      ExecStart: `${BIN}/${command}`,
      // Containers outlive a restart of the runtime.
      KillMode: "process",
      Delegate: "yes",
      Restart: "always",
      RestartSec: "5",
      LimitNOFILE: "1048576",
      LimitNPROC: "infinity",
      TasksMax: "infinity",
      OOMScoreAdjust: "-999",
      ...more.Service,
    },
    ...AT_BOOT,
  });
}

export const dropInName = (unit: string): string => `${unit}.d/90-airlock.conf`;

/** All that Airlock adds to a unit of the host's own. */
export function runtimeDropIn(unit: string, more: Section = {}): TextFile {
  return dropInFile(dropInName(unit), { Service: { ...hooks(unit), ...more } }, [unit]);
}

/** It has no line without a proxy, so that a host's own proxy settings stay in force. */
export function proxyFile({ proxy, mirror }: DriverSettings, unit: string): TextFile {
  const mirrorHosts = urlsOf(mirror).map((url) => new URL(url).hostname);
  const exempt = ["localhost", "127.0.0.1", ...mirrorHosts, ...(proxy?.noProxy ?? [])];
  const values = proxy ? { HTTP_PROXY: proxy.url, HTTPS_PROXY: proxy.url, NO_PROXY: exempt.join() } : {};
  const lines = Object.entries(values).map(
    ([name, value]) => `${name}="${value.replace(/["\\$`\s]/g, encodeURIComponent)}"`,
  );
  return linesFile(PROXY_FILE, lines, { mode: "600", restarts: [unit] });
}

/** An image may come from the mirror's own registry, and then the folders must not hide the targets' full paths. */
export function mirrorFolders(mirror: MirrorTrust): MirrorTrust["redirect"] {
  const { redirect } = mirror;
  const own = hostsOf(mirror).map((host) => [host, ["", ...(redirect[host] ?? []).filter(Boolean)]]);
  return { ...redirect, ...Object.fromEntries(own) };
}

export function loginFile(mirror?: MirrorTrust): TextFile {
  const login = mirror?.pull && { auth: basicCredentials(mirror.pull) };
  const auths = Object.fromEntries(login ? hostsOf(mirror).map((host) => [host, login]) : []);
  // The login for an earlier mirror stays while pods may need it.
  const forbids = hostsOf(mirror).map((host) => host.replaceAll(".", "\\."));
  return jsonFile(LOGIN_FILE, { auths }, { mode: "600", shared: true, forbids });
}
