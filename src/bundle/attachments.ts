import { formatReference, parseReference } from "../base";
import type { Lock, LockedImage } from "../images/lock";
import { type Attachment, tagOf } from "../oci/attachments";

export type Named = Pick<LockedImage, "source" | "digest">;

export const KIND_NAMES: Record<Attachment["kind"], string> = {
  sig: "signatures",
  att: "attestations",
  sbom: "SBOM",
  referrer: "referrer",
};

/** An attachment lies in its image's repository. The digest tells apart two versions of what one tag held. */
export function attachmentName(image: string, attachment: Attachment): string {
  return formatReference({ ...parseReference(image), tag: tagOf(attachment), digest: attachment.digest });
}

/** The images and attachments that a lock's bundle holds, each once, by its name in the bundle's index. */
export function carriedBy({ carriesImages, images }: Lock): Named[] {
  const named = (carriesImages ? images : []).flatMap(({ source, digest, attachments = [] }) => [
    { source, digest },
    ...attachments.map((each) => ({ source: attachmentName(source, each), digest: each.digest })),
  ]);
  return [...new Map(named.map((each) => [each.source, each])).values()];
}
