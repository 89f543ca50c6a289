import { writeFile } from "node:fs/promises";
import { isIPv4 } from "node:net";
import { join } from "node:path";
import {
  decodeText,
  expandPath,
  Failure,
  fingerprint,
  inScratchFolder,
  memo,
  messageOf,
  pathExists,
  readBytes,
} from "../../base";
import type { SshOptions } from "../../spec/schema/cluster";
import { localUser, otherHomeOfSsh } from "./account";
import { type Answer, askSsh, NoSsh } from "./ask";
import { onThisSystem, pathIn, pathsIn } from "./paths";
import { areSameForAll, isSameForAll } from "./sharing";

const USER_CONFIG = "~/.ssh/config";
const SYSTEM_CONFIG = process.platform === "win32" ? "__PROGRAMDATA__/ssh/ssh_config" : "/etc/ssh/ssh_config";
/** Stands where `ssh` would print its default, to tell that from a setting. */
const UNSET = "airlock-unset";
/** Many hosts share a jump host. The time is short, so that a `Match exec` can renew a certificate in a long run. */
const REUSE_MS = 30_000;

/** What the SSH config states for one host. Paths and the command may still hold tokens such as `%h`. */
export interface SshConfig {
  hostName?: string;
  port?: number;
  user?: string;
  connectTimeout?: number;
  proxyJump?: string;
  proxyCommand?: string;
  identityFiles?: string[];
  certificateFiles?: string[];
  identitiesOnly?: boolean;
  identityAgent?: string;
  userKnownHostsFiles?: string[];
  globalKnownHostsFiles?: string[];
  hostKeyAlias?: string;
  acceptsNewHosts?: boolean;
}

interface Source {
  path: string;
  /** With no byte order mark and no CR alone, which `ssh` would misread. */
  bytes: Buffer;
  /** The flags with which `ssh` reads it in place, if it can. */
  flags?: string[];
  /** As in `ssh`, a file that is named replaces the system's config too. */
  isNamed: boolean;
}

function sourceOf(configFile?: string): Source {
  const path = expandPath(configFile ?? USER_CONFIG);
  const isNamed = configFile !== undefined;
  const bytes = isNamed || pathExists(path) ? readBytes(path, "the SSH config", "correct ssh.configFile") : Buffer.of();
  if (/^(efbbbf|fffe|feff)/.test(bytes.toString("hex", 0, 3)) || /\r(?!\n)/.test(bytes.toString("latin1")))
    return { path, isNamed, bytes: Buffer.from(decodeText(bytes, `the SSH config ${path}`)) };
  return { path, isNamed, bytes, flags: isNamed ? ["-F", path] : otherHomeOfSsh() ? undefined : [] };
}

/** Gives `work` the flags for a copy of the config that ends with `last`. Its lines keep their numbers. */
function withCopy<T>(source: Source, last: string, work: (flags: string[]) => Promise<T>): Promise<T> {
  const system = source.isNamed ? "" : `Host *\nInclude "${onThisSystem(SYSTEM_CONFIG).replaceAll("\\", "/")}"\n`;
  return inScratchFolder(async (folder) => {
    const copy = join(folder, "config");
    await writeFile(copy, [source.bytes, `\n${system}${last}`], { mode: 0o600 });
    return work(["-F", copy]).catch((error: unknown) => {
      if (!(error instanceof Failure && error.reason?.includes(copy))) throw error;
      throw new Failure(error.what, error.reason.replaceAll(copy, source.path), error.fix);
    });
  }).catch((error: unknown) => {
    if (error instanceof Failure) throw error;
    throw new Failure(
      `cannot make a copy of ${source.path} for ssh to read`,
      messageOf(error),
      "set TMPDIR to a writable folder, or set ssh.configFile: none",
    );
  });
}

