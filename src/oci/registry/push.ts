import { finished } from "node:stream/promises";
import { Failure, groupBy, inParallel, memo } from "../../base";
import type { Attachment } from "../attachments";
import { type Blob, blobsOf, type Manifest, manifestTree, type Source } from "../content";
import { transientBytesOf } from "../files";
import type { Meter } from "../meter";
import { putReferrers, putTagged } from "./attachments";
import { Refusal, type Repository } from "./client";

const CHECKS_AT_ONCE = 8;
const UPLOADS_AT_ONCE = 4;

export interface Push {
  repository: Repository;
  tag?: string;
  digest: string;
  /** The index that `digest` was cut from. The tag gets it where the registry takes an index with children missing. */
  sourceDigest?: string;
  /** Something is attached to `sourceDigest`, so the tag must get that. */
  keepsDigest?: boolean;
  /** Set if this is no image, but is attached to one. */
  attachment?: Attachment;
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
  /** Told of each image once the registry has all of it. Not of a tag that holds others' signatures too. */
  done?(push: Push): void;
}

type Tree = [Push, Manifest[]];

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
  const body = async (): Promise<AsyncIterable<Buffer>> => {
    const bytes = (await source.openUnchecked?.(blob, transientBytesOf)) ?? (await source.open(blob.digest));
    return meter?.count(bytes) ?? bytes;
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

/** Gives the root, which is left to send. */
async function sendChildren(repository: Repository, tree: Manifest[]): Promise<Manifest> {
  for (const child of tree.slice(0, -1)) await repository.putManifest(child.descriptor.digest, child);
  return tree.at(-1) as Manifest;
}

async function sendManifests(source: Source, push: Push, tree: Manifest[]): Promise<void> {
  const { repository, tag, digest, sourceDigest = digest } = push;
  const root = await sendChildren(repository, tree);
  if (!tag || sourceDigest === digest) return repository.putManifest(tag ?? keepingTag(digest), root);
  try {
    await repository.putManifest(tag, await source.manifest(sourceDigest));
  } catch (error) {
    if (!(error instanceof Refusal && [400, 404].includes(error.status))) throw error;
    if (!push.keepsDigest) return repository.putManifest(tag, root);
    throw new Failure(
      `${repository.describe()}:${tag} cannot hold the signed index ${sourceDigest}`,
      `the bundle has only some of its platforms, and ${error.reason}`,
      "run `airlock bundle create` with this mirror in the spec, which then carries every platform",
    );
  }
  await repository.putManifest(digest, root);
}

/** Those of one subject in one repository. They go in turn, since they read and write the same tags. */
async function sendAttachments(trees: Tree[], done: PushOptions["done"]): Promise<void> {
  const referrers = new Map<Push, Manifest>();
  for (const [push, tree] of trees) {
    const { repository, attachment } = push;
    const root = await sendChildren(repository, tree);
    if (attachment?.kind === "referrer") referrers.set(push, root);
    else if (attachment && (await putTagged(repository, attachment, root))) done?.(push);
  }
  const [first] = referrers.keys();
  if (first?.attachment) await putReferrers(first.repository, first.attachment.subject, [...referrers.values()]);
  for (const push of referrers.keys()) done?.(push);
}

/** Some registries refuse a referrer whose subject they lack, and that may be an attachment itself. */
async function inSubjectOrder(trees: Tree[], send: (group: Tree[]) => Promise<void>): Promise<void> {
  for (let left = trees; left.length > 0; ) {
    const unsent = new Set(left.map(([{ digest }]) => digest));
    const waiting = left.filter(([{ attachment }]) => unsent.has(attachment?.subject ?? ""));
    // cosign's tags can be made to form a circle.
    const later = waiting.length < left.length ? waiting : [];
    const now = left.filter((tree) => !later.includes(tree));
    const groups = groupBy(now, ([{ repository, attachment }]) => `${repository.path} ${attachment?.subject}`);
    await inParallel(groups.values(), CHECKS_AT_ONCE, send);
    left = later;
  }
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
  const trees = new Map<Push, Manifest[]>(pushes.map((push) => [push, []]));
  await inParallel(pushes, CHECKS_AT_ONCE, async (push) =>
    trees.set(push, await manifestTree(source, await source.manifest(push.digest))),
  );
  const needs = await findNeeds(trees);
  for (const { blob, holder } of needs) meter?.expect(holder ? 0 : blob.size);
  await inParallel(needs, UPLOADS_AT_ONCE, async (need) => refused || sendBlob(source, need, meter));
  await cleared;
  await examine?.(
    [...trees].flatMap(([{ repository }, tree]) => tree.flatMap(blobsOf).map((blob) => ({ repository, blob }))),
  );
  const images = [...trees].filter(([{ attachment }]) => !attachment);
  await inParallel(images, CHECKS_AT_ONCE, ([push, tree]) =>
    sendManifests(source, push, tree).then(() => done?.(push)),
  );
  await inSubjectOrder(
    [...trees].filter(([{ attachment }]) => attachment),
    (group) => sendAttachments(group, done),
  );
}
