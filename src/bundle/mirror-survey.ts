import type { KnownImage, PinnedImage } from "../images/staging";
import type { Registry, Repository } from "../oci/registry";
import { Failure } from "../spec/failure";
import { inParallel } from "../spec/parallel";
import { parseReference } from "../spec/reference";

const LOOKS_AT_ONCE = 8;

export interface MirrorImage extends Pick<PinnedImage, "role" | "source" | "target" | "digest" | "sourceDigest"> {
  platforms: PinnedImage["platforms"];
}

export interface Holding {
  /** What the name leads to. */
  digest?: string;
  /** Whether that is some other image. */
  foreign: boolean;
  /** The part of the right image that is not there. */
  lacks?: string;
}

/** By target. */
export type Held = Map<string, Holding>;

export function mirrorImagesOf(plan: PinnedImage[]): MirrorImage[] {
  return plan.map(({ nodes: _nodes, addon: _addon, boot: _boot, ...image }) => image);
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
export async function surveyMirror(client: Registry, images: MirrorImage[], asNode: boolean): Promise<Held> {
  const held: Held = new Map();
  await inParallel(images, LOOKS_AT_ONCE, async (image) => {
    const repository = repositoryFor(client, image);
    const { tag, digest: pinned } = parseReference(image.target);
    const digest = await repository.digestOf((asNode ? (pinned ?? tag) : tag) ?? image.digest);
    const holding: Holding = { digest, foreign: digest !== undefined && !acceptedDigests(image).includes(digest) };
    // Some registries take an index whose children are missing.
    for (const { architecture, digest: own, config, layers } of digest && !holding.foreign ? image.platforms : []) {
      if (own !== digest && !(await repository.digestOf(own))) holding.lacks ??= `its build for linux/${architecture}`;
      for (const blob of holding.lacks ? [] : [config, ...layers])
        if (!(await repository.hasBlob(blob))) holding.lacks ??= `the blob ${blob}`;
    }
    held.set(image.target, holding);
  });
  return held;
}

export function isHeld({ target }: MirrorImage, held: Held): boolean {
  const { digest, foreign, lacks } = held.get(target) ?? {};
  return digest !== undefined && !foreign && !lacks;
}

/** Says what is wrong with an image at the mirror, and names the other image where a tag holds one of the plan. */
export function refuseHeld(image: MirrorImage, all: MirrorImage[], held: Held, fix?: string): Failure[] {
  if (isHeld(image, held)) return [];
  const { digest = "", foreign, lacks } = held.get(image.target) ?? {};
  const remedy =
    fix ?? `have ${image.source} copied there with its digest kept; \`airlock mirror request\` prints the list`;
  if (!foreign) return [new Failure(`the mirror lacks ${image.target}`, lacks && `${lacks} is missing`, remedy)];
  const other = all.find((each) =>
    [...acceptedDigests(each), ...each.platforms.map((platform) => platform.digest)].includes(digest),
  );
  const found = other === image ? "one of its platforms alone" : (other?.source ?? digest);
  return [
    new Failure(
      `the mirror's ${image.target} is not ${image.source}`,
      `it holds ${found}, and the lock says ${image.sourceDigest}`,
      remedy,
    ),
  ];
}
