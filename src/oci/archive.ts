import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { Descriptor, Manifest, Source } from "./content";
import { blobName, LAYOUT_MARKER } from "./layout";

/** Streams an OCI layout as a tar. The same content always gives the same bytes. */
export function layoutArchive(source: Source, index: Manifest, blobs: Pick<Descriptor, "digest" | "size">[]): Readable {
  // Loaded here, since a preview sends no image.
  const archive = (require("tar-stream") as typeof import("tar-stream")).pack();
  const header = (name: string, size: number): { name: string; size: number; mtime: Date } => ({
    name,
    size,
    mtime: new Date(0),
  });
  const fill = async (): Promise<void> => {
    archive.entry(header(LAYOUT_MARKER.name, LAYOUT_MARKER.text.length), LAYOUT_MARKER.text);
    archive.entry(header("index.json", index.bytes.length), index.bytes);
    for (const [digest, size] of new Map(blobs.map((blob) => [blob.digest, blob.size]))) {
      const content = await source.open(digest);
      // The first error is the cause. Left alone, the archive would report only that its entry ended early.
      content.once("error", (error) => archive.destroy(error));
      await pipeline(content, archive.entry(header(blobName(digest), size)));
    }
    archive.finalize();
  };
  fill().catch((error: Error) => archive.destroy(error));
  return Readable.from(archive, { objectMode: false });
}
