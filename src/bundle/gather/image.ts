import { Failure, parseReference } from "../../base";
import type { LockedImage } from "../../images/lock";
import type { PlannedImage } from "../../images/plan";
import { carriesAttachments, needsWholeIndexes } from "../../images/signatures";
import { type Blob, blobsOf, type Manifest, manifestTree, resumeBlob, type Source } from "../../oci/content";
import { type Choice, choosePlatform, cutDown } from "../../oci/platforms";
import type { Architecture, ClusterSpec } from "../../spec/schema/cluster";
import { type Publisher, readPublishers, requirePublishers } from "../publishers";
import type { Store } from "../store";
import { type Attached, gatherAttachments, heldToSizes } from "./attachments";
import type { Gathering } from "./download";
import type { Upstream } from "./upstreams";

export interface ResolvedImage {
  locked: LockedImage;
  /** Its configs and layers. The manifests are in the store already. */
  blobs: Blob[];
  source: Source;
}

/** Upstream is opened only for what the store lacks. */
function nearest(store: Store, upstream: () => Promise<Upstream>): Source {
  const holder = async (digest: string): Promise<Source> =>
    (await store.has(digest)) ? store : (await upstream()).source;
  return {
    manifest: async (digest) => (await holder(digest)).manifest(digest),
    open: async (digest) => (await holder(digest)).open(digest),
    openFrom: async (digest, offset) => resumeBlob((await upstream()).source, digest, offset),
  };
}

/** What the lock says, with a note if the tag has moved upstream. */
async function follow(
  gathering: Gathering,
  locked: LockedImage,
  source: Source,
  upstream: () => Promise<Upstream>,
): Promise<Manifest> {
  const { source: name, sourceDigest } = locked;
  let now: string | undefined = sourceDigest;
  try {
    if (!parseReference(name).digest) now = await (await upstream()).current();
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    gathering.note(`Not checked for moved tags: ${error.what} (${error.reason})`);
  }
  if (now === sourceDigest) return source.manifest(sourceDigest);
  const moved = now ? `has moved upstream to ${now}` : "is gone upstream";
  const original = await source.manifest(sourceDigest).catch((error: unknown) => {
    if (!(error instanceof Failure)) throw error;
    throw new Failure(
      `${name} ${moved}`,
      `the locked ${sourceDigest} is no longer there`,
      `if you trust the new one, add --update ${name}`,
    );
  });
  gathering.note(
    `${name} ${moved}. The lock keeps ${sourceDigest}${now ? `; to follow the tag, add --update ${name}` : ""}`,
  );
  return original;
}

/** For an image that travels with its signatures. */
interface SignatureOptions {
  publishers: Publisher[];
  /** Whether an index to which something is attached keeps every platform. */
  wholeIndexes: boolean;
}

/** Reads the keys at once, so that a wrong path is told before anything is downloaded. */
export function signatureOptions(spec: ClusterSpec): (source: string) => SignatureOptions | undefined {
  const policy = spec.signatures;
  const options = { publishers: readPublishers(policy), wholeIndexes: needsWholeIndexes(spec) };
  return (source) => (policy && carriesAttachments(policy, source) ? options : undefined);
}

/** Finds an image's digests, and stores its manifests. */
export async function resolveImage(
  gathering: Gathering,
  { source: name, role }: PlannedImage,
  architectures: Architecture[],
  upstream: () => Promise<Upstream>,
  signatures?: SignatureOptions,
): Promise<ResolvedImage> {
  const { store, lock, isUpdated } = gathering;
  const source = nearest(store, upstream);
  const known = isUpdated(name) ? undefined : lock?.images.find((image) => image.source === name);
  const original = known ? await follow(gathering, known, source, upstream) : await (await upstream()).resolve();

  const choices: Choice[] = [];
  const platforms: LockedImage["platforms"] = [];
  for (const architecture of architectures) {
    const offered = new Set<string>();
    const choice = await choosePlatform(source, original, architecture, offered);
    if (!choice) {
      throw new Failure(
        `${name} has no build for linux/${architecture}`,
        `it has ${[...offered].join(", ") || "none"}`,
        "choose another image, or correct the nodes' architecture",
      );
    }
    const { descriptor, document } = choice.manifest;
    const layers = (document.layers ?? []).map(({ digest }) => digest);
    choices.push(choice);
    platforms.push({ architecture, digest: descriptor.digest, config: document.config?.digest ?? "", layers });
  }

  const image = { source: name, role, sourceDigest: original.descriptor.digest, platforms };
  const { attachments, blobs = [] }: Partial<Attached> = signatures
    ? await gatherAttachments(gathering, image, known, source, upstream)
    : {};
  const signedBy = await requirePublishers(source, { ...image, attachments }, signatures?.publishers ?? []);

  // A digest that a reference or a signature names must resolve in any registry, so its index keeps every platform.
  const isSigned = signatures?.wholeIndexes && attachments?.some(({ subject }) => subject === image.sourceDigest);
  const root = parseReference(name).digest || isSigned ? original : cutDown(original, choices);
  const tree = await manifestTree(source, root);
  for (const { bytes, descriptor } of [...tree, original])
    if (!(await store.has(descriptor.digest))) await store.add([bytes]);
  const locked = {
    ...image,
    digest: root.descriptor.digest,
    ...(attachments && { attachments }),
    ...(signedBy.length > 0 && { signedBy }),
  };
  return { locked, blobs: [...tree.flatMap(blobsOf), ...blobs], source: heldToSizes(source, blobs) };
}
