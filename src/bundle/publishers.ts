import type { KeyObject } from "node:crypto";
import { Failure, failIfAny, refusing, sha256 } from "../base";
import { type Lock, type LockedImage, RELOCK } from "../images/lock";
import { isUnder, refuseIdleRules, refuseOlderLock } from "../images/signatures";
import { blobsOf, readSmall, type Source } from "../oci/content";
import { type ImageSignature, isMadeBy, mayHoldSignature, readSignature } from "../oci/cosign";
import { retrying } from "../oci/registry/retry";
import type { SignaturePolicy } from "../spec/schema/cluster";
import { readPublicKey } from "./signature";

/** A signature has a few KiB with its certificates. What is larger is an attestation, and is not read. */
const MAX_SIGNATURE_BYTES = 2 ** 20;

/** One entry of `signatures.require`, with its keys read. */
export interface Publisher {
  images: string[];
  keys: { file: string; key: KeyObject }[];
}

type Signed = Pick<LockedImage, "source" | "sourceDigest" | "attachments">;

export function readPublishers(policy: SignaturePolicy | undefined): Publisher[] {
  return (policy?.require ?? []).map(({ images, publicKeyFiles }, index) => ({
    images,
    keys: publicKeyFiles.map((file) => {
      const fix = `put the publisher's cosign.pub there, or correct signatures.require[${index}].publicKeyFiles`;
      return { file, key: readPublicKey(file, fix) };
    }),
  }));
}

const digestOf = (key: KeyObject): string => sha256(key.export({ type: "spki", format: "der" }));

/** The lock records which keys have signed each image, so the site can tell a changed rule with no bundle at hand. */
export function requireLockedSignatures(policy: SignaturePolicy, lock: Pick<Lock, "images">, file: string): void {
  failIfAny([...refuseIdleRules(policy, lock.images), ...refuseOlderLock(policy, lock, file)]);
  failIfAny(
    readPublishers(policy).flatMap(({ images, keys }) => {
      const known = keys.map(({ key }) => digestOf(key));
      const unchecked = lock.images.filter(
        ({ source, signedBy = [] }) => isUnder(images, source) && !signedBy.some((each) => known.includes(each)),
      );
      if (unchecked.length === 0) return [];
      const cause = `it has no signature by ${keys.map((each) => each.file).join(" or ")} for ${unchecked.map(({ source }) => source).join("\nand ")}`;
      return refusing(`the lock ${file} does not cover this spec`, cause, RELOCK);
    }),
  );
}

async function signaturesOf(source: Source, { sourceDigest, attachments = [] }: Signed): Promise<ImageSignature[]> {
  const signatures: ImageSignature[] = [];
  for (const { kind, subject, digest } of attachments) {
    if (subject !== sourceDigest || (kind !== "sig" && kind !== "referrer")) continue;
    for (const layer of blobsOf(await source.manifest(digest))) {
      if (!mayHoldSignature(layer) || layer.size > MAX_SIGNATURE_BYTES) continue;
      const what = `the signature ${layer.digest}`;
      const content = await retrying(async () => readSmall(await source.open(layer.digest), what, MAX_SIGNATURE_BYTES));
      const signature = readSignature(layer, content);
      if (signature) signatures.push(signature);
    }
  }
  return signatures;
}

function whyUnsigned(signatures: ImageSignature[], { keys }: Publisher, digest: string): string {
  const own = signatures.find((signature) => keys.some(({ key }) => isMadeBy(signature, key)));
  if (own) return `the signature that it has by that key is for ${own.digests[0] ?? "no image"}, and it is ${digest}`;
  if (signatures.length === 0) return `no cosign signature of ${digest} was found`;
  return `${digest} has ${signatures.length === 1 ? "a signature" : `${signatures.length} signatures`}, but none by that key`;
}

/** Fails unless each publisher that the spec names for an image has signed it. Gives the digests of the keys that did. */
export async function requirePublishers(source: Source, image: Signed, publishers: Publisher[]): Promise<string[]> {
  const required = publishers.filter(({ images }) => isUnder(images, image.source));
  const signatures = required.length > 0 ? await signaturesOf(source, image) : [];
  const fitting = signatures.filter(({ digests }) => digests.includes(image.sourceDigest));
  const signers = required.map((publisher) => {
    const signer = publisher.keys.find(({ key }) => fitting.some((signature) => isMadeBy(signature, key)));
    if (signer) return digestOf(signer.key);
    throw new Failure(
      `${image.source} is not signed by ${publisher.keys.map(({ file }) => file).join(" or ")}`,
      whyUnsigned(signatures, publisher, image.sourceDigest),
      `check the key and the image with its publisher; if it was signed after it was locked, run \`airlock bundle create --update ${image.source}\``,
    );
  });
  return [...new Set(signers)].sort();
}
