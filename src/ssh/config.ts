import { existsSync, readdirSync, statSync } from "node:fs";
import { userInfo } from "node:os";
import { basename, dirname, isAbsolute, join } from "node:path";
import type { Line } from "ssh-config";
import { expandPath, Failure, messageOf, orUndefined, readText } from "../base";
import { matchesHosts } from "./known-hosts";

/** As OpenSSH allows. */
const MAX_INCLUDES = 16;

/** Each keyword in lower case, with the words of every line that applies. OpenSSH goes by the first line of most. */
export type SshConfig = Map<string, string[][]>;

export function localUser(): string {
  return orUndefined(() => userInfo().username) ?? process.env.USER ?? "";
}

function wordsOf(value: string | { val: string }[]): string[] {
  return typeof value === "string" ? [value] : value.map(({ val }) => val);
}

function filesOf(pattern: string): string[] {
  const path = expandPath(isAbsolute(pattern) || pattern.startsWith("~") ? pattern : join("~/.ssh", pattern));
  const folder = dirname(path);
  const names = existsSync(folder) ? readdirSync(folder).sort() : [];
  return names
    .filter((name) => !name.startsWith(".") && matchesHosts(basename(path), name))
    .map((name) => join(folder, name))
    .filter((file) => statSync(file, { throwIfNoEntry: false })?.isFile());
}

function linesOf(file: string): Line[] {
  // Loaded here, since many machines have no such file.
  const { parse } = require("ssh-config") as typeof import("ssh-config");
  const text = readText(file, "the SSH config", "correct ssh.configFile");
  try {
    // The parser would take the quotes out of a command.
    const whole = text.replace(/(?<=^[ \t]*ProxyCommand[ \t=]+)[^\s=].*/gim, (command) =>
      encodeURIComponent(command.trim()),
    );
    return parse(whole).flatMap((line) => [line, ...("config" in line ? line.config : [])]);
  } catch (error) {
    throw new Failure(
      `cannot read ${file}`,
      messageOf(error).replace(/ at .*/s, ""),
      "correct it, or set ssh.configFile: none",
    );
  }
}

/** What an OpenSSH config says of a host. A `Match exec` runs nothing and so matches nothing. */
export function readSshConfig(file: string, alias: string, user?: string): SshConfig {
  const config: SshConfig = new Map();
  const first = (key: string): string | undefined => config.get(key)?.[0]?.[0];
  const meets = (criterion: string, patterns: string): boolean | undefined => {
    const host = first("hostname")?.replaceAll("%h", alias) ?? alias;
    const subject = { host, originalhost: alias, user: user ?? first("user") ?? localUser(), localuser: localUser() }[
      criterion
    ];
    if (subject !== undefined) return matchesHosts(patterns, subject);
    return { all: true, final: true, canonical: false }[criterion];
  };
  const read = (path: string, depth: number): void => {
    if (depth > MAX_INCLUDES) throw new Failure(`cannot read ${file}`, "its Include lines form a loop", "correct it");
    let applies = true;
    for (const line of linesOf(path)) {
      if (!("param" in line)) continue;
      const [key, words] = [line.param.toLowerCase(), wordsOf(line.value)];
      if (key === "proxycommand") words[0] = decodeURIComponent(words[0] ?? "");
      if (key === "host") applies = matchesHosts(words.join(), alias);
      else if ("criteria" in line)
        applies = Object.entries(line.criteria as Record<string, Parameters<typeof wordsOf>[0]>).every(
          ([name, value]) =>
            meets(name.toLowerCase().replace(/^!/, ""), wordsOf(value).join()) === !name.startsWith("!"),
        );
      else if (applies && key === "include") for (const each of words.flatMap(filesOf)) read(each, depth + 1);
      else if (applies) config.set(key, [...(config.get(key) ?? []), words]);
    }
  };
  read(file, 0);
  return config;
}