function configIn(answer: Answer, alias: string): SshConfig {
  const all = (keyword: string): string[] | undefined => {
    const stated = answer.values.get(keyword)?.filter((value) => value !== UNSET);
    return stated?.length ? stated.filter((value) => value.toLowerCase() !== "none") : undefined;
  };
  const one = (keyword: string): string | undefined => all(keyword)?.[0];
  const isOn = (keyword: string): boolean => /^(yes|true)$/.test(one(keyword) ?? "");
  const what = `cannot use the SSH config for ${alias}`;
  if (!one("hostname") || !one("port"))
    throw new Failure(what, "ssh -G printed no host name and port", "put OpenSSH's ssh first on PATH");
  if (one("proxycommand") && isOn("proxyusefdpass"))
    throw new Failure(what, "Airlock does not support ProxyUseFdpass", "use ProxyJump, or a plain ProxyCommand");
  return {
    hostName: one("hostname"),
    port: Number(one("port")),
    user: one("user"),
    connectTimeout: Number(one("connecttimeout")) || undefined,
    proxyJump: one("proxyjump"),
    proxyCommand: one("proxycommand"),
    identityFiles: all("identityfile"),
    certificateFiles: all("certificatefile"),
    identitiesOnly: isOn("identitiesonly"),
    identityAgent: pathIn(answer, "identityagent"),
    userKnownHostsFiles: pathsIn(answer, "userknownhostsfile"),
    globalKnownHostsFiles: pathsIn(answer, "globalknownhostsfile"),
    hostKeyAlias: one("hostkeyalias"),
    acceptsNewHosts: /^(accept-new|no|off|false)$/.test(one("stricthostkeychecking") ?? ""),
  };
}

interface Evaluated {
  config: SshConfig;
  /** Whether any other host has the same settings. */
  isCommon: boolean;
}

async function evaluate(source: Source, alias: string, { user, port, jump }: SshOptions): Promise<Evaluated> {
  const stated = [
    ...["-o", `IdentityFile=${UNSET}`],
    ...(user ? ["-l", user] : []),
    ...(port ? ["-p", String(port)] : []),
    ...(jump ? ["-o", "ProxyCommand=none"] : []),
  ];
  const ask = async (flags: string[]): Promise<Evaluated & Pick<Answer, "readTwice">> => {
    const answer = await askSsh([...flags, ...stated], alias);
    return { config: configIn(answer, alias), isCommon: areSameForAll(answer.files), readTwice: answer.readTwice };
  };
  const { config, isCommon, readTwice } = await (source.flags ? ask(source.flags) : withCopy(source, "", ask));
  if (user || config.user === "root" || config.user !== localUser()) return { config, isCommon };
  // The default user of `ssh` is the local one, and Airlock's is root. A last line shows whether any other set it.
  const probed = await withCopy(source, `${readTwice ? "Match canonical all" : "Host *"}\nUser ${UNSET}\n`, ask);
  return { config: probed.config.user ? config : { ...config, user: undefined }, isCommon };
}

const recent = new Map<string, Promise<Evaluated>>();

/** Asks the user's own `ssh`. A machine with no config of the user's needs none. */
export async function readSshConfig(alias: string, ssh: SshOptions): Promise<SshConfig> {
  if (ssh.configFile === "none") return {};
  // Before 9.6, `ssh` passes these unchecked to the shell of a `Match exec`.
  if (/[\s'`"$\\;&<>|(){}]|^-/.test(alias) || /['`";&<>|(){}\n]|^-/.test(ssh.user ?? ""))
    throw new Failure(
      "its host or user name cannot be given to ssh",
      "it has characters that a shell would interpret",
      "correct ssh.host or ssh.user",
    );
  const source = sourceOf(ssh.configFile);
  const key = fingerprint([source.path, source.bytes.toString("latin1"), source.flags, ssh.user, ssh.port, !ssh.jump]);
  const recently = (name: string, ask: () => Promise<Evaluated>): Promise<Evaluated> =>
    memo(recent, `${key} ${name}`, () => {
      setTimeout(() => recent.delete(`${key} ${name}`), REUSE_MS).unref();
      return ask();
    });
  const own = (): Promise<Evaluated> => recently(alias, () => evaluate(source, alias, ssh));
  // `ssh` prints such an address as it got it.
  const mayShare = isIPv4(alias) && isSameForAll(source.bytes.toString());
  const first = mayShare ? await recently("*", own).catch(() => undefined) : undefined;
  try {
    return first?.isCommon ? { ...first.config, hostName: alias } : (await own()).config;
  } catch (error) {
    const hasSettings = /^\s*[^\s#]/m.test(source.bytes.toString());
    if (error instanceof NoSsh && !hasSettings) return {};
    throw error;
  }
}
