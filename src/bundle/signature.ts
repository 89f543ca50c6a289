import { createPrivateKey, createPublicKey, type KeyObject, scryptSync, sign, verify } from "node:crypto";
import { Failure, orUndefined, readText } from "../base";

// The lock has the digest of everything in a bundle, so signing the lock signs the bundle. The format is that of
// `cosign sign-blob`: ECDSA or RSA over SHA-256, in Base64.

const PASSWORD_VARIABLE = "COSIGN_PASSWORD";
const COSIGN_KEY = /-----BEGIN ENCRYPTED (?:SIGSTORE|COSIGN) PRIVATE KEY-----([^-]+)/;

interface SealedKey {
  kdf: { params: { N: number; r: number; p: number }; salt: string };
  cipher: { nonce: string };
  ciphertext: string;
}

/** What `cosign generate-key-pair` writes: a PKCS#8 key in a NaCl secret box, under a password through scrypt. */
function unseal(encoded: string, password: string): KeyObject {
  const { secretbox } = require("tweetnacl") as typeof import("tweetnacl");
  const bytes = (text: string): Buffer => Buffer.from(text, "base64");
  const { kdf, cipher, ciphertext } = JSON.parse(bytes(encoded).toString()) as SealedKey;
  const secret = scryptSync(password, bytes(kdf.salt), secretbox.keyLength, { ...kdf.params, maxmem: 2 ** 28 });
  const opened = secretbox.open(bytes(ciphertext), bytes(cipher.nonce), secret) ?? [];
  return createPrivateKey({ key: Buffer.from(opened), format: "der", type: "pkcs8" });
}

const refuseKey = (file: string, reason: string, fix: string): Failure =>
  new Failure(`cannot use the key ${file}`, reason, fix);

function usable(key: KeyObject, file: string, fix: string = "make one with `cosign generate-key-pair`"): KeyObject {
  if (key.asymmetricKeyType === "rsa" || key.asymmetricKeyDetails?.namedCurve === "prime256v1") return key;
  throw refuseKey(file, "it is neither ECDSA P-256 nor RSA", fix);
}

export function readPrivateKey(file: string): KeyObject {
  const text = readText(file, "the signing key");
  const passphrase = process.env[PASSWORD_VARIABLE] ?? "";
  const sealed = COSIGN_KEY.exec(text)?.[1];
  let key: KeyObject;
  try {
    key = sealed ? unseal(sealed, passphrase) : createPrivateKey({ key: text, passphrase });
  } catch {
    throw text.includes("ENCRYPTED")
      ? new Failure(`cannot open the key ${file}`, "the password is wrong or missing", `put it in ${PASSWORD_VARIABLE}`)
      : refuseKey(file, "it is not a private key in PEM", "name the private key, such as cosign.key");
  }
  return usable(key, file);
}

export function signText(text: string, key: KeyObject): string {
  return sign("sha256", Buffer.from(text), key).toString("base64");
}

/** `fix` is for a key that is not the user's own. */
export function readPublicKey(file: string, fix?: string): KeyObject {
  const text = readText(file, "the public key", fix ?? "bring it to the site separately from the bundle");
  const key = text.includes("PUBLIC KEY") && orUndefined(() => createPublicKey(text));
  if (key) return usable(key, file, fix);
  throw refuseKey(file, "it is not a public key in PEM", fix ?? "name the public key, such as cosign.pub");
}

export function requireSignature(what: string, text: string, signature: string | undefined, keyFile: string): void {
  const key = readPublicKey(keyFile);
  if (signature === undefined)
    throw new Failure(
      `${what} is not signed`,
      `the public key ${keyFile} is set, so a signature is required`,
      "run `airlock bundle create --sign KEY`, and bring the lock's .sig file too",
    );
  if (verify("sha256", Buffer.from(text), key, Buffer.from(signature, "base64"))) return;
  throw new Failure(
    `the signature of ${what} is wrong`,
    `it was changed after it was signed, or ${keyFile} is not the signer's key`,
    "do not use it; get it again from whoever signs your bundles",
  );
}
