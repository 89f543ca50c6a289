import { fields, Reader } from "./wire";

export const CERTIFICATE_SUFFIX = "-cert-v01@openssh.com";

/** An OpenSSH certificate, as it reads. Nothing in it is verified. */
export interface Certificate {
  bytes: Buffer;
  /** The public key that it vouches for. */
  key: Buffer;
  kind?: "user" | "host";
  /** Its principals. */
  names: string[];
  untimely?: "is not valid yet" | "has expired";
  critical: Buffer;
  signer: Buffer;
  signed: Buffer;
  signature: Buffer;
}

/** Throws for anything but a certificate of an Ed25519, ECDSA or RSA key. */
export function readCertificate(bytes: Buffer): Certificate {
  const reader = new Reader(bytes);
  const [name] = [String(reader.field()), reader.field()];
  const type = name.replace(CERTIFICATE_SUFFIX, "");
  if (type === name || !/^(ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp\d+)$/.test(type))
    throw new Error("it has another type");
  const key = fields(type, reader.field(), ...(type === "ssh-ed25519" ? [] : [reader.field()]));
  const [, code] = [reader.take(8), reader.take(4).readUInt32BE(), reader.field()];
  const names = new Reader(reader.field()).rest().map(String);
  const [from, until] = [reader.take(8).readBigUInt64BE(), reader.take(8).readBigUInt64BE()];
  const [critical, , , signer] = [reader.field(), reader.field(), reader.field(), reader.field()];
  const signed = bytes.subarray(0, reader.at);
  const now = BigInt(Math.floor(Date.now() / 1000));
  const untimely = now < from ? "is not valid yet" : now >= until ? "has expired" : undefined;
  const kind = code === 1 ? "user" : code === 2 ? "host" : undefined;
  return { bytes, key, kind, names, untimely, critical, signer, signed, signature: reader.field() };
}
