import { type Failure, formatReference, inParallel, parseReference, refusing } from "../base";
import type { PinnedImage } from "../images/lock";
import type { KnownImage } from "../images/preload";
import { type Attachment, isAppendable, tagOf } from "../oci/attachments";
import { AttachmentChecker } from "../oci/registry/attachment-check";
import type { Registry, Repository } from "../oci/registry/client";
import { type BlobChecker, describeDamage, type Integrity, type TagState, together } from "../oci/registry/damage";
import type { Push } from "../oci/registry/push";
import { removalAdvice } from "../oci/registry/repair";
import { attachmentName } from "./attachments";

const CHECKS_AT_ONCE = 8;

/** An image, or an attachment, which is claimed, pushed and checked like one. */
export type MirrorImage = Pick<PinnedImage, "role" | "source" | "target" | "digest" | "sourceDigest" | "platforms"> &
  Pick<Push, "keepsDigest" | "attachment">;

/** By target. */
export type MirrorContents = Map<string, TagState>;

function mirrorAttachmentsOf(plan: PinnedImage[]): MirrorImage[] {
  const placed = new Map<string, MirrorImage>();
  const place = (image: PinnedImage, attachment: Attachment, byDigest: boolean): void => {
    const { digest } = attachment;
    const reference = {
      ...parseReference(image.target),
      tag: tagOf(attachment),
      digest: byDigest ? digest : undefined,
    };
    const [source, target] = [attachmentName(image.source, attachment), formatReference(reference)];
    const earlier = placed.get(target);
    if (!earlier)
      placed.set(target, { role: "extra", source, target, digest, sourceDigest: digest, platforms: [], attachment });
    // Two names of one image may have been locked before and after it got another signature.
    else if (earlier.digest !== digest && isAppendable(attachment)) place(image, attachment, true);
  };
  for (const image of plan) for (const each of image.attachments ?? []) place(image, each, each.kind === "referrer");
  return [...placed.values()];
}

export function mirrorImagesOf(plan: PinnedImage[]): MirrorImage[] {
  const images = plan.map(({ nodes: _nodes, addon: _addon, boot: _boot, signedBy: _keys, attachments, ...image }) =>
    attachments?.some(({ subject }) => subject === image.sourceDigest) ? { ...image, keepsDigest: true } : image,
  );
  return [...images, ...mirrorAttachmentsOf(plan)];
}

/** What a tag may hold: the index, whole or cut down, or the manifest of the one platform that is needed. */
export function acceptedDigests({ source, digest, sourceDigest, platforms }: KnownImage): string[] {
  const own = platforms.length === 1 && !parseReference(source).digest ? platforms.map((each) => each.digest) : [];
  return [...new Set([sourceDigest, digest, ...own])];
}

export function repositoryFor(client: Registry, { target }: MirrorImage): Repository {
  return client.repository(parseReference(target).path);
}

/** With `asNode`, an image that is named by digest is looked for by that alone, as a runtime does. */
export async function surveyMirror(
  client: Registry,
  images: MirrorImage[],
  asNode: boolean,
  checker: BlobChecker,
): Promise<MirrorContents> {
  const held: MirrorContents = new Map();
  const attachments = new AttachmentChecker(checker);
  await inParallel(images, CHECKS_AT_ONCE, async (image) => {
    const repository = repositoryFor(client, image);
    if (image.attachment) return void held.set(image.target, await attachments.check(repository, image.attachment));
    const { tag, digest: pinned } = parseReference(image.target);
    const accepted = acceptedDigests(image);
    const digest = await repository.digestOf((asNode ? (pinned ?? tag) : tag) ?? image.digest, accepted);
    const foreign = digest !== undefined && !accepted.includes(digest);
    const parts: Integrity[] = [];
    if (digest && !foreign) {
      if (image.keepsDigest && digest !== image.sourceDigest)
        parts.push({ lacks: `the signed index ${image.sourceDigest}`, damage: [] });
      parts.push(await checker.manifest(repository, digest));
      // Some registries take an index whose children are missing.
      for (const { architecture, digest: own } of image.platforms.filter((each) => each.digest !== digest)) {
        const { manifest, lacks, damage } = await checker.manifest(repository, own);
        parts.push({ lacks: lacks && !manifest ? `its build for linux/${architecture}` : lacks, damage });
      }
    }
    held.set(image.target, { digest, foreign, ...together(parts) });
  });
  return held;
}

/** Whether the registry says that it has all of the right image. Some of that may be damaged. */
export function isListed({ target }: MirrorImage, held: MirrorContents): boolean {
  const { digest, foreign, lacks } = held.get(target) ?? {};
  return digest !== undefined && !foreign && !lacks;
}

export function isInMirror(image: MirrorImage, held: MirrorContents): boolean {
  return isListed(image, held) && held.get(image.target)?.damage.length === 0;
}

/** Says what is wrong with an image at the mirror. If its tag holds another planned image, that one is named. */
export function refuseUnlessInMirror(
  image: MirrorImage,
  all: MirrorImage[],
  held: MirrorContents,
  fix?: string,
): Failure[] {
  if (isInMirror(image, held)) return [];
  const { digest = "", foreign, lacks, damage = [] } = held.get(image.target) ?? {};
  if (damage.length > 0)
    return damage.flatMap((each) =>
      refusing(
        `the mirror's ${image.target} is damaged`,
        describeDamage(each),
        fix ?? `${removalAdvice(each.digest)}, then have ${image.source} copied there again`,
      ),
    );
  const remedy =
    fix ?? `have ${image.source} copied there with its digest kept; \`airlock mirror request\` prints the list`;
  if (!foreign) return refusing(`the mirror lacks ${image.target}`, lacks && `${lacks} is missing`, remedy);
  const other = all.find((each) =>
    [...acceptedDigests(each), ...each.platforms.map((platform) => platform.digest)].includes(digest),
  );
  const found = other === image ? "one of its platforms alone" : (other?.source ?? digest);
  const cause = `it holds ${found}, and the lock says ${image.sourceDigest}`;
  return refusing(`the mirror's ${image.target} is not ${image.source}`, cause, remedy);
}
