import { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { inParallel, memo } from "../../base";
import { type Blob, blobsOf, type Manifest, manifestTree, type Source } from "../content";
import type { Meter } from "../meter";
import { Refusal, type Repository } from "./client";

const CHECKS_AT_ONCE = 8;
const UPLOADS_AT_ONCE = 4;

export interface Push {
  repository: Repository;
  tag?: string;
  digest: string;
  /** The index that `digest` was cut from. The tag gets it where the registry takes an index with children missing. */
  sourceDigest?: string;
}

export interface PlacedBlob {
  repository: Repository;
  blob: Blob;
}

export interface PushOptions {
  meter?: Meter;
  /** No manifest is sent until this has succeeded. Blobs go meanwhile. */
  cleared?: Promise<unknown>;
  /** Looks at the blobs as the registry has them now. No manifest is sent if it fails. */
  examine?(blobs: PlacedBlob[]): Promise<void>;
  /** Told of each image once the registry has all of it. */
  done?(push: Push): void;
}

interface Need {
  blob: Blob;
  lacking: Repository[];
  holder?: Repository;
}

async function findNeeds(trees: Map<Push, Manifest[]>): Promise<Need[]> {
  const needs = new Map<string, Need>();
  const looks = new Map<string, [Need, Repository]>();
  for (const [{ repository }, tree] of trees) {
    for (const blob of tree.flatMap(blobsOf)) {
      const need = memo(needs, blob.digest, (): Need => ({ blob, lacking: [] }));
      looks.set(`${repository.path} ${blob.digest}`, [need, repository]);
    }
  }
  await inParallel(looks.values(), CHECKS_AT_ONCE, async ([need, repository]) => {
    if (await repository.hasBlob(need.blob.digest)) need.holder = repository;
    else need.lacking.push(repository);
  });
  // The largest first, so that none is left to go alone at the end.
  return [...needs.values()].filter(({ lacking }) => lacking.length > 0).sort((a, b) => b.blob.size - a.blob.size);
}

/** Uploads it once at most, and links it into the other repositories. */
export async function sendBlob(source: Source, { blob, lacking, holder }: Need, meter?: Meter): Promise<void> {
  const body = async (): Promise<Readable> => {
    const bytes = (await source.openUnchecked?.(blob)) ?? (await source.open(blob.digest));
    return meter ? Readable.from(meter.count(bytes), { highWaterMark: 1 }) : bytes;
  };
  try {
    for (const [index, repository] of lacking.entries())
      await repository.putBlob(blob, body, holder ?? (index > 0 ? lacking[0] : undefined));
  } catch (error) {
    // A registry hashes what it gets, so ours is hashed only to tell whether the fault lies in the source.
    if (error instanceof Refusal) await finished((await source.open(blob.digest)).resume());
    throw error;
  }
}

/** For an image that is named by its digest alone, since a registry may delete what no tag leads to. */
export const keepingTag = (digest: string): string => `digest-${digest.replace(":", "-")}`;

async function sendManifests(source: Source, push: Push, tree: Manifest[]): Promise<void> {
  const { repository, tag, digest, sourceDigest = digest } = push;
  for (const child of tree.slice(0, -1)) await repository.putManifest(child.descriptor.digest, child);
  const root = tree.at(-1) as Manifest;
  if (!tag || sourceDigest === digest) return repository.putManifest(tag ?? keepingTag(digest), root);
  try {
    await repository.putManifest(tag, await source.manifest(sourceDigest));
  } catch (error) {
    if (!(error instanceof Refusal && [400, 404].includes(error.status))) throw error;
    return repository.putManifest(tag, root);
  }
  await repository.putManifest(digest, root);
}

/** Sends what the registry lacks, each blob once. A tag moves last, so it never points at incomplete content. */
export async function pushImages(
  source: Source,
  pushes: Push[],
  { meter, cleared, examine, done }: PushOptions = {},
): Promise<void> {
  let refused = false;
  cleared?.catch(() => {
    refused = true;
  });
  const trees = new Map<Push, Manifest[]>();
  for (const push of pushes) trees.set(push, await manifestTree(source, await source.manifest(push.digest)));
  const needs = await findNeeds(trees);
  for (const { blob, holder } of needs) meter?.expect(holder ? 0 : blob.size);
  await inParallel(needs, UPLOADS_AT_ONCE, async (need) => refused || sendBlob(source, need, meter));
  await cleared;
  await examine?.(
    [...trees].flatMap(([{ repository }, tree]) => tree.flatMap(blobsOf).map((blob) => ({ repository, blob }))),
  );
  await inParallel(trees, CHECKS_AT_ONCE, ([push, tree]) => sendManifests(source, push, tree).then(() => done?.(push)));
}
