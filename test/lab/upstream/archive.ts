import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { posix } from "node:path";
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { pack } from "tar-stream";

export type Entry =
  | { copy: string; mode?: number; pax?: Record<string, string> }
  | { program: Buffer }
  | { text: string | Buffer }
  | { link: string }
  | { folderMode: number };

/** Entries by their path in the archive. */
export type Files = Record<string, Entry>;

export const digestOf = (bytes: Buffer) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;

function withParents(files: Files): Files {
  const all = { ...files };
  for (const path of Object.keys(files)) {
    for (let parent = posix.dirname(path); parent !== "."; parent = posix.dirname(parent)) {
      all[parent] ??= { folderMode: 0o755 };
    }
  }
  return all;
}

/** In CRI-O's archive the programs come after other files of the same name. */
const orderOf = (path: string) => path.replace(/^cri-o\/bin/, "cri-o/~");

/** A .tar.gz whose bytes depend on the files' contents alone, and the digest of the tar within. */
export async function archive(files: Files): Promise<{ bytes: Buffer; tarDigest: string }> {
  const tar = pack();
  const packed = buffer(tar);
  for (const [name, entry] of Object.entries(withParents(files)).sort(([a], [b]) =>
    orderOf(a) < orderOf(b) ? -1 : 1,
  )) {
    const header = { name, mtime: new Date(0) };
    if ("link" in entry) tar.entry({ ...header, type: "symlink", mode: 0o777, linkname: entry.link });
    else if ("folderMode" in entry)
      tar.entry({ ...header, name: `${name}/`, type: "directory", mode: entry.folderMode });
    else if ("text" in entry) tar.entry({ ...header, mode: 0o644 }, entry.text);
    else if ("program" in entry) tar.entry({ ...header, mode: 0o755 }, entry.program);
    else tar.entry({ ...header, mode: entry.mode ?? 0o755, pax: entry.pax }, await readFile(entry.copy));
  }
  tar.finalize();
  const plain = await packed;
  return { bytes: await promisify(gzip)(plain, { level: 1, chunkSize: 1 << 20 }), tarDigest: digestOf(plain) };
}
