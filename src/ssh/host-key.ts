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

/** Files that keep nothing. */
const NO_FILE = /^(\/dev\/null|nul|none)$/i;

interface Entries extends KnownKeys {
  /** Where they are stated. */
  place: string;
}

function readKnownHosts({ knownHostsFiles }: Target): (name: string) => Entries[] {
  const texts = knownHostsFiles
    .filter((file) => !NO_FILE.test(file) && pathExists(file))
    .map((file) => ({ place: file, text: readText(file, "the known hosts") }));
  return (name) => texts.map(({ place, text }) => ({ place, ...lookUpHost(text, name) }));
}

function pinned(hostKey: string): Entries {
  const trusted = hostKey.startsWith("SHA256:") ? [] : [Buffer.from(hostKey.split(/\s+/)[1] ?? "", "base64")];
  return { place: "ssh.hostKey", trusted, revoked: [], authorities: [] };
}

/**
 * `own` are the entries under the host's name and port. As in OpenSSH, those with no port stand in where it has none.
 * They can vouch for a key, but do not show that it has changed, since another sshd may listen on port 22.
 */
function entriesOf(target: Target, name: string): { own: Entries[]; known: KnownKeys; all: Entries[] } {
  const { host, port, hostKey, keyAlias } = target;
  const lookUp = hostKey ? (): Entries[] => [pinned(hostKey)] : readKnownHosts(target);
  const own = lookUp(name);
  const portless = hostKey || keyAlias || port === 22 ? [] : lookUp(knownName(host, 22));
  const keysOf = (kind: keyof KnownKeys): Buffer[] =>
    (own.some((each) => each[kind].length > 0) ? own : portless).flatMap((each) => each[kind]);
  const all = [...own, ...portless];
  const revoked = all.flatMap((each) => each.revoked);
  return { own, all, known: { trusted: keysOf("trusted"), authorities: keysOf("authorities"), revoked } };
}

const nameOf = ({ host, port, keyAlias }: Target): string => keyAlias ?? knownName(host, port);

/** What `ssh.hostKey` would have to be for another machine to trust the same host. Undefined if no key of it is known. */
export function trustedKeyOf(target: Target): string | undefined {
  if (target.hostKey) return target.hostKey;
  const { trusted, revoked } = entriesOf(target, nameOf(target)).known;
  const sound = trusted.filter((key) => !revoked.some((each) => each.equals(key)));
  const [key] = ALGORITHMS.flatMap(([, type]) => sound.filter((each) => keyType(each) === type));
  return key && `${keyType(key)} ${key.toString("base64")}`;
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
  const { host, hostKey, keyAlias, knownHostsFiles } = target;
  const [name, file = ""] = [nameOf(target), ...knownHostsFiles];
  const pinnedPrint = hostKey?.startsWith("SHA256:") ? hostKey.replace(/=$/, "") : undefined;
  const { own, known, all } = entriesOf(target, name);
  const certificate = known.authorities.length > 0 ? await fetchCertificate(await open(), target.seconds) : undefined;
  const vouched = certificate && certifiedKey(certificate, keyAlias ?? host, known);
  if (Buffer.isBuffer(vouched)) known.trusted.unshift(vouched);

  const stored = new Set(known.trusted.map(keyType));
  const ordered = [...ALGORITHMS].sort(([, a], [, b]) => Number(stored.has(b)) - Number(stored.has(a)));
  const refusal = (key: Buffer): Unreachable | undefined => {
    const offered = `${host} offers the ${keyType(key)} key ${keyFingerprint(key)}`;
    const refuse = (what: string, reason: string, fix: string): Unreachable =>
      new Unreachable(`${target.name}: the host key ${what}`, `${offered}, ${reason}`, fix);
    const revoking = all.find(({ revoked }) => revoked.some((each) => each.equals(key)));
    if (revoking) return refuse("is revoked", `which ${revoking.place} revokes`, "give the host a new key");
    if (known.trusted.some((each) => each.equals(key)) || keyFingerprint(key) === pinnedPrint) return undefined;
    const compare = "compare it with the key on the machine's own console";
    const place = hostKey ? "ssh.hostKey" : own.find(({ trusted }) => trusted.length > 0)?.place;
    const isFirstUse = target.trustOnFirstUse && !place && own.every(({ authorities }) => authorities.length === 0);
    // With a file such as /dev/null, every use would count as the first.
    if (isFirstUse && !NO_FILE.test(file)) {
      try {
        return void remember(file, name, key);
      } catch (error) {
        return refuse("cannot be remembered", `and ${messageOf(error)}`, `make ${file} writable, or set ssh.hostKey`);
      }
    }
    if (typeof vouched === "string")
      return refuse("has a certificate that is refused", `and ${vouched}`, "sign the host key again");
    if (place)
      return refuse(
        "has changed",
        `and ${place} names another`,
        `this may be a man-in-the-middle attack; ${compare}, then correct ${place}`,
      );
    if (NO_FILE.test(file))
      return refuse(
        "is not known",
        `and the file of known hosts is ${file}, which keeps no key`,
        `${compare}, then set ssh.hostKey to that fingerprint; or set ssh.knownHostsFile to a real file, and ssh.trustOnFirstUse`,
      );
    return refuse(
      "is not known",
      `and ${file} has no entry for it`,
      `${compare}, then add it to that file or set ssh.hostKey${target.trustOnFirstUse ? "" : "; or set ssh.trustOnFirstUse"}`,
    );
  };
  return { algorithms: ordered.map(([algorithm]) => algorithm), refusal };
}
