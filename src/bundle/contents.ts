import { buffer } from "node:stream/consumers";
import { groupBy, sha256 } from "../base";
import type { Lock } from "../images/lock";
import { distinct } from "../oci/archive";
import { type Blob, contentOf, type Descriptor, type Manifest, manifestOf, OCI_MANIFEST } from "../oci/content";
import { IMAGE_NAME, REF_NAME } from "../oci/layout";
import { carriedBy } from "./attachments";
import { type Bundle, INVENTORY_FILE, LAUNCHER_FILE, LOCK_FILE, SIGNATURE_FILE } from "./bundle";
import { renderInventory } from "./inventory";
import type { SignedLock } from "./lock-file";
import { type BundleContents, bundleIndex, type Store } from "./store";

// The lock alone determines a bundle's contents.

const EMPTY = Buffer.from("{}");

function artifact(type: string, files: (Blob & { name: string })[]): Manifest {
  return manifestOf({
    schemaVersion: 2,
    mediaType: OCI_MANIFEST,
    artifactType: `application/vnd.airlock.${type}.v1`,
    config: { mediaType: "application/vnd.oci.empty.v1+json", digest: sha256(EMPTY), size: EMPTY.length },
    layers: files.map(({ name, digest, size }) => ({
      mediaType: "application/octet-stream",
      digest,
      size,
      annotations: { "org.opencontainers.image.title": name },
    })),
  });
}

/** Binaries and files as OCI artifacts with one layer per file, keyed by their name in the index. */
export function artifactsOf({ binaries, files }: Lock): Map<string, Manifest> {
  const programs = binaries.map(
    ({ name, version, architecture, files }) =>
      [`${name}-${version}-${architecture}`, artifact("programs", files)] as const,
  );
  const others = [...groupBy(files, ({ kind }) => kind)].map(
    ([kind, own]) => [`${kind}s`, artifact(kind, own)] as const,
  );
  return new Map([...programs, ...others]);
}

/** All that an index leads to, and the indexes that its images were cut from. */
export async function blobsIn(holder: Store | Bundle, index: Manifest, { images }: Lock): Promise<Blob[]> {
  const blobs: Blob[] = (await contentOf(holder, index)).slice(0, -1);
  const listed = new Set(blobs.map(({ digest }) => digest));
  for (const { digest, sourceDigest } of images) {
    if (listed.has(digest)) blobs.push((await holder.manifest(sourceDigest)).descriptor);
  }
  return distinct(blobs);
}

/** The blobs that a bundle must hold. For a delta, only those that it has. */
export async function carriedBlobs(bundle: Bundle, lock: Lock): Promise<Blob[]> {
  const blobs: Blob[] = [];
  for (const blob of await blobsIn(bundle, bundle.root, lock))
    if (!bundle.base || (await bundle.sizeOf(blob.digest)) !== undefined) blobs.push(blob);
  return blobs;
}

export async function contentsOf(store: Store, { lock, text, signature }: SignedLock): Promise<BundleContents> {
  const entries: Descriptor[] = [];
  for (const { source, digest } of carriedBy(lock))
    entries.push({
      ...(await store.manifest(digest)).descriptor,
      annotations: { [REF_NAME]: source, [IMAGE_NAME]: source },
    });
  await store.add([EMPTY]);
  for (const [name, { bytes, descriptor }] of artifactsOf(lock)) {
    await store.add([bytes]);
    entries.push({ ...descriptor, annotations: { [REF_NAME]: name } });
  }
  const index = bundleIndex(entries);
  const launcher = lock.files.find(({ kind }) => kind === "launcher");
  const beside = {
    [LOCK_FILE]: Buffer.from(text),
    ...(signature && { [SIGNATURE_FILE]: Buffer.from(signature) }),
    [INVENTORY_FILE]: Buffer.from(renderInventory(lock)),
    ...(launcher && { [LAUNCHER_FILE]: await buffer(await store.open(launcher.digest)) }),
  };
  return { index, blobs: await blobsIn(store, index, lock), beside };
}
