import { X509Certificate } from "node:crypto";
import { certificateIn } from "./certificate";
import { Failure, orUndefined } from "./failure";
import { decodeText, readBytes } from "./paths";

export const PEM_CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;
const OTHER_PEM = /-----BEGIN (?:TRUSTED CERTIFICATE|PKCS7|CMS)-----([^-]+)-----END/g;

/** DER starts with the tag of a sequence, and a length that takes more than one byte. */
const isDer = (bytes: Buffer): boolean => bytes[0] === 0x30 && (bytes[1] ?? 0) >= 0x80;

/** One certificate, several in a row, or the PKCS #7 in which Windows exports a chain. */
function certificatesInDer(bytes: Buffer): X509Certificate[] {
  const first = orUndefined(() => new X509Certificate(bytes));
  if (first) {
    const rest = bytes.subarray(first.raw.length);
    return [first, ...(isDer(rest) ? certificatesInDer(rest) : [])];
  }
  // Loaded here, since few files need it.
  const { X509Certificates } = require("@peculiar/x509") as typeof import("@peculiar/x509");
  const read = (): X509Certificate[] =>
    Array.from(new X509Certificates(new Uint8Array(bytes)), ({ rawData }) => new X509Certificate(Buffer.from(rawData)));
  return orUndefined(read) ?? [];
}

function certificatesInText(text: string): string[] {
  // These are kept as they are written, since a change to them would restart each node's runtime.
  const plain = text.match(PEM_CERTIFICATE) ?? [];
  if (plain.some(certificateIn)) return plain;
  // Windows also puts PKCS #7 between the lines that announce a certificate.
  const blocks = [
    ...plain.map((pem) => pem.split("-----")[2]),
    ...[...text.matchAll(OTHER_PEM)].map(([, body]) => body),
  ];
  return blocks.flatMap((body = "") => certificatesInDer(Buffer.from(body, "base64"))).map(asPem);
}

const asPem = (certificate: X509Certificate): string => certificate.toString().trim();

/** Only the certificates of a file, as PEM, so that a key which shares the file reaches no node. */
export function readCa(path: string, key: string = "mirror.caFile", what: string = "the CA file"): string {
  const bytes = readBytes(path, what, `correct ${key}`);
  // Where certificates are, they are ASCII, whatever the encoding of the comments around them.
  const isWide = /^(fffe|feff)/.test(bytes.toString("hex", 0, 2));
  const text = isWide ? decodeText(bytes, `${what} ${path}`) : bytes.toString("latin1").replace(/\r\n?/g, "\n");
  const certificates = isDer(bytes) ? certificatesInDer(bytes).map(asPem) : certificatesInText(text);
  if (certificates.length > 0) return `${certificates.join("\n")}\n`;
  const refuse = (reason: string, fix: string): Failure => new Failure(`cannot read ${what} ${path}`, reason, fix);
  if (text.includes("BEGIN CERTIFICATE-")) throw refuse("it is damaged", "copy it again");
  throw refuse(
    "it holds no certificate in PEM, DER or PKCS #7",
    `set ${key} to a .pem, .crt, .cer or .p7b file; for a .pfx or .p12, run: openssl pkcs12 -nokeys -in FILE -out ca.pem`,
  );
}
