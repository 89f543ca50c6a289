import { createPrivateKey } from "node:crypto";
import { type ParsedKey, utils } from "ssh2";
import { Failure, memo } from "../../base";
import { fields, uint32 } from "../wire";

/** ssh2 reads no PKCS#8, so such a key is converted to a format that it does read. */
function fromPkcs8(text: string, passphrase?: string): string {
  const key = createPrivateKey({ key: text, passphrase: passphrase ?? "" });
  if (key.asymmetricKeyType !== "ed25519")
    return String(key.export({ type: key.asymmetricKeyType === "ec" ? "sec1" : "pkcs1", format: "pem" }));
  const { x = "", d = "" } = key.export({ format: "jwk" });
  const [open, seed] = [Buffer.from(x, "base64url"), Buffer.from(d, "base64url")];
  const secret = Buffer.concat([
    Buffer.alloc(8),
    fields("ssh-ed25519", open, Buffer.concat([seed, open]), ""),
    Buffer.of(1, 2, 3, 4, 5),
  ]);
  const whole = Buffer.concat([
    Buffer.from("openssh-key-v1\0"),
    fields("none", "none", ""),
    uint32(1),
    fields(fields("ssh-ed25519", open), secret),
  ]);
  return `-----BEGIN OPENSSH PRIVATE KEY-----\n${whole.toString("base64")}\n-----END OPENSSH PRIVATE KEY-----\n`;
}

/** A passphrase is slow to try by design, and most machines share one key. */
const opened = new Map<string, ParsedKey | Failure>();

/** `label` is for messages, which quote nothing of the key. */
export function readKey(label: string, text: string, passphrase?: string): ParsedKey | Failure {
  return memo(opened, JSON.stringify([label, text, passphrase]), () => openKey(label, text, passphrase));
}

function openKey(label: string, text: string, passphrase?: string): ParsedKey | Failure {
  const clean = `${text.replaceAll("\r\n", "\n").trim()}\n`;
  const refuse = (reason: string, fix: string): Failure => new Failure(`cannot use ${label}`, reason, fix);
  let key: ParsedKey | Error;
  try {
    key = /BEGIN (ENCRYPTED )?PRIVATE KEY/.test(clean)
      ? utils.parseKey(fromPkcs8(clean, passphrase))
      : utils.parseKey(clean, passphrase);
  } catch (error) {
    key = error as Error;
  }
  if (!(key instanceof Error))
    return key.isPrivateKey()
      ? key
      : refuse("it is a public key", "name the private key, which has no .pub in its name");
  if (clean.startsWith("PuTTY")) return refuse("it is in PuTTY's format", "export it from PuTTYgen as an OpenSSH key");
  if (/passphrase/i.test(key.message) || clean.includes("ENCRYPTED"))
    return refuse(passphrase ? "ssh.passphrase does not open it" : "it has a passphrase", "set ssh.passphrase");
  return refuse(
    "it is not a private key in a known format",
    "use an Ed25519, ECDSA or RSA key in OpenSSH or PEM format",
  );
}
