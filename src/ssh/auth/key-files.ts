import type { ParsedKey } from "ssh2";
import { Failure, orUndefined, pathExists, readText } from "../../base";
import { type Certificate, readCertificate } from "../certificate";
import { Reader } from "../wire";
import { readKey } from "./keys";

const OPENSSH_MAGIC = "openssh-key-v1\0";

/** A key that the spec or the SSH config names. */
export interface NamedKey {
  /** For messages. */
  label: string;
  file?: string;
  /** The private key, or why it cannot be used. An agent may then hold it. */
  key: ParsedKey | Failure;
  publicKey?: Buffer;
}

export interface NamedCertificate {
  label: string;
  certificate: Certificate;
}

/** The key or certificate in a line such as `ssh-ed25519 AAAA... comment`. */
function publicLine(text: string): Buffer | undefined {
  const [, encoded] = /^\s*[\w@.-]+\s+(AAAA[\w+/=]+)/.exec(text) ?? [];
  return encoded ? Buffer.from(encoded, "base64") : undefined;
}

/** OpenSSH's format has the public key in the clear, even under a passphrase. */
function publicHalf(text: string): Buffer | undefined {
  const [, encoded] = /BEGIN OPENSSH PRIVATE KEY-----([^-]+)/.exec(text) ?? [];
  if (!encoded) return undefined;
  const reader = new Reader(Buffer.from(encoded, "base64").subarray(OPENSSH_MAGIC.length));
  // The cipher, the key derivation, its options and the number of keys come first.
  return orUndefined(() => [reader.field(), reader.field(), reader.field(), reader.take(4), reader.field()].at(-1));
}

export function keyInText(label: string, text: string, passphrase?: string): NamedKey {
  const key = readKey(label, text, passphrase);
  return {
    label,
    key,
    publicKey: key instanceof Failure ? (publicLine(text) ?? publicHalf(text)) : key.getPublicSSH(),
  };
}

/** As in OpenSSH, `FILE.pub` is enough to pick a key from the agent. */
export function keyInFile(file: string, passphrase: string | undefined, fix: string): NamedKey {
  const beside = `${file}.pub`;
  const text = readText(pathExists(file) || !pathExists(beside) ? file : beside, "the key", fix);
  const { label, key, publicKey } = keyInText(`the key ${file}`, text, passphrase);
  if (publicKey || !pathExists(beside)) return { label, file, key, publicKey };
  return { label, file, key, publicKey: publicLine(readText(beside, "the key", fix)) };
}

export function userCertificateIn(bytes?: Buffer): Certificate | undefined {
  const certificate = bytes && orUndefined(() => readCertificate(bytes));
  return certificate?.kind === "user" ? certificate : undefined;
}

/** Undefined if the file holds no user certificate. */
export function certificateInFile(file: string): NamedCertificate | undefined {
  const certificate = userCertificateIn(publicLine(readText(file, "the certificate")));
  return certificate && { label: `the certificate ${file}`, certificate };
}
