import { Failure, failIfAny, fingerprint, type Progress, parseReference } from "../../base";
import { acceptedDigests, type MirrorImage } from "../../bundle/mirror-survey";
import { isAppendable } from "../../oci/attachments";
import { type Claim, type Claimed, claimTag, readClaims, writeClaim } from "../../oci/registry/claims";
import { Refusal, type Registry, type Repository } from "../../oci/registry/client";
import { pruneAttachment, pruneImage } from "../../oci/registry/prune";

function claimedOf(image: MirrorImage): Claimed {
  const { path, tag } = parseReference(image.target);
  const digests = [image.digest, image.sourceDigest, ...image.platforms.map(({ digest }) => digest)];
  return { path, tag, digests: [...new Set(digests)], ...(image.attachment && { subject: image.attachment.subject }) };
}

const samePlace = (a: Claimed, b: Claimed): boolean =>
  a.path === b.path && a.tag === b.tag && (a.tag !== undefined || a.digests[0] === b.digests[0]);
const isSame = (a: Claimed, b: Claimed): boolean => samePlace(a, b) && a.digests[0] === b.digests[0];

/** Images, then what is attached to them, then what is attached to that. */
function subjectsFirst(all: Claimed[]): Claimed[] {
  const depthOf = (start: Claimed): number => {
    const chain = new Set([start]);
    for (const { path, subject } of chain) {
      const above = all.find((each) => each.path === path && each.digests[0] === subject);
      if (above?.subject) chain.add(above);
    }
    return start.subject ? chain.size : 0;
  };
  const depths = new Map(all.map((each) => [each, depthOf(each)]));
  return all.toSorted((a, b) => (depths.get(a) ?? 0) - (depths.get(b) ?? 0));
}

export function hasPushed(claim: Claim, image: MirrorImage): boolean {
  return claim.pushed.some((each) => samePlace(each, claimedOf(image)));
}

/** `images` are those whose tags would have to move. */
export function refuseTagConflict(images: MirrorImage[], others: Claim[]): Failure[] {
  const exclusive = images.filter(({ attachment }) => !attachment || !isAppendable(attachment));
  return exclusive.flatMap((image) =>
    others.flatMap(({ owner, needs }) => {
      const theirs = needs.find((each) => samePlace(each, claimedOf(image)))?.digests;
      if (!theirs || theirs[0] === image.digest) return [];
      const platformsOnly = acceptedDigests(image).some((digest) => theirs.includes(digest));
      return new Failure(
        `two stacks want different images under ${image.target}`,
        `${owner} needs ${theirs[0]} there, and this stack ${image.digest}`,
        platformsOnly
          ? "give both the same carry.architectures, and one of them another target while they change"
          : `give both the same lock entry, or one of them another target; if that stack is gone, delete its claim, the tag ${claimTag(owner)}`,
      );
    }),
  );
}

/** One owner's claim at a mirror. */
export class ClaimWriter {
  private warned = false;

  constructor(
    private readonly client: Registry,
    private readonly repository: Repository,
    private readonly owner: string,
    private readonly progress: Progress,
  ) {}

  /** Written before any tag moves and read again afterwards, so that of two runs at once neither goes on. */
  async claim(images: MirrorImage[], pushing: MirrorImage[]): Promise<void> {
    const { own } = await this.read();
    if (!(await this.write(own, { needs: images.map(claimedOf) }))) return;
    const conflicts = refuseTagConflict(pushing, (await this.read()).others);
    if (conflicts.length > 0) await writeClaim(this.repository, own);
    failIfAny(conflicts);
  }

  /** Only what has really arrived may later be moved or pruned as ours. */
  async record(images: MirrorImage[]): Promise<void> {
    if (images.length === 0) return;
    const { own } = await this.read();
    const added = images.map(claimedOf).filter((each) => !own.pushed.some((earlier) => isSame(earlier, each)));
    await this.write(own, { pushed: [...own.pushed, ...added] });
  }

  /** Deletes what this owner pushed and nobody needs. */
  async prune(): Promise<void> {
    const { own, others } = await this.read();
    const needed = [own, ...others].flatMap(({ needs }) => needs);
    const pushed: Claimed[] = [];
    for (const image of subjectsFirst(own.pushed)) {
      const name = `${image.path}${image.tag ? `:${image.tag}` : ""} (${image.digests[0]})`;
      const wanted = own.needs.some((each) => isSame(each, image));
      const gone = !wanted && (await this.delete(image, own, needed));
      if (!gone) pushed.push(image);
      if (!wanted)
        this.progress.info(gone ? `pruned ${name}` : `kept ${name}, which another stack or another tag needs`);
    }
    await this.write(own, { pushed });
  }

  /** An image that stays for someone else keeps its signatures, which their policy may check. */
  private async delete(claimed: Claimed, own: Claim, needed: Claimed[]): Promise<boolean> {
    const { path, subject } = claimed;
    if (!subject) return pruneImage(this.client, claimed, needed);
    const isOwn = own.needs.some((each) => each.path === path && each.digests.includes(subject));
    if (!isOwn && (await this.client.repository(path).digestOf(subject, [subject]))) return false;
    return pruneAttachment(this.client, claimed, needed);
  }

  private async read(): Promise<{ own: Claim; others: Claim[] }> {
    const { owner } = this;
    const claims = await readClaims(this.repository);
    const own = claims.find((claim) => claim.owner === owner) ?? { owner, needs: [], pushed: [] };
    return { own, others: claims.filter((claim) => claim !== own) };
  }

  private async write(own: Claim, changes: Partial<Claim>): Promise<boolean> {
    const claim = { ...own, ...changes };
    try {
      if (fingerprint(claim) !== fingerprint(own)) await writeClaim(this.repository, claim);
      return true;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      const what = "Other stacks cannot see which tags this one needs, and it can prune nothing";
      if (!this.warned)
        this.progress.warn(
          new Failure(what, error.summary, "set mirror.claims to a repository that the push credentials can write to")
            .message,
        );
      this.warned = true;
      return false;
    }
  }
}
