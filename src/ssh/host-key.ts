import { existsSync } from "node:fs";
import type { ServerHostKeyAlgorithm } from "ssh2";
import { expandPath, readText } from "../spec/paths";
import { dialOf, type Host, Unreachable } from "./host";
import { type KnownKeys, keyFingerprint, keyType, knownName, lookUpHost } from "./known-hosts";

const DEFAULT_FILE = "~/.ssh/known_hosts";
const ALGORITHMS: [ServerHostKeyAlgorithm, keyType: string][] = [
  ["ssh-ed25519", "ssh-ed25519"],
  ["ecdsa-sha2-nistp256", "ecdsa-sha2-nistp256"],
  ["ecdsa-sha2-nistp384", "ecdsa-sha2-nistp384"],
  ["ecdsa-sha2-nistp521", "ecdsa-sha2-nistp521"],
  ["rsa-sha2-512", "ssh-rsa"],
  ["rsa-sha2-256", "ssh-rsa"],
];

export interface HostKeyCheck {
  /** The stored types come first, or the server might offer a key that we have never seen. */
  algorithms: ServerHostKeyAlgorithm[];
  refusal(key: Buffer): Unreachable | undefined;
}

export function hostKeyCheck(target: Host): HostKeyCheck {
  const { hostKey, knownHostsFile } = target.ssh;
  const { host, port } = dialOf(target);
  const file = knownHostsFile ?? DEFAULT_FILE;
  const pinnedPrint = hostKey?.startsWith("SHA256:") ? hostKey.replace(/=$/, "") : undefined;
  let known: KnownKeys = { trusted: [], revoked: [] };
  if (hostKey) known.trusted = pinnedPrint ? [] : [Buffer.from(hostKey.split(/\s+/)[1] ?? "", "base64")];
  else if (existsSync(expandPath(file)))
    known = lookUpHost(readText(file, "ssh.knownHostsFile"), knownName(host, port));

  const stored = new Set(known.trusted.map(keyType));
  const ordered = [...ALGORITHMS].sort(([, a], [, b]) => Number(stored.has(b)) - Number(stored.has(a)));
  const refusal = (key: Buffer): Unreachable | undefined => {
    const offered = `${host} offers the ${keyType(key)} key ${keyFingerprint(key)}`;
    const refuse = (what: string, reason: string, fix: string): Unreachable =>
      new Unreachable(`${target.name}: the host key ${what}`, `${offered}, ${reason}`, fix);
    if (known.revoked.some((each) => each.equals(key)))
      return refuse("is revoked", `which ${file} revokes`, "give the host a new key");
    if (known.trusted.some((each) => each.equals(key)) || keyFingerprint(key) === pinnedPrint) return undefined;
    const compare = "compare it with the key on the machine's own console";
    if (!hostKey && known.trusted.length === 0) {
      return refuse(
        "is not known",
        `and ${file} has no entry for it`,
        `${compare}, then add it to that file or set ssh.hostKey`,
      );
    }
    const place = hostKey ? "ssh.hostKey" : file;
    return refuse(
      "has changed",
      `and ${place} names another`,
      `someone may be in between; ${compare}, then correct ${place}`,
    );
  };
  return { algorithms: ordered.map(([algorithm]) => algorithm), refusal };
}
