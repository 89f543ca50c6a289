import { createHash } from "node:crypto";
import { homedir, hostname } from "node:os";
import { localUser } from "./account";

/** What each `%` token of an SSH config stands for. `ssh -G` leaves them in the paths of keys, and in commands. */
export type Tokens = Record<string, string>;

interface Login {
  alias: string;
  host: string;
  port: number;
  user: string;
  keyAlias?: string;
  proxyJump?: string;
}

export function tokensOf({ alias, host, port, user, keyAlias, proxyJump = "" }: Login): Tokens {
  const local = hostname();
  const jump = proxyJump.replace(/^.*[,@]/, "").replace(/^\[|\]?(:\d+)?$/g, "");
  return {
    "%": "%",
    C: createHash("sha1").update(`${local}${host}${port}${user}${jump}`).digest("hex"),
    d: homedir(),
    h: host,
    i: String(process.getuid?.() ?? ""),
    j: jump,
    k: keyAlias ?? alias,
    L: local.replace(/\..*/, ""),
    l: local,
    n: alias,
    p: String(port),
    r: user,
    u: localUser(),
  };
}

export function expandTokens(text: string, tokens: Tokens): string {
  return text.replace(/%(.)/g, (whole, token) => tokens[token] ?? whole);
}

/** A path may also hold `${VARIABLE}`. */
export function expandPathTokens(path: string, tokens: Tokens): string {
  return path.replace(
    /%(.)|\$\{(\w+)\}/g,
    (whole, token, variable) => (token ? tokens[token] : process.env[variable]) ?? whole,
  );
}
