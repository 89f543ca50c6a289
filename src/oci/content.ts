import { createHash } from "node:crypto";
import type { Readable } from "node:stream";
import { Failure, orUndefined, sha256 } from "../base";
import { type Descriptor, type Document, parseDocument } from "./document";
import type { Reader } from "./files";
import type { Rest } from "./registry/response";

export const OCI_INDEX = "application/vnd.oci.image.index.v1+json";
export const OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json";
export const MANIFEST_TYPES = [
  OCI_INDEX,
  OCI_MANIFEST,
  "application/vnd.docker.distribution.manifest.list.v2+json",
  "application/vnd.docker.distribution.manifest.v2+json",
];
/** The limit that registries themselves apply. */
export const MAX_MANIFEST_BYTES = 4 * 2 ** 20;
export const MAX_INDEX_DEPTH = 8;

export type { Descriptor };

/** A manifest or an index. It travels as its own bytes, so that its digest survives. */
export interface Manifest {
  bytes: Buffer;
  descriptor: Descriptor;
  document: Document;
}

/** Somewhere that content can be read from by digest. */
export interface Source {
  manifest(digest: string): Promise<Manifest>;
  open(digest: string): Promise<Readable>;
  /** For a receiver that checks the digest itself. Nothing, if the size is already wrong. */
  openUnchecked?(blob: Blob, read?: Reader): Promise<AsyncIterable<Buffer> | undefined>;
  /** Resumes a broken transfer. Its bytes are not verified. */
  openFrom?(digest: string, offset: number): Promise<Rest>;
}

export type Blob = Pick<Descriptor, "digest" | "size">;

/** A blob from `offset` on, or from its start if the source cannot resume. */
export async function resumeBlob(source: Source, digest: string, offset: number): Promise<Rest> {
  return source.openFrom?.(digest, offset) ?? { bytes: await source.open(digest), offset: 0 };
}

export function wrongContent(sender: string, digest: string): Failure {
  const fix = "try again, and check any proxy on the way";
  return new Failure(`${sender} sent wrong content`, `the bytes do not match ${digest}`, fix);
}

export function parseManifest(bytes: Buffer, what: string): Manifest {
  const document = orUndefined(() => parseDocument(bytes.toString("utf8")));
  if (!document)
    throw new Failure(`cannot read ${what}`, "it is not an OCI or Docker v2 manifest with SHA-256 digests");
  const mediaType = document.mediaType ?? (document.manifests ? OCI_INDEX : OCI_MANIFEST);
  return { bytes, document, descriptor: { mediaType, digest: sha256(bytes), size: bytes.length } };
}

export function manifestOf(document: object): Manifest {
  return parseManifest(Buffer.from(JSON.stringify(document)), "a new manifest");
}

export function blobsOf({ document }: Manifest): Descriptor[] {
  return [...(document.config ? [document.config] : []), ...(document.layers ?? [])];
}

/** A manifest and all below it, children first: the order in which a registry accepts them. */
export async function manifestTree(
  source: Pick<Source, "manifest">,
  root: Manifest,
  depth: number = 0,
): Promise<Manifest[]> {
  if (depth > MAX_INDEX_DEPTH)
    throw new Failure(`indexes are nested more than ${MAX_INDEX_DEPTH} deep in ${root.descriptor.digest}`);
  const tree: Manifest[] = [];
  for (const child of root.document.manifests ?? []) {
    tree.push(...(await manifestTree(source, await source.manifest(child.digest), depth + 1)));
  }
  return [...tree, root];
}

/** Every manifest and blob of an image. */
export async function contentOf(source: Source, root: Manifest): Promise<Descriptor[]> {
  return (await manifestTree(source, root)).flatMap((manifest) => [...blobsOf(manifest), manifest.descriptor]);
}

/** Passes bytes on, and fails at their end if they are not what the digest names. */
export async function* verified(
  bytes: AsyncIterable<Buffer>,
  digest: string,
  failure: () => Failure,
): AsyncGenerator<Buffer> {
  const hash = createHash("sha256");
  // The last piece is held back, so that a receiver never gets a complete copy of wrong content.
  let held: Buffer | undefined;
  for await (const chunk of bytes) {
    hash.update(chunk);
    if (held) yield held;
    held = chunk;
  }
  if (`sha256:${hash.digest("hex")}` !== digest) throw failure();
  if (held) yield held;
}

export async function readSmall(
  bytes: AsyncIterable<Buffer>,
  what: string,
  limit: number = MAX_MANIFEST_BYTES,
): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of bytes) {
    size += chunk.length;
    if (size > limit) throw new Failure(`cannot read ${what}`, `it is larger than the limit of ${limit / 2 ** 20} MiB`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export async function measure(bytes: AsyncIterable<Buffer>): Promise<Blob> {
  const hash = createHash("sha256");
  let size = 0;
  for await (const chunk of bytes) {
    hash.update(chunk);
    size += chunk.length;
  }
  return { digest: `sha256:${hash.digest("hex")}`, size };
}
