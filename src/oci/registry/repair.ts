import { Readable } from "node:stream";
import { Failure, failIfAny, hexOf, inParallel } from "../../base";
import { type Blob, measure, type Source } from "../content";
import type { Meter } from "../meter";
import { Refusal, type Registry } from "./client";
import { BlobChecker, type Damage, describeDamage } from "./damage";
import { type PlacedBlob, sendBlob } from "./push";

const CHECKS_AT_ONCE = 8;

export interface BlobRepair {
  /** Where the sound copy is. */
  source: Source;
  writer: Registry;
  /** Where nodes pull, and so where a repair is read back. */
  reader: Registry;
  /** Replaces a file in the registry's storage, where that is within reach. */
  overwrite?(digest: string, bytes: Readable): Promise<void>;
  meter?: Meter;
  /** Told of each repair once it has been read back. */
  mended?(text: string): void;
}

/** Where Distribution keeps a blob or a manifest for all repositories, below the root of its storage. */
export function storedAt(digest: string): string {
  const hex = hexOf(digest);
  return `docker/registry/v2/blobs/sha256/${hex.slice(0, 2)}/${hex}/data`;
}

export function removalAdvice(digest: string): string {
  return `have the registry's administrators delete it from its storage and restart the registry (in Distribution, the file ${storedAt(digest)})`;
}

async function intactCopy({ kind, digest }: Damage, source: Source, meter?: Meter): Promise<Readable> {
  const bytes = kind === "blob" ? await source.open(digest) : Readable.from([(await source.manifest(digest)).bytes]);
  return meter ? Readable.from(meter.count(bytes), { highWaterMark: 1 }) : bytes;
}

/** Nothing is deleted first: Distribution would only unlink its file, and the content may be another team's too. */
async function sendAgain({ path, kind }: Damage, blob: Blob, { source, writer, meter }: BlobRepair): Promise<void> {
  const repository = writer.repository(path);
  if (kind === "blob") await sendBlob(source, { blob, lacking: [repository] }, meter);
  else await repository.putManifest(blob.digest, await source.manifest(blob.digest));
}

async function isIntact({ path, kind }: Damage, blob: Blob, reader: Registry): Promise<boolean> {
  const repository = reader.repository(path);
  if (kind === "manifest") return Boolean((await new BlobChecker().manifest(repository, blob.digest)).manifest);
  const { lacks, damage } = await new BlobChecker(true).blob(repository, blob);
  return !lacks && damage.length === 0;
}

/** Replaces damaged content, and reads it back. It repairs all that it can before it fails for the rest. */
export async function repairBlobs(damage: Damage[], blobRepair: BlobRepair): Promise<void> {
  const { source, reader, overwrite, meter } = blobRepair;
  const replaced = new Map<string, Blob>();
  const failures = new Map<string, Failure>();
  for (const each of new Map(damage.map((one) => [`${one.path} ${one.digest}`, one])).values()) {
    const { digest } = each;
    const earlier = replaced.get(digest);
    // Most registries keep one copy for all repositories.
    if (failures.has(digest) || (earlier && (await isIntact(each, earlier, reader)))) continue;
    // Read whole first, so that a damaged bundle is named before anything is replaced.
    const blob = earlier ?? { digest, size: (await measure(await intactCopy(each, source))).size };
    replaced.set(digest, blob);
    meter?.expect(blob.size);
    let outcome = overwrite ? "replacing its file did not help" : "a new upload did not replace it";
    try {
      await (overwrite ? overwrite(digest, await intactCopy(each, source, meter)) : sendAgain(each, blob, blobRepair));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      outcome = `a new upload was refused: ${error.reason}`;
    }
    const place = reader.repository(each.path).describe();
    if (await isIntact(each, blob, reader)) blobRepair.mended?.(`repaired the ${each.kind} ${digest} of ${place}`);
    else {
      const fix = overwrite
        ? "check the mirror's disk, the registry's log, and any proxy on the way"
        : `${removalAdvice(digest)}, then run this again`;
      failures.set(digest, new Failure(`cannot repair ${place}`, `${describeDamage(each)}, and ${outcome}`, fix));
    }
  }
  failIfAny([...failures.values()]);
}

/** For blobs that were just pushed: a registry takes an upload, and keeps the damaged file that it had. */
export async function repairDamaged(blobs: PlacedBlob[], checker: BlobChecker, blobRepair: BlobRepair): Promise<void> {
  const damage: Damage[] = [];
  await inParallel(blobs, CHECKS_AT_ONCE, async ({ repository, blob }) =>
    damage.push(...(await checker.blob(repository, blob)).damage),
  );
  await repairBlobs(damage, blobRepair);
}
