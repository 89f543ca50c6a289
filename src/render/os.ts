import { formatBytes, MASK, sha256 } from "../base";
import { linesFile, type TextFile, textFile } from "../files/managed";
import type { OsFile, OsSettings } from "../spec/file/os";

// The files that an `os` comes to.

/** Named to be read after the host's own files, which so need no change. */
const OS_SYSCTL_FILE = "/etc/sysctl.d/zz-airlock-os.conf";
const OS_MODULES_FILE = "/etc/modules-load.d/airlock-os.conf";
export const HOSTS_FILE = "/etc/hosts";

/** How a family of Linux takes in CAs. */
export interface TrustStore {
  folder: string;
  command: string[];
}

/** A program that keeps the time. It has either a config in which Airlock gets some lines, or a folder for drop-ins. */
export interface TimeDaemon {
  unit: string;
  config: string;
}

const TIMESYNCD = "systemd-timesyncd.service";
/** In the order of preference. A daemon's names differ between distributions. */
export const TIME_DAEMONS: TimeDaemon[] = [
  { unit: "chrony.service", config: "/etc/chrony/chrony.conf" },
  { unit: "chronyd.service", config: "/etc/chrony.conf" },
  { unit: "ntpsec.service", config: "/etc/ntpsec/ntp.conf" },
  { unit: "ntp.service", config: "/etc/ntp.conf" },
  { unit: "ntpd.service", config: "/etc/ntp.conf" },
  { unit: TIMESYNCD, config: "/etc/systemd/timesyncd.conf.d/99-airlock.conf" },
];
export const hasDropIn = ({ unit }: TimeDaemon): boolean => unit === TIMESYNCD;

/** Airlock's lines at the top of someone else's file. */
export interface Block {
  path: string;
  lines: string[];
  restarts?: string[];
}

const BEGIN = "# BEGIN lines managed by Airlock\n";
const END = "# END lines managed by Airlock\n";
/** If someone has deleted the last line of the block, only its first is removed, as the rest may be theirs. */
const BLOCK = new RegExp(`^${BEGIN}(?:(?:(?!${BEGIN})[^\\n]*\\n)*?${END})?|^${END}`, "gm");

/** The first line for a name wins in /etc/hosts, so the block goes on top. With no lines, it is taken out. */
export function withBlock(text: string, lines: string[]): string {
  const own = lines.length > 0 ? `${BEGIN}${lines.join("\n")}\n${END}` : "";
  return own + text.replace(BLOCK, "");
}

/** The unit that a file defines. A template is none by itself. */
export const unitAt = (path: string): string | undefined =>
  /^\/etc\/systemd\/system\/(\w[\w.-]*\.(service|socket|timer|path))$/.exec(path)?.[1];

export function userFile(path: string, { content = "", base64, ...placement }: OsFile): TextFile {
  const bytes = base64 === undefined ? Buffer.from(content) : Buffer.from(base64, "base64");
  return textFile(path, bytes.toString("latin1"), { ...placement, encoding: "latin1", exact: true });
}

export function authorityFile(pem: string, { folder }: TrustStore): TextFile {
  return textFile(`${folder}/airlock-${sha256(pem).slice(7, 23)}.crt`, pem, { exact: true });
}

export function kernelFiles({ sysctls, modules }: OsSettings): TextFile[] {
  const settings = Object.entries(sysctls).map(([name, value]) => `${name} = ${value}`);
  return [
    ...(modules.length > 0 ? [linesFile(OS_MODULES_FILE, modules.toSorted())] : []),
    ...(settings.length > 0 ? [linesFile(OS_SYSCTL_FILE, settings.sort(), { dropIns: "sysctl" })] : []),
  ];
}

export function hostsBlock({ hostsEntries }: OsSettings): Block[] {
  const lines = Object.entries(hostsEntries).map(([name, address]) => `${address} ${name}`);
  return lines.length > 0 ? [{ path: HOSTS_FILE, lines: lines.sort() }] : [];
}

export function timeConfig(servers: string[], daemon: TimeDaemon): { files: TextFile[]; blocks: Block[] } {
  const [path, restarts] = [daemon.config, [daemon.unit]];
  if (!hasDropIn(daemon))
    return { files: [], blocks: [{ path, lines: servers.map((each) => `server ${each} iburst`), restarts }] };
  // The empty line drops the servers of earlier files.
  const file = linesFile(path, ["[Time]", "NTP=", `NTP=${servers.join(" ")}`]);
  // Its daemon is not root, and must be able to read it.
  return { files: [{ ...file, format: "text", exact: true, restarts }], blocks: [] };
}

/** For `airlock plan`: each path with its text. Where CAs and time servers go depends on the machine. */
export function describeOs(os: OsSettings | undefined): [path: string, text: string][] {
  if (!os) return [];
  const textOf = ({ content, base64 = "", secret }: OsFile): string =>
    secret ? `${MASK}\n` : (content ?? `(${formatBytes(Buffer.byteLength(base64, "base64"))} that are not text)\n`);
  return [
    ...Object.entries(os.files).map(([path, file]): [string, string] => [path, textOf(file)]),
    ...kernelFiles(os).map(({ path, text }): [string, string] => [path, text]),
    ...hostsBlock(os).map(({ path, lines }): [string, string] => [
      path,
      withBlock("(the machine's own lines)\n", lines),
    ]),
  ];
}
