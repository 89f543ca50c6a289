import type { LockedImage } from "../images/lock";
import {
  blobsOf,
  type Descriptor,
  type Manifest,
  manifestOf,
  manifestTree,
  readSmall,
  type Source,
} from "../oci/content";
import type { Repository } from "../oci/registry";
import { Failure } from "../spec/failure";
import { parseReference } from "../spec/reference";
import type { Architecture } from "../spec/schema";
import type { Store } from "./store";

type Platform = { os?: string; architecture?: string };

async function platformsOf(source: Source, { document }: Manifest): Promise<Platform[]> {
  if (!document.config) return (document.manifests ?? []).map(({ platform }) => platform ?? {});
  return [JSON.parse((await readSmall(await source.open(document.config.digest), "an image's config")).toString())];
}

/** Distribution refuses an index whose children are missing, so the index itself loses the other platforms. */
function cutDown(root: Manifest, architectures: string[]): Manifest {
  const original = JSON.parse(root.bytes.toString()) as { manifests?: Descriptor[] };
  const kept = original.manifests?.filter(
    ({ platform }) => platform?.os === "linux" && architectures.includes(platform.architecture),
  );
  return kept?.length === original.manifests?.length ? root : manifestOf({ ...original, manifests: kept });
}

/** Copies one image into the bundle. With a `locked` entry, upstream is asked only for what the bundle lacks. */
export async function gatherImage(
  store: Store,
  upstream: Repository,
  source: string,
  architectures: Architecture[],
  locked?: LockedImage,
): Promise<{ entry: Descriptor; locked: LockedImage }> {
  const nearest: Source = {
    manifest: async (digest) => ((await store.has(digest)) ? store.layout : upstream).manifest(digest),
    open: async (digest) => ((await store.has(digest)) ? store.layout : upstream).open(digest),
  };
  const { tag = "", digest: pinned } = parseReference(source);
  const reusable = locked && String(locked.architectures) === String(architectures) && (await store.has(locked.digest));
  const original = reusable
    ? await store.layout.manifest(locked.digest)
    : await upstream.manifest(pinned ?? locked?.sourceDigest ?? tag);

  const platforms = (await platformsOf(nearest, original)).map(({ os, architecture }) => `${os}/${architecture}`);
  const lacking = architectures.find((architecture) => !platforms.includes(`linux/${architecture}`));
  if (lacking) {
    throw new Failure(
      `${source} has no build for linux/${lacking}`,
      `it has ${platforms.join(", ")}`,
      "choose another image, or correct the nodes' architecture",
    );
  }

  // A reference that names a digest must go on resolving, so its index stays whole.
  const root = pinned ? original : cutDown(original, architectures);
  for (const manifest of await manifestTree(nearest, root)) {
    for (const { digest } of blobsOf(manifest)) {
      if (!(await store.has(digest))) await store.add(await upstream.open(digest));
    }
    await store.add([manifest.bytes]);
  }
  const annotations = { "org.opencontainers.image.ref.name": source, "io.containerd.image.name": source };
  const sourceDigest = locked?.sourceDigest ?? original.descriptor.digest;
  return {
    entry: { ...root.descriptor, annotations },
    locked: { source, sourceDigest, digest: root.descriptor.digest, architectures },
  };
}
