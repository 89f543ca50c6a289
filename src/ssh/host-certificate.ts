import { createECDH, getDiffieHellman, randomBytes, verify } from "node:crypto";
import type { Duplex } from "node:stream";
import { utils } from "ssh2";
import { CERTIFICATE_SUFFIX, readCertificate } from "./certificate";
import type { KnownKeys } from "./known-hosts";
import { fields, Reader, uint32 } from "./wire";

// ssh2 knows no host certificates. A certificate is public and signed, so it is fetched with the start of a key
// exchange, as ssh-keyscan does. The real login then proves that the host holds the key which it names.

const TYPES = ["ssh-ed25519", "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521", "rsa-sha2-512"];
const CIPHERS = "aes128-gcm@openssh.com,aes256-gcm@openssh.com,chacha20-poly1305@openssh.com,aes128-ctr,aes256-ctr";
const MACS = "hmac-sha2-256-etm@openssh.com,hmac-sha2-512-etm@openssh.com,hmac-sha2-256,hmac-sha2-512";
const [KEX_INIT, ECDH_INIT, ECDH_REPLY] = [20, 30, 31];
const MAX_BYTES = 2 ** 18;
/** The hash of each kind of signature, and for ECDSA the size of each of its two numbers. */
const SIGNATURES: Record<string, [hash: string | null, size?: number]> = {
  "ssh-ed25519": [null],
  "rsa-sha2-256": ["sha256"],
  "rsa-sha2-512": ["sha512"],
  "ecdsa-sha2-nistp256": ["sha256", 32],
  "ecdsa-sha2-nistp384": ["sha384", 48],
  "ecdsa-sha2-nistp521": ["sha512", 66],
};

const onCurve = (name: string) => (): Buffer => createECDH(name).generateKeys();
/** Encoded as a non-negative mpint. */
function inGroup(name: string): () => Buffer {
  return () => {
    const key = getDiffieHellman(name).generateKeys();
    const digits = key.subarray(key.findIndex((byte) => byte > 0));
    return (digits[0] ?? 0) < 0x80 ? digits : Buffer.concat([Buffer.of(0), digits]);
  };
}

/** How to make a public key for each exchange. A FIPS policy allows none on Curve25519. */
const EXCHANGES: Record<string, () => Buffer> = {
  "curve25519-sha256": () => randomBytes(32),
  "curve25519-sha256@libssh.org": () => randomBytes(32),
  "ecdh-sha2-nistp256": onCurve("prime256v1"),
  "ecdh-sha2-nistp384": onCurve("secp384r1"),
  "ecdh-sha2-nistp521": onCurve("secp521r1"),
  "diffie-hellman-group14-sha256": inGroup("modp14"),
  "diffie-hellman-group16-sha512": inGroup("modp16"),
  "diffie-hellman-group18-sha512": inGroup("modp18"),
};

function packet(type: number, ...parts: Buffer[]): Buffer {
  const payload = Buffer.concat([Buffer.of(type), ...parts]);
  const padding = 4 + ((8 - ((payload.length + 9) % 8)) % 8);
  return Buffer.concat([uint32(payload.length + padding + 1), Buffer.of(padding), payload, Buffer.alloc(padding)]);
}

/** Nothing, if the host has none. */
export async function fetchCertificate(stream: Duplex, seconds: number): Promise<Buffer | undefined> {
  const timer = setTimeout(() => stream.destroy(), seconds * 1000);
  const bothWays = [CIPHERS, MACS, "none", ""].flatMap((each) => [each, each]);
  const offer = [Object.keys(EXCHANGES).join(), TYPES.map((type) => type + CERTIFICATE_SUFFIX).join(), ...bothWays];
  stream.write("SSH-2.0-Airlock\r\n");
  stream.write(packet(KEX_INIT, randomBytes(16), fields(...offer), Buffer.alloc(5)));
  let hasSentKey = false;
  let seen = Buffer.alloc(0);
  try {
    for await (const chunk of stream) {
      seen = Buffer.concat([seen, chunk]);
      const greeting = /^SSH-[^\n]*\n/m.exec(seen.toString("latin1"));
      let at = greeting ? greeting.index + greeting[0].length : seen.length;
      for (; at + 4 <= seen.length && at + 4 + seen.readUInt32BE(at) <= seen.length; at += 4 + seen.readUInt32BE(at)) {
        if (seen[at + 5] === ECDH_REPLY) return new Reader(seen.subarray(at + 6)).field();
        if (seen[at + 5] !== KEX_INIT || hasSentKey) continue;
        // After its type and 16 random bytes, the packet lists the server's exchanges. The first of ours among them is taken.
        const theirs = String(new Reader(seen.subarray(at + 22)).field()).split(",");
        const makeKey = Object.entries(EXCHANGES).find(([name]) => theirs.includes(name))?.[1];
        if (!makeKey) return undefined;
        stream.write(packet(ECDH_INIT, fields(makeKey())));
        hasSentKey = true;
      }
      if (seen.length > MAX_BYTES) break;
    }
  } catch {
    // A host with no certificate ends the exchange.
  } finally {
    clearTimeout(timer);
    stream.destroy();
  }
  return undefined;
}

function isSigned(data: Buffer, signature: Buffer, authority: Buffer): boolean {
  const [type, bytes = Buffer.alloc(0)] = new Reader(signature).rest();
  const [hash, size] = SIGNATURES[String(type)] ?? [];
  const key = utils.parseKey(authority);
  if (hash === undefined || key instanceof Error) return false;
  const fixed = (number: Buffer): Buffer => Buffer.concat([Buffer.alloc(size ?? 0), number]).subarray(-(size ?? 0));
  const plain = size ? Buffer.concat(new Reader(bytes).rest().map(fixed)) : bytes;
  return verify(hash, data, { key: key.getPublicPEM(), dsaEncoding: "ieee-p1363" }, plain);
}

/** The key that a certificate vouches for, or else why it does not. */
export function certifiedKey(certificate: Buffer, host: string, { authorities, revoked }: KnownKeys): Buffer | string {
  try {
    const { key, kind, names, critical, signer, signed, signature, untimely } = readCertificate(certificate);
    if (!authorities.some((each) => each.equals(signer)) || !isSigned(signed, signature, signer))
      return "no known authority has signed it";
    if (revoked.some((each) => each.equals(signer))) return "its authority is revoked";
    if (kind !== "host" || critical.length > 0) return "it is not a plain host certificate";
    if (untimely) return `it ${untimely}`;
    const isNamed = names.some((name) => name.toLowerCase() === host.toLowerCase());
    return isNamed ? key : `it is for ${names.join(", ") || "no name"}, and not for ${host}`;
  } catch {
    return "it is damaged";
  }
}
