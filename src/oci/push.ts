import { blobsOf, type Descriptor, type Manifest, manifestTree, type Source } from "./content";
import type { Repository } from "./registry";

/** Every manifest and blob of an image. */
export async function contentOf(source: Source, root: Manifest): Promise<Descriptor[]> {
  return (await manifestTree(source, root)).flatMap((manifest) => [...blobsOf(manifest), manifest.descriptor]);
}

/** Sends what the repository lacks. The tag moves last, so it never points at incomplete content. */
export async function pushImage(source: Source, digest: string, repository: Repository, tag?: string): Promise<void> {
  const root = await source.manifest(digest);
  for (const manifest of await manifestTree(source, root)) {
    for (const blob of blobsOf(manifest)) {
      if (!(await repository.hasBlob(blob.digest))) await repository.putBlob(blob, () => source.open(blob.digest));
    }
    await repository.putManifest(manifest === root && tag ? tag : manifest.descriptor.digest, manifest);
  }
}
