import { appendFileSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import type { Duplex } from "node:stream";
import type { ServerHostKeyAlgorithm } from "ssh2";
import { expandPath, messageOf, pathExists, readText } from "../base";
import { Unreachable } from "./host";
import { certifiedKey, fetchCertificate } from "./host-certificate";
import { type KnownKeys, keyFingerprint, keyType, knownName, lookUpHost } from "./known-hosts";
import type { Target } from "./target";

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

function knownKeys({ hostKey, knownHostsFiles }: Target, name: string): KnownKeys {
  const pinned = hostKey?.startsWith("SHA256:") ? [] : [Buffer.from(hostKey?.split(/\s+/)[1] ?? "", "base64")];
  if (hostKey) return { trusted: pinned, revoked: [], authorities: [] };
  const files = knownHostsFiles.filter(pathExists);
  return lookUpHost(files.map((file) => readText(file, "the known hosts")).join("\n"), name);
}

function remember(file: string, name: string, key: Buffer): void {
  const path = expandPath(file);
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const old = existsSync(path) ? readFileSync(path) : Buffer.alloc(0);
  const mark = old.toString("hex", 0, 2);
  // It starts a line of its own, whatever the file ends with.
  const line = `${old.length === 0 || old.at(-1) === 10 ? "" : "\n"}${name} ${keyType(key)} ${key.toString("base64")}\n`;
  const bytes = Buffer.from(line, mark === "fffe" || mark === "feff" ? "utf16le" : "utf8");
  appendFileSync(path, mark === "feff" ? bytes.swap16() : bytes);
}

/** `open` gives a connection of its own, on which to ask for the host's certificate. */
export async function hostKeyCheck(target: Target, open: () => Promise<Duplex>): Promise<HostKeyCheck> {
  const { host, port, hostKey, keyAlias, knownHostsFiles } = target;
  const [name, file = ""] = [keyAlias ?? knownName(host, port), ...knownHostsFiles];
  const pinnedPrint = hostKey?.startsWith("SHA256:") ? hostKey.replace(/=$/, "") : undefined;
  const known = knownKeys(target, name);
  const certificate = known.authorities.length > 0 ? await fetchCertificate(await open(), target.seconds) : undefined;
  const vouched = certificate && certifiedKey(certificate, keyAlias ?? host, known);
  if (Buffer.isBuffer(vouched)) known.trusted.unshift(vouched);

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
    if (typeof vouched === "string")
      return refuse("has a certificate that is refused", `and ${vouched}`, "sign the host key again");
    if (!hostKey && known.trusted.length === 0) {
      // With a file such as /dev/null, every use would count as the first.
      if (target.trustOnFirstUse && known.authorities.length === 0 && !/^(\/dev\/null|nul|none)$/i.test(file)) {
        try {
          return void remember(file, name, key);
        } catch (error) {
          return refuse("cannot be remembered", `and ${messageOf(error)}`, `make ${file} writable, or set ssh.hostKey`);
        }
      }
      return refuse(
        "is not known",
        `and ${file} has no entry for it`,
        `${compare}, then add it to that file or set ssh.hostKey; or set ssh.trustOnFirstUse`,
      );
    }
    const place = hostKey ? "ssh.hostKey" : file;
    return refuse(
      "has changed",
      `and ${place} names another`,
      `this may be a man-in-the-middle attack; ${compare}, then correct ${place}`,
    );
  };
  return { algorithms: ordered.map(([algorithm]) => algorithm), refusal };
}
