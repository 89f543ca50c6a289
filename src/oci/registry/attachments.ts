import { catching, Failure, sha256 } from "../../base";
import {
  type Attachment,
  asReferrer,
  isAppendable,
  layersBeyond,
  manifestOfLayers,
  referrersTag,
  TAGGED_KINDS,
  tagOf,
} from "../attachments";
import { type Descriptor, type Manifest, manifestOf, OCI_INDEX } from "../content";
import { type Repository, Unreadable } from "./client";

async function manifestUnder(repository: Repository, tag: string): Promise<Manifest | undefined> {
  const digest = await repository.digestOf(tag);
  return digest === undefined ? undefined : repository.storedManifest(digest);
}

/** Some copying tools give an image the tag of its own digest. */
const isListFor = (subject: string, { descriptor }: Manifest): boolean =>
  descriptor.mediaType === OCI_INDEX && descriptor.digest !== subject;

/** As clients find them: through the referrers API, or under the referrers tag where the registry lacks that. */
export async function referrersOf(repository: Repository, subject: string): Promise<Descriptor[]> {
  const served = await repository.referrers(subject);
  if (served) return served;
  const list = await manifestUnder(repository, referrersTag(subject));
  return list && isListFor(subject, list) ? (list.document.manifests ?? []) : [];
}

export async function attachedIn(repository: Repository, subject: string): Promise<Attachment[]> {
  const found: Attachment[] = [];
  for (const kind of TAGGED_KINDS) {
    const digest = await repository.digestOf(tagOf({ kind, subject }) as string);
    if (digest) found.push({ kind, subject, digest });
  }
  for (const { digest } of await referrersOf(repository, subject)) found.push({ kind: "referrer", subject, digest });
  return found;
}

/** A registry refuses an index that names a manifest which it lacks, and others delete without updating the list. */
async function stillThere(repository: Repository, entries: Descriptor[]): Promise<Descriptor[]> {
  const there: Descriptor[] = [];
  for (const entry of entries) if (await repository.digestOf(entry.digest, [entry.digest])) there.push(entry);
  return there;
}

function putList(repository: Repository, subject: string, manifests: Descriptor[]): Promise<void> {
  const list = manifestOf({ schemaVersion: 2, mediaType: OCI_INDEX, manifests });
  return repository.putManifest(referrersTag(subject), list);
}

/** Sends the referrers of one subject, and adds them to its list where the registry does not. */
export async function putReferrers(repository: Repository, subject: string, referrers: Manifest[]): Promise<void> {
  for (const each of referrers) await repository.putManifest(each.descriptor.digest, each);
  if (await repository.referrers(subject)) return;
  const list = await manifestUnder(repository, referrersTag(subject));
  if (list && !isListFor(subject, list)) {
    throw new Failure(
      `cannot list the referrers of ${repository.describe()}@${subject}`,
      `the registry has no referrers API, and the tag ${referrersTag(subject)} holds an image instead of their list`,
      "give that image another tag",
    );
  }
  const ours = new Set(referrers.map(({ descriptor }) => descriptor.digest));
  const others = (list?.document.manifests ?? []).filter(({ digest }) => !ours.has(digest));
  await putList(repository, subject, [...(await stillThere(repository, others)), ...referrers.map(asReferrer)]);
}

/** Takes a referrer off the list under the referrers tag, if it is on one. */
export async function unlistReferrer(repository: Repository, subject: string, referrer: string): Promise<void> {
  const list = await manifestUnder(repository, referrersTag(subject));
  const entries = (list && isListFor(subject, list) && list.document.manifests) || [];
  const others = entries.filter(({ digest }) => digest !== referrer);
  if (!list || others.length === entries.length) return;
  const kept = await stillThere(repository, others);
  if (kept.length > 0) await putList(repository, subject, kept);
  await repository.deleteManifest(list.descriptor.digest);
}

/** Sets one of cosign's tags, and keeps the signatures that others have put there. Says whether it holds ours alone. */
export async function putTagged(repository: Repository, attachment: Attachment, ours: Manifest): Promise<boolean> {
  const tag = tagOf(attachment) as string;
  const theirs = isAppendable(attachment)
    ? await manifestUnder(repository, tag).catch(catching(Unreadable, () => undefined))
    : undefined;
  const kept: Descriptor[] = [];
  for (const layer of layersBeyond(ours, theirs)) if (await repository.hasBlob(layer.digest)) kept.push(layer);
  if (kept.length === 0) {
    await repository.putManifest(tag, ours);
    return true;
  }
  const { manifest, config } = manifestOfLayers([...(ours.document.layers ?? []), ...kept]);
  await repository.putBlob({ digest: sha256(config), size: config.length }, async () => config);
  await repository.putManifest(tag, manifest);
  return false;
}
