import { unlistReferrer } from "./attachments";
import type { Claimed } from "./claims";
import type { Registry, Repository } from "./client";
import { keepingTag } from "./push";

/** Each tag's digest, and every manifest that a tag leads to. */
async function tagsIn(repository: Repository): Promise<Map<string, string[]>> {
  const reach = new Map<string, string[]>();
  for (const tag of await repository.tags()) {
    const { descriptor, document } = await repository.manifest(tag);
    reach.set(tag, [descriptor.digest, ...(document.manifests ?? []).map(({ digest }) => digest)]);
  }
  return reach;
}

/**
 * Deletes an image that we pushed, and says whether it is gone. A registry deletes by digest, with every tag that
 * points there, so an image stays while a claim in `needed` or any other tag leads to it.
 */
export async function pruneImage(registry: Registry, image: Claimed, needed: Claimed[]): Promise<boolean> {
  const repository = registry.repository(image.path);
  const claimed = needed.filter(({ path }) => path === image.path).flatMap(({ digests }) => digests);
  const tags = await tagsIn(repository);
  // The tag is ours only while it holds what we put there.
  for (const tag of image.tag ? [image.tag] : image.digests.map(keepingTag))
    if (image.digests.includes(tags.get(tag)?.[0] ?? "")) tags.delete(tag);
  const kept = new Set([...claimed, ...[...tags.values()].flat()]);
  const held: string[] = [];
  for (const digest of new Set(image.digests)) if (await repository.digestOf(digest)) held.push(digest);
  if (held[0] && kept.has(held[0])) return false;
  for (const digest of held.filter((each) => !kept.has(each))) await repository.deleteManifest(digest);
  return true;
}

/** The same for an attachment. One that is left on a list of referrers would be kept by that list's tag. */
export async function pruneAttachment(registry: Registry, attachment: Claimed, needed: Claimed[]): Promise<boolean> {
  const { path, tag, subject = "", digests } = attachment;
  const [repository, [digest = ""]] = [registry.repository(path), digests];
  const near = needed.filter((each) => each.path === path);
  if (near.some((each) => each.digests.includes(digest))) return false;
  // A claim on other signatures under the same tag may be met by these.
  if (tag && near.some((each) => each.tag === tag) && (await repository.digestOf(tag)) === digest) return false;
  if (!tag) await unlistReferrer(repository, subject, digest);
  return pruneImage(registry, attachment, needed);
}
