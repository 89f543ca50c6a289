import { Failure, pick } from "../base";
import type { SshOptions } from "../spec/schema/cluster";
import { localUser } from "./config/account";
import { readSshConfig } from "./config/read";
import { expandPathTokens, expandTokens, tokensOf } from "./config/tokens";
import type { Host } from "./host";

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
  /** Of the agent's keys, only those in `usualKeys`. */
  identitiesOnly?: boolean;
  certificateFiles?: string[];
  /** A new key is added to the first. */
  knownHostsFiles: string[];
  keyAlias?: string;
  trustOnFirstUse: boolean;
  /** The jump host, or the command, that leads to it. */
  through?: Target | string;
}

function parseHop(text: string): SshOptions & { host: string } {
  const [, user, host = text, port] = /^(?:ssh:\/\/)?(?:(.+)@)?\[?([^\]]+?)\]?(?::(\d+))?$/.exec(text) ?? [];
  return { host, ...(user && { user }), ...(port && { port: Number(port) }) };
}

/** A jump host has its own user and port. It gets the machine's keys to try, and never its password. */
async function hopOf(
  name: string,
  hops: NonNullable<SshOptions["jump"]>,
  ssh: SshOptions,
  depth: number,
): Promise<Target | undefined> {
  const last = hops.at(-1);
  if (!last) return undefined;
  const own = typeof last === "string" ? parseHop(last) : last;
  const options = {
    ...pick(ssh, "configFile", "knownHostsFile", "trustOnFirstUse", "connectTimeout", "passphrase"),
    ...own,
    ...(hops.length > 1 && { jump: hops.slice(0, -1) }),
  };
  const hasKeys =
    own.privateKey || own.privateKeyFile || own.agent || (await readSshConfig(own.host, options)).identityFiles;
  const keys = !hasKeys && pick(ssh, "privateKey", "privateKeyFile", "agent");
  return resolve(`the jump host ${own.host}`, own.host, { ...options, ...keys }, depth + 1, name);
}

async function resolve(name: string, alias: string, ssh: SshOptions, depth: number, behind?: string): Promise<Target> {
  if (depth > MAX_HOPS)
    throw new Failure(
      `${behind} is behind more than ${MAX_HOPS} jump hosts`,
      "a jump host may be set to connect through itself",
      "correct ProxyJump",
    );
  const config = await readSshConfig(alias, ssh);
  const { hostName: host = alias, proxyCommand, proxyJump, hostKeyAlias: keyAlias } = config;
  const port = ssh.port ?? config.port ?? 22;
  const user = ssh.user ?? config.user ?? (behind ? localUser() : "root");
  const tokens = tokensOf({ alias, host, port, user, keyAlias, proxyJump });
  const expand = (path: string): string => expandPathTokens(path, tokens);
  const agent = config.identityAgent?.replace(
    /^\$(\w+)$|^(SSH_AUTH_SOCK)$/,
    (_, a, b) => process.env[a ?? b] ?? "none",
  );
  if (proxyCommand && !/^[\w.:@%-]*$/.test(host + alias + user))
    throw new Failure(
      "its host or user name cannot be used in a ProxyCommand",
      "it has characters that a shell would interpret",
      "correct ssh.host or ssh.user",
    );

  return {
    ...{ name, host, port, user, keyAlias },
    ...pick(ssh, "privateKey", "privateKeyFile", "passphrase", "password", "hostKey", "agent"),
    seconds: ssh.connectTimeout ?? config.connectTimeout ?? 10,
    usualKeys: config.identityFiles?.map(expand),
    usualAgent: agent === "none" ? false : agent && expand(agent),
    identitiesOnly: config.identitiesOnly,
    certificateFiles: config.certificateFiles?.map(expand),
    knownHostsFiles: ssh.knownHostsFile
      ? [ssh.knownHostsFile]
      : [
          ...(config.userKnownHostsFiles ?? ["~/.ssh/known_hosts", "~/.ssh/known_hosts2"]),
          ...(config.globalKnownHostsFiles ?? ["/etc/ssh/ssh_known_hosts"]),
        ].map(expand),
    trustOnFirstUse: ssh.trustOnFirstUse ?? config.acceptsNewHosts ?? false,
    through: proxyCommand
      ? expandTokens(proxyCommand, tokens)
      : await hopOf(behind ?? name, ssh.jump ?? proxyJump?.split(",") ?? [], ssh, depth),
  };
}

export function targetOf({ name, address, ssh }: Host): Promise<Target> {
  return resolve(name, ssh.host ?? address, ssh, 0);
}
