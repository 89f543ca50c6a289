import { generateKeyPairSync, sign } from "node:crypto";
import { expect, test } from "vitest";
import { SIGNATURE_ANNOTATION } from "../../../src/oci/attachments";
import { isMadeBy, readSignature } from "../../../src/oci/cosign";
import { fc, placesIn, replaced } from "../../support/property";

const [ours, other] = [1, 2].map(() => generateKeyPairSync("ec", { namedCurve: "P-256" }));
const HEX = "a".repeat(64);
const DIGEST = `sha256:${HEX}`;
const signed = (text: string) => sign("sha256", Buffer.from(text), ours.privateKey).toString("base64");
const base64 = (value: unknown) => Buffer.from(JSON.stringify(value)).toString("base64");

const payload = { critical: { image: { "docker-manifest-digest": DIGEST } } };
const SIMPLE = {
  ...{ mediaType: "application/vnd.dev.cosign.simplesigning.v1+json", digest: "", size: 0 },
  annotations: { [SIGNATURE_ANNOTATION]: signed(JSON.stringify(payload)) },
};
const BUNDLE = { mediaType: "application/vnd.dev.sigstore.bundle.v0.3+json", digest: "", size: 0 };
const statement = { subject: [{ digest: { sha256: HEX } }], predicateType: "https://sigstore.dev/cosign/sign/v1" };

function bundleOf(content: unknown) {
  const [text, payloadType] = [JSON.stringify(content), "application/vnd.in-toto+json"];
  const sig = signed(`DSSEv1 28 ${payloadType} ${Buffer.byteLength(text)} ${text}`);
  return { dsseEnvelope: { payload: base64(content), payloadType, signatures: [{ sig }] } };
}

function vouchesFor(layer: typeof BUNDLE, content: unknown, key = ours.publicKey) {
  const signature = readSignature(layer, Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content)));
  return signature && isMadeBy(signature, key) ? signature.digests : [];
}

test.each([
  ["a simple signing payload", SIMPLE, payload],
  ["a Sigstore bundle", BUNDLE, bundleOf(statement)],
])("%s vouches for its digest under its own key alone, and not once any part is replaced", (_name, layer, content) => {
  expect(vouchesFor(layer, content)).toEqual([DIGEST]);
  expect(vouchesFor(layer, content, other.publicKey)).toEqual([]);
  fc.assert(
    fc.property(fc.constantFrom(...placesIn(content)), fc.jsonValue(), (place, value) => {
      expect(vouchesFor(layer, replaced(content, place, value))).toEqual([]);
    }),
  );
  fc.assert(fc.property(fc.uint8Array(), (bytes) => vouchesFor(layer, Buffer.from(bytes)).length === 0));
});

test("a statement of any shape is read without an error, and a signed attestation is no signature", () => {
  fc.assert(
    fc.property(fc.constantFrom(...placesIn(statement)), fc.jsonValue(), (place, value) => {
      expect(vouchesFor(BUNDLE, bundleOf(replaced(statement, place, value)))).not.toContain(DIGEST);
    }),
  );
  expect(vouchesFor(BUNDLE, bundleOf({ ...statement, predicateType: "https://spdx.dev/Document" }))).toEqual([]);
});

test("a signature does not carry over to another statement", () => {
  const forged = base64({ ...statement, subject: [{ digest: { sha256: "b".repeat(64) } }] });
  expect(vouchesFor(BUNDLE, replaced(bundleOf(statement), ["dsseEnvelope", "payload"], forged))).toEqual([]);
});
