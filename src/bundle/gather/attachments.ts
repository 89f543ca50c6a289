import { Failure, formatBytes, onFailure, sortedBy } from "../../base";
import type { LockedImage } from "../../images/lock";
import { totalSize } from "../../oci/archive";
import { type Attachment, entryOf, isAppendable, subjectOf } from "../../oci/attachments";
import { type Blob, blobsOf, type Manifest, manifestTree, resumeBlob, type Source } from "../../oci/content";
import { Refusal } from "../../oci/registry/client";
import { attachmentName } from "../attachments";
import type { Gathering } from "./download";
import type { Upstream } from "./upstreams";

/** For one image. Whoever may push to its repository can attach to it, without changing its digest. */
const MAX_MANIFESTS = 500;
const MAX_BYTES = 2 ** 30;

type Image = Pick<LockedImage, "source" | "sourceDigest" | "platforms">;

export interface Attached {
  attachments: Attachment[];
  /** Their configs and layers. The manifests are in the store already. */
  blobs: Blob[];
}

const subjectsOf = ({ sourceDigest, platforms }: Image): Set<string> =>
  new Set([sourceDigest, ...platforms.map(({ digest }) => digest)]);

/** Reads the manifests of one image's attachments into the store, within the limits. */
class Reader {
  readonly blobs: Blob[] = [];
  private manifests = 0;

  constructor(
    private readonly gathering: Gathering,
    private readonly source: Source,
    private readonly image: string,
  ) {}

  async manifest(digest: string): Promise<Manifest> {
    if (++this.manifests > MAX_MANIFESTS) throw this.tooMuch(`they have more than ${MAX_MANIFESTS} manifests`);
    return this.source.manifest(digest);
  }

  async keep(root: Manifest): Promise<void> {
    const { store } = this.gathering;
    for (const manifest of await manifestTree(this, root)) {
      for (const blob of blobsOf(manifest)) this.blobs.push(blob);
      if (totalSize(this.blobs) > MAX_BYTES) throw this.tooMuch(`they are larger than ${formatBytes(MAX_BYTES)}`);
      if (!(await store.has(manifest.descriptor.digest))) await store.add([manifest.bytes]);
    }
  }

  private tooMuch(cause: string): Failure {
    return new Failure(
      `cannot carry the signatures, attestations and SBOMs of ${this.image}`,
      cause,
      "name the image under signatures.except, and not under signatures.require",
    );
  }
}

async function discover(gathering: Gathering, reader: Reader, image: Image, upstream: Upstream): Promise<Attachment[]> {
  const attachments = new Map<string, Attachment>();
  // It grows as it is walked, since an SBOM may have a signature of its own.
  const subjects = subjectsOf(image);
  for (const subject of subjects) {
    for (const found of await upstream.attachedTo(subject)) {
      const name = attachmentName(image.source, found);
      const manifest = await reader.manifest(found.digest).catch((error: unknown) => {
        if (found.kind === "referrer" && error instanceof Refusal && error.status === 404) return undefined;
        throw error;
      });
      // A list under the referrers tag is kept by clients, and may be out of date or plain wrong.
      if (!manifest || (found.kind === "referrer" && subjectOf(manifest) !== subject)) {
        gathering.note(`Left out ${name}: it is listed as a referrer, but ${manifest ? "is none" : "is gone"}.`);
        continue;
      }
      await reader.keep(manifest);
      const entries = isAppendable(found) && { entries: (manifest.document.layers ?? []).map(entryOf) };
      attachments.set(name, { ...found, ...entries });
      subjects.add(found.digest);
    }
  }
  if (attachments.size === 0) gathering.note(`${image.source} has no signature, attestation or SBOM at its source.`);
  return sortedBy(attachments, ([name]) => name).map(([, attachment]) => attachment);
}

/** Follows the `known` entry of the lock if it has them, and otherwise asks upstream. */
export async function gatherAttachments(
  gathering: Gathering,
  image: Image,
  known: LockedImage | undefined,
  source: Source,
  upstream: () => Promise<Upstream>,
): Promise<Attached> {
  const reader = new Reader(gathering, source, image.source);
  const isSame = known && `${[...subjectsOf(known)].sort()}` === `${[...subjectsOf(image)].sort()}`;
  if (!isSame || !known.attachments)
    return { attachments: await discover(gathering, reader, image, await upstream()), blobs: reader.blobs };
  for (const attachment of known.attachments) {
    const unread = ({ summary }: Failure): never => {
      const fix = `if its publisher has replaced it, add --update ${image.source}`;
      throw new Failure(`cannot read ${attachmentName(image.source, attachment)}, which the lock has`, summary, fix);
    };
    await reader.keep(await reader.manifest(attachment.digest).catch(onFailure(unread)));
  }
  return { attachments: known.attachments, blobs: reader.blobs };
}

/** The limit is applied to the sizes that manifests state, so the downloads of `blobs` are held to those. */
export function heldToSizes(source: Source, blobs: Blob[]): Source {
  const sizes = new Map(blobs.map(({ digest, size }) => [digest, size]));
  async function* counted(digest: string, bytes: AsyncIterable<Buffer>, left: number): AsyncGenerator<Buffer> {
    for await (const chunk of bytes) {
      left -= chunk.length;
      if (left < 0) break;
      yield chunk;
    }
    if (left === 0) return;
    throw new Failure(
      `cannot carry the attached blob ${digest}`,
      `it does not have the ${sizes.get(digest)} bytes that its manifest states`,
      "tell the image's publisher, or name the image under signatures.except",
    );
  }
  return {
    ...source,
    async openFrom(digest, offset) {
      const [rest, size] = [await resumeBlob(source, digest, offset), sizes.get(digest)];
      return size === undefined ? rest : { ...rest, bytes: counted(digest, rest.bytes, size - rest.offset) };
    },
  };
}
