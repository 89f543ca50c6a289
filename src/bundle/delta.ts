import { Failure, sha256 } from "../base";
import { payloadOf } from "../images/lock";
import { blobsOf, manifestTree } from "../oci/content";
import type { Meter } from "../oci/meter";
import { carriedBy } from "./attachments";
import { BASE_ANNOTATION, Bundle, LOCK_FILE, MAX_SIDE_BYTES, openBundle } from "./bundle";
import { blobsIn } from "./contents";
import type { SignedLock } from "./lock-file";
import { bundleIndex, Store } from "./store";
import { verifyBundle } from "./verify";

/** Writes a bundle without the layers, binaries and files that the bundle of an earlier lock has. Gives its size. */
export async function createDelta(bundle: Bundle, since: SignedLock, out: string, meter: Meter): Promise<number> {
  const there = await Bundle.open(out).catch(() => undefined);
  if (there && !there.base && (await there.read(LOCK_FILE, MAX_SIDE_BYTES)))
    throw new Failure(
      `cannot write the delta to ${out}`,
      "a full bundle is already there",
      "name another path with --out",
    );
  const { lock } = await bundle.ownLock();
  const known = new Set(payloadOf(since.lock));
  // An image that is named by digest has more platforms than the lock lists, and it lists no attachment's blobs.
  const held = bundle.images;
  const unchanged = carriedBy(since.lock).filter(({ source, digest }) => held.get(source) === digest);
  for (const { digest } of unchanged) {
    for (const blob of (await manifestTree(bundle, await bundle.manifest(digest))).flatMap(blobsOf))
      known.add(blob.digest);
  }
  const index = bundleIndex(bundle.root.document.manifests ?? [], { [BASE_ANNOTATION]: sha256(since.text) });
  const blobs = (await blobsIn(bundle, bundle.root, lock)).filter(({ digest }) => !known.has(digest));
  return (await Store.open(out, meter, [bundle])).finish({ index, blobs, beside: await bundle.sideFiles() });
}

/** Merges a delta and its base into a full bundle at `out`. Everything is checked before `out` is replaced. */
export async function mergeDelta(
  basePath: string,
  deltaPath: string,
  out: string,
  meter: Meter,
  publicKeyFile?: string,
): Promise<SignedLock> {
  const delta = await Bundle.open(deltaPath);
  if (!delta.base)
    throw new Failure(
      `${deltaPath} is not a delta`,
      "it is a full bundle",
      "name the base first, and the delta second",
    );
  const base = await openBundle(basePath);
  await verifyBundle(delta, meter, publicKeyFile);
  const signed = await delta.ownLock();
  const blobs = await blobsIn(delta, delta.root, signed.lock);
  const { text } = await base.ownLock();
  // When a merge is repeated, the base already has the delta's lock.
  if (sha256(text) !== delta.base && text !== signed.text) {
    throw new Failure(
      `${basePath} is not the base of ${deltaPath}`,
      `the delta was made against the lock ${delta.base}, and this bundle has ${sha256(text)}`,
      "merge the deltas in the order that they were made, or bring a full bundle",
    );
  }
  const store = await Store.open(out, meter, [base, delta]);
  // Reading a missing or damaged blob throws the failure that explains it.
  for (const { digest } of blobs) if (!(await store.has(digest))) for await (const _ of await base.open(digest));
  await store.finish({
    index: bundleIndex(delta.root.document.manifests ?? []),
    blobs,
    beside: await delta.sideFiles(),
  });
  return signed;
}
