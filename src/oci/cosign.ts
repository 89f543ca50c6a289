import { type KeyObject, verify } from "node:crypto";
import { jsonIn, orUndefined, valueAt } from "../base";
import { SIGNATURE_ANNOTATION } from "./attachments";
import type { Descriptor } from "./content";

// cosign's two forms of an image's signature: a simple signing payload, and a DSSE envelope in a Sigstore bundle.

const SIMPLE_SIGNING = "application/vnd.dev.cosign.simplesigning.v1+json";
const SIGSTORE_BUNDLE = "application/vnd.dev.sigstore.bundle";
const IN_TOTO = "application/vnd.in-toto+json";
/** Any other predicate is an attestation, such as the result of a scan, and need not mean approval. */
const SIGNING_PREDICATE = "https://sigstore.dev/cosign/sign/v1";

export interface ImageSignature {
  /** The bytes that were signed. */
  message: Buffer;
  /** One for each signer. */
  values: Buffer[];
  /** The digests that the message vouches for. */
  digests: string[];
}

const stringsOf = (values: unknown[]): string[] => values.filter((value) => typeof value === "string");
const decoded = (values: unknown[]): Buffer[] => stringsOf(values).map((text) => Buffer.from(text, "base64"));

function inEach(holder: unknown, list: string, path: string[]): unknown[] {
  const items = valueAt(holder, [list]);
  return Array.isArray(items) ? items.map((item) => valueAt(item, path)) : [];
}

function simpleSignature({ annotations }: Descriptor, payload: Buffer): ImageSignature {
  const digest = valueAt(jsonIn(payload.toString()), ["critical", "image", "docker-manifest-digest"]);
  return { message: payload, values: decoded([annotations?.[SIGNATURE_ANNOTATION]]), digests: stringsOf([digest]) };
}

function bundledSignature(bundle: Buffer): ImageSignature | undefined {
  const envelope = valueAt(jsonIn(bundle.toString()), ["dsseEnvelope"]);
  const [payload] = decoded([valueAt(envelope, ["payload"])]);
  if (!payload || valueAt(envelope, ["payloadType"]) !== IN_TOTO) return undefined;
  const statement = jsonIn(payload.toString());
  if (valueAt(statement, ["predicateType"]) !== SIGNING_PREDICATE) return undefined;
  return {
    // DSSE's pre-authentication encoding.
    message: Buffer.concat([Buffer.from(`DSSEv1 ${IN_TOTO.length} ${IN_TOTO} ${payload.length} `), payload]),
    values: decoded(inEach(envelope, "signatures", ["sig"])),
    digests: stringsOf(inEach(statement, "subject", ["digest", "sha256"])).map((hex) => `sha256:${hex}`),
  };
}

export function mayHoldSignature({ mediaType }: Descriptor): boolean {
  return mediaType === SIMPLE_SIGNING || mediaType.startsWith(SIGSTORE_BUNDLE);
}

/** The signature in a layer, if it has one. Nothing in it is to be trusted until `isMadeBy` says so. */
export function readSignature(layer: Descriptor, content: Buffer): ImageSignature | undefined {
  if (!mayHoldSignature(layer)) return undefined;
  return layer.mediaType === SIMPLE_SIGNING ? simpleSignature(layer, content) : bundledSignature(content);
}

export function isMadeBy({ message, values }: ImageSignature, key: KeyObject): boolean {
  return values.some((value) => orUndefined(() => verify("sha256", message, key, value)));
}
