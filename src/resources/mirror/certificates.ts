import { createPrivateKey, KeyObject, randomBytes, webcrypto } from "node:crypto";
import { DAY_MS } from "../../kubeadm/certs/expiry";

export interface KeyPair {
  certificate: string;
  privateKey: string;
}

type X509 = typeof import("@peculiar/x509");

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
/** Offline sites have wrong clocks, and a certificate that is not valid yet would stop every pull. */
const BACKDATE_DAYS = 30;
const CA_DAYS = 7300;
const SERVER_DAYS = 3650;

async function prepare(days: number): Promise<{
  x509: X509;
  keys: webcrypto.CryptoKeyPair;
  common: { serialNumber: string; notBefore: Date; notAfter: Date };
}> {
  // Loaded here, since it is slow to load and a preview never needs it.
  const x509 = require("@peculiar/x509") as X509;
  const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
  const common = {
    serialNumber: `01${randomBytes(15).toString("hex")}`,
    notBefore: new Date(Date.now() - BACKDATE_DAYS * DAY_MS),
    notAfter: new Date(Date.now() + days * DAY_MS),
  };
  return { x509, keys, common };
}

function pairOf(certificate: { toString(format: "pem"): string }, key: webcrypto.CryptoKey): KeyPair {
  return {
    certificate: `${certificate.toString("pem")}\n`,
    privateKey: String(KeyObject.from(key).export({ type: "pkcs8", format: "pem" })),
  };
}

export async function createCa(): Promise<KeyPair> {
  const { x509, keys, common } = await prepare(CA_DAYS);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    ...common,
    name: `CN=Airlock mirror CA ${randomBytes(4).toString("hex")}`,
    keys,
    signingAlgorithm: ALGORITHM,
    extensions: [
      // It may vouch for its successor.
      new x509.BasicConstraintsExtension(true, 1, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return pairOf(certificate, keys.privateKey);
}

function signingKeyOf({ privateKey }: KeyPair): Promise<webcrypto.CryptoKey> {
  const key = createPrivateKey(privateKey).export({ type: "pkcs8", format: "der" });
  return webcrypto.subtle.importKey("pkcs8", key, ALGORITHM, false, ["sign"]);
}

/** A new CA's certificate as the former CA signs it. With it in the chain, clients may trust either CA. */
export async function crossSign(former: KeyPair, certificate: string): Promise<string> {
  const { x509, common } = await prepare(CA_DAYS);
  const issuer = new x509.X509Certificate(former.certificate);
  const { subject, publicKey, extensions } = new x509.X509Certificate(certificate);
  const signed = await x509.X509CertificateGenerator.create({
    ...{ ...common, subject, publicKey, issuer: issuer.subject },
    signingKey: await signingKeyOf(former),
    signingAlgorithm: ALGORITHM,
    extensions: [...extensions, await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey)],
  });
  return `${signed.toString("pem")}\n`;
}

export async function issueServerCertificate(
  ca: KeyPair,
  address: string,
  days: number = SERVER_DAYS,
): Promise<KeyPair> {
  const { x509, keys, common } = await prepare(days);
  const issuer = new x509.X509Certificate(ca.certificate);
  const certificate = await x509.X509CertificateGenerator.create({
    ...common,
    subject: "CN=Airlock mirror",
    issuer: issuer.subject,
    publicKey: keys.publicKey,
    signingKey: await signingKeyOf(ca),
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      // Go, and so containerd, accepts no Common Name in its place.
      new x509.SubjectAlternativeNameExtension([{ type: "ip", value: address }]),
      await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey),
    ],
  });
  return pairOf(certificate, keys.privateKey);
}
