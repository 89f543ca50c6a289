import { catching, Failure, inParallel, jsonIn, pick, requireFormat, sha256, sortedBy } from "../../base";
import { manifestOf, OCI_MANIFEST, readSmall } from "../content";
import { Refusal, type Repository } from "./client";

const CLAIM_FORMAT = 1;
const READS_AT_ONCE = 8;

export interface Claimed {
  /** The repository's path and the tag, with no host: stacks may know one registry by several names. */
  path: string;
  tag?: string;
  /** The digest that is wanted, and then others that would do. */
  digests: string[];
  /** What it is attached to, if it is a signature or the like. */
  subject?: string;
}

/** What one owner needs a mirror to keep. It is kept in the mirror, which is all that stacks share. */
export interface Claim {
  owner: string;
  needs: Claimed[];
  /** What this owner put there and has not pruned, needed or not. */
  pushed: Claimed[];
}

export const claimTag = (owner: string): string => `claim-${sha256(owner).slice(7, 39)}`;

/** Credentials with no access to the repository see no claims. */
export async function readClaims(repository: Repository): Promise<Claim[]> {
  const tags = await repository.tags().catch(catching(Refusal, () => []));
  const claims: Claim[] = [];
  await inParallel(
    tags.filter((tag) => tag.startsWith("claim-")),
    READS_AT_ONCE,
    async (tag) => {
      const what = `the claim ${repository.describe()}:${tag}`;
      const [layer] = (await repository.manifest(tag)).document.layers ?? [];
      const text = layer && (await readSmall(await repository.open(layer.digest), what)).toString();
      const stored = jsonIn(text) as (Claim & { format: unknown }) | undefined;
      if (!stored) throw new Failure(`cannot read ${what}`, "it is not one that Airlock wrote", "delete that tag");
      requireFormat(what, stored.format, CLAIM_FORMAT);
      claims.push(pick(stored, "owner", "needs", "pushed"));
    },
  );
  return sortedBy(claims, ({ owner }) => owner);
}

export async function writeClaim(repository: Repository, claim: Claim): Promise<void> {
  const send = async (mediaType: string, text: string): Promise<object> => {
    const blob = { digest: sha256(text), size: Buffer.byteLength(text) };
    if (!(await repository.hasBlob(blob.digest))) await repository.putBlob(blob, async () => Buffer.from(text));
    return { mediaType, ...blob };
  };
  const config = await send("application/vnd.airlock.claim.config.v1+json", "{}");
  const layer = await send("application/vnd.airlock.claim.v1+json", JSON.stringify({ format: CLAIM_FORMAT, ...claim }));
  const manifest = manifestOf({ schemaVersion: 2, mediaType: OCI_MANIFEST, config, layers: [layer] });
  await repository.putManifest(claimTag(claim.owner), manifest);
}
