import { sha256, valueAt } from "../base";
import { ATTACHMENT_KINDS } from "../spec/names";
import { type Descriptor, type Manifest, manifestOf, OCI_MANIFEST } from "./content";

// An attachment is a manifest about another one, its subject: a signature, an attestation, an SBOM or the like.

export const TAGGED_KINDS = ATTACHMENT_KINDS.filter((kind) => kind !== "referrer");
export const SIGNATURE_ANNOTATION = "dev.cosignproject.cosign/signature";

export interface Attachment {
  kind: (typeof ATTACHMENT_KINDS)[number];
  subject: string;
  digest: string;
  /** Each layer's `entryOf`, for a tag that signers add to. */
  entries?: string[];
}

/** Where a registry with no referrers API has the list of a subject's referrers. */
export const referrersTag = (subject: string): string => subject.replace(":", "-");

export function tagOf({ kind, subject }: Pick<Attachment, "kind" | "subject">): string | undefined {
  return kind === "referrer" ? undefined : `${referrersTag(subject)}.${kind}`;
}

/** Each signer adds a layer under these tags, so what they hold can grow and still be right. */
export const isAppendable = ({ kind }: Pick<Attachment, "kind">): boolean => kind === "sig" || kind === "att";

export const subjectOf = ({ document }: Manifest): unknown => valueAt(document, ["subject", "digest"]);

/** Two keys that sign the same payload give layers with the same digest, so that alone does not tell them apart. */
export function entryOf({ digest, annotations }: Descriptor): string {
  return sha256(`${digest} ${annotations?.[SIGNATURE_ANNOTATION] ?? ""}`);
}

/** The layers of `theirs` that `ours` lacks. */
export function layersBeyond(ours: Manifest, theirs: Manifest | undefined): Descriptor[] {
  const own = new Set(ours.document.layers?.map(entryOf));
  return (theirs?.document.layers ?? []).filter((layer) => !own.has(entryOf(layer)));
}

/** What one of cosign's tags holds for these layers. */
export function manifestOfLayers(layers: Descriptor[]): { manifest: Manifest; config: Buffer } {
  const rootfs = { type: "layers", diff_ids: layers.map(({ digest }) => digest) };
  const config = Buffer.from(JSON.stringify({ architecture: "", os: "", config: {}, rootfs }));
  const manifest = manifestOf({
    schemaVersion: 2,
    mediaType: OCI_MANIFEST,
    config: { mediaType: "application/vnd.oci.image.config.v1+json", digest: sha256(config), size: config.length },
    layers,
  });
  return { manifest, config };
}

/** As a list of referrers has it. Clients filter by the type and the annotations. */
export function asReferrer({ descriptor, document }: Manifest): Descriptor & { artifactType?: unknown } {
  const artifactType = valueAt(document, ["artifactType"]) || document.config?.mediaType;
  return { ...descriptor, artifactType, annotations: document.annotations };
}
