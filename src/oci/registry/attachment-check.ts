import { catching, memo } from "../../base";
import { type Attachment, entryOf, isAppendable, tagOf } from "../attachments";
import type { Descriptor } from "../content";
import { referrersOf } from "./attachments";
import { type Repository, Unreadable } from "./client";
import { type BlobChecker, type Integrity, type TagState, together } from "./damage";

const lacking = (lacks: string): Integrity => ({ lacks, damage: [] });

/** Looks for attachments as cosign would, and writes nothing. It serves one survey, since it keeps the lists that it reads. */
export class AttachmentChecker {
  private readonly lists = new Map<string, Promise<Descriptor[]>>();

  constructor(private readonly checker: BlobChecker) {}

  async check(repository: Repository, attachment: Attachment): Promise<TagState> {
    const digest = await repository.digestOf(tagOf(attachment) ?? attachment.digest, [attachment.digest]);
    if (digest === undefined) return { foreign: false, damage: [] };
    if (digest !== attachment.digest) {
      if (!isAppendable(attachment)) return { digest, foreign: true, damage: [] };
      return { digest, foreign: false, ...(await this.among(repository, digest, attachment)) };
    }
    const parts = [await this.checker.tree(repository, digest)];
    if (attachment.kind === "referrer") {
      const { subject } = attachment;
      const list = await memo(this.lists, `${repository.path} ${subject}`, () => referrersOf(repository, subject));
      if (!list.some((each) => each.digest === digest))
        parts.push(lacking(`its entry among the referrers of ${subject}`));
    }
    return { digest, foreign: false, ...together(parts) };
  }

  /** For a tag to which someone has added. Their layers are not ours to judge or to repair. */
  private async among(repository: Repository, digest: string, { kind, entries = [] }: Attachment): Promise<Integrity> {
    const manifest = await repository.storedManifest(digest).catch(catching(Unreadable, () => undefined));
    const layers = new Map(manifest?.document.layers?.map((layer) => [entryOf(layer), layer]));
    const parts: Integrity[] = [];
    for (const entry of entries) {
      const layer = layers.get(entry);
      if (!layer) return lacking(`a locked ${kind === "sig" ? "signature" : "attestation"}`);
      parts.push(await this.checker.blob(repository, layer));
    }
    return together(parts);
  }
}
