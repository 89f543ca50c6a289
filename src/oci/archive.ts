import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { Pack } from "tar-stream";
import type { Blob, Manifest, Source } from "./content";
import { blobName, LAYOUT_MARKER } from "./layout";

type Header = Parameters<Pack["entry"]>[0];
export type AddEntry = (header: Header, content?: Buffer | Readable) => Promise<void>;

/** Streams the tar that `fill` makes. It holds no times, so the same content always gives the same bytes. */
export function tarStream(fill: (add: AddEntry) => Promise<void>): Readable {
  // Loaded here, since a preview writes no tar.
  const archive = (require("tar-stream") as typeof import("tar-stream")).pack();
  const add: AddEntry = async (given, content = Buffer.alloc(0)) => {
    const header = { ...given, mtime: new Date(0) };
    if (Buffer.isBuffer(content)) return void archive.entry(header, content);
    // The first error is the cause. Left alone, the archive would report only that its entry ended early.
    content.once("error", (error) => archive.destroy(error));
    await pipeline(content, archive.entry(header));
  };
  fill(add).then(
    () => archive.finalize(),
    (error: Error) => archive.destroy(error),
  );
  return Readable.from(archive, { objectMode: false });
}

export function distinct(blobs: Blob[]): Blob[] {
  return [...new Map(blobs.map((blob) => [blob.digest, blob])).values()];
}

export const totalSize = (blobs: Blob[]): number => distinct(blobs).reduce((sum, { size }) => sum + size, 0);

/** A file that starts as a script is one. */
export const modeOf = (content: Buffer): number => (content.toString("latin1", 0, 2) === "#!" ? 0o755 : 0o644);

/** An OCI layout as a tar, with any small files `beside` its index. */
export function layoutArchive(
  source: Source,
  index: Manifest,
  blobs: Blob[],
  beside: Record<string, Buffer> = {},
): Readable {
  const small = { [LAYOUT_MARKER.name]: Buffer.from(LAYOUT_MARKER.text), "index.json": index.bytes, ...beside };
  return blobArchive(source, blobs, small);
}

/** Some small files, and then blobs under the names that a layout gives them. */
export function blobArchive(source: Source, blobs: Blob[], small: Record<string, Buffer>): Readable {
  return tarStream(async (add) => {
    for (const [name, content] of Object.entries(small)) await add({ name, mode: modeOf(content) }, content);
    for (const { digest, size } of distinct(blobs))
      await add({ name: blobName(digest), size }, await source.open(digest));
  });
}
