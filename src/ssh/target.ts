import { homedir } from "node:os";
import { Failure, pathExists, pick } from "../base";
import type { SshOptions } from "../spec/schema/cluster";
import { localUser, readSshConfig, type SshConfig } from "./config";
import type { Host } from "./host";

const DEFAULT_CONFIG = "~/.ssh/config";
const MAX_HOPS = 8;

/** One login, with the spec's settings laid over those of the SSH config. */
export interface Target
  extends Pick<SshOptions, "privateKey" | "privateKeyFile" | "passphrase" | "password" | "agent" | "hostKey"> {
  /** For messages. */
  name: string;
  host: string;
  port: number;
  user: string;
  seconds: number;
  /** What to try where the spec states no key. */
  usualKeys?: string[];
  usualAgent?: string | false;
  /** A new key is added to the first. */
  knownHostsFiles: string[];
  keyAlias?: string;
  trustOnFirstUse: boolean;
  /** The jump host, or the command, that leads to it. */
  through?: Target | string;
}

function configFor({ configFile, user }: SshOptions, alias: string): SshConfig {
  const absent = configFile === "none" || (!configFile && !pathExists(DEFAULT_CONFIG));
  return absent ? new Map() : readSshConfig(configFile ?? DEFAULT_CONFIG, alias, user);
}

function parseHop(text: string): SshOptions & { host: string } {
  const [, user, host = text, port] = /^(?:ssh:\/\/)?(?:(.+)@)?\[?([^\]]+?)\]?(?::(\d+))?$/.exec(text) ?? [];
  return { host, ...(user && { user }), ...(port && { port: Number(port) }) };
}

/** A jump host has its own user and port. It gets the machine's keys to try, and never its password. */
function hopOf(
  name: string,
  hops: NonNullable<SshOptions["jump"]>,
  ssh: SshOptions,
  depth: number,
): Target | undefined {
  const last = hops.at(-1);
  if (!last) return undefined;
  const own = typeof last === "string" ? parseHop(last) : last;

  const hasKeys = own.privateKey || own.privateKeyFile || own.agent || configFor(ssh, own.host).has("identityfile");
  const options = {
    ...pick(ssh, "configFile", "knownHostsFile", "trustOnFirstUse", "connectTimeout", "passphrase"),
    ...(!hasKeys && pick(ssh, "privateKey", "privateKeyFile", "agent")),
    ...own,
    ...(hops.length > 1 && { jump: hops.slice(0, -1) }),
  };
  return resolve(`the jump host ${own.host}`, own.host, options, depth + 1, name);
}

function resolve(name: string, alias: string, ssh: SshOptions, depth: number, behind?: string): Target {
  if (depth > MAX_HOPS)
    throw new Failure(
      `${behind} is behind more than ${MAX_HOPS} jump hosts`,
      "a jump host may be set to connect through itself",
      "correct ProxyJump",
    );
  const config = configFor(ssh, alias);
  const first = (key: string): string | undefined => config.get(key)?.[0]?.join(" ");
  const host = first("hostname")?.replaceAll("%h", alias) ?? alias;
  const port = ssh.port ?? Number(first("port") ?? 22);
  const user = ssh.user ?? first("user") ?? (behind ? localUser() : "root");
  const tokens: Record<string, string> = {
    h: host,
    n: alias,
    p: String(port),
    r: user,
    u: localUser(),
    d: homedir(),
    "%": "%",
  };
  const expand = (text: string): string =>
    text.replace(
      /%(.)|\$\{(\w+)\}/g,
      (whole, token, variable) => (token ? tokens[token] : process.env[variable]) ?? whole,
    );
  const stated = (key: string): string | undefined => (first(key)?.toLowerCase() === "none" ? undefined : first(key));
  const files = (key: string, usual: string[]): string[] => config.get(key)?.[0]?.map(expand) ?? usual;
  const agent = first("identityagent")?.replace(
    /^\$(\w+)$|^(SSH_AUTH_SOCK)$/,
    (_, a, b) => process.env[a ?? b] ?? "none",
  );
  // Of ProxyJump and ProxyCommand, the first to be named wins.
  const proxy = [...config.keys()].find((key) => key === "proxyjump" || key === "proxycommand") ?? "";
  const command = !ssh.jump && proxy === "proxycommand" && stated(proxy);
  if (command && !/^[\w.:@%-]*$/.test(host + alias + user))
    throw new Failure(
      "its host or user name cannot be used in a ProxyCommand",
      "it has characters that a shell would interpret",
      "correct ssh.host or ssh.user",
    );
  const hops = ssh.jump ?? (proxy === "proxyjump" ? stated(proxy)?.split(",") : undefined) ?? [];

  return {
    ...{ name, host, port, user },
    ...pick(ssh, "privateKey", "privateKeyFile", "passphrase", "password", "hostKey", "agent"),
    seconds: ssh.connectTimeout ?? (Number(first("connecttimeout")) || 10),
    usualKeys: config.get("identityfile")?.map((words) => expand(words.join(" "))),
    usualAgent: agent === "none" ? false : agent && expand(agent),
    knownHostsFiles: ssh.knownHostsFile
      ? [ssh.knownHostsFile]
      : [
          ...files("userknownhostsfile", ["~/.ssh/known_hosts", "~/.ssh/known_hosts2"]),
          ...files("globalknownhostsfile", ["/etc/ssh/ssh_known_hosts"]),
        ],
    keyAlias: first("hostkeyalias"),
    trustOnFirstUse: ssh.trustOnFirstUse ?? /^(accept-new|no|off|false)$/i.test(first("stricthostkeychecking") ?? ""),
    through: command
      ? command.replace(/%(.)/g, (whole, token) => tokens[token] ?? whole)
      : hopOf(behind ?? name, hops, ssh, depth),
  };
}

export function targetOf({ name, address, ssh }: Host): Target {
  return resolve(name, ssh.host ?? address, ssh, 0);
}
