import { createHash, randomUUID } from "node:crypto";
import { createWriteStream, existsSync } from "node:fs";
import { mkdir, readdir, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { finished, pipeline } from "node:stream/promises";
import { layoutArchive } from "../oci/archive";
import { type Descriptor, type Manifest, manifestOf, OCI_INDEX } from "../oci/content";
import { blobName, LAYOUT_MARKER, Layout } from "../oci/layout";
import { contentOf } from "../oci/push";
import { expandPath } from "../spec/paths";
import { BUNDLE_FORMAT, FORMAT_ANNOTATION, openBundle } from "./bundle";

export type Blob = Pick<Descriptor, "digest" | "size">;

function indexOf(manifests: Descriptor[]): Manifest {
  const annotations = { [FORMAT_ANNOTATION]: String(BUNDLE_FORMAT) };
  return manifestOf({ schemaVersion: 2, mediaType: OCI_INDEX, manifests, annotations });
}

/** Replaces a file in one step, so that an interrupted run leaves the old one. */
export async function writeWhole(file: string, content: string | Buffer | Readable): Promise<void> {
  await writeFile(`${file}.new`, content);
  await rename(`${file}.new`, file);
}

/** A bundle under construction. A tar is built in a folder beside it, which an interrupted run continues from. */
export class Store {
  private readonly intact = new Set<string>();

  private constructor(
    readonly layout: Layout,
    private readonly tar: string | undefined,
    private readonly previous: Layout | undefined,
  ) {}

  static async open(bundle: string): Promise<Store> {
    const path = expandPath(bundle);
    const tar = /\.tar$/i.test(path) ? path : undefined;
    const folder = tar ? `${tar}.partial` : path;
    // Opening refuses anything that is not a bundle, so a wrong path overwrites nothing.
    const previous = tar && existsSync(tar) ? await openBundle(bundle) : undefined;
    const used = existsSync(folder) && (await readdir(folder).catch(() => ["a file"])).length > 0;
    if (used) await openBundle(folder);
    await mkdir(folder, { recursive: true });
    if (!used) await writeFile(join(folder, "index.json"), indexOf([]).bytes);
    await writeFile(join(folder, LAYOUT_MARKER.name), LAYOUT_MARKER.text);
    await mkdir(join(folder, "blobs", "sha256"), { recursive: true });
    return new Store(await Layout.open(folder), tar, previous);
  }

  /** Whether the blob is here and whole, taking it from the previous tar if need be. */
  async has(digest: string): Promise<boolean> {
    if (this.intact.has(digest)) return true;
    try {
      if ((await this.layout.sizeOf(digest)) !== undefined) await finished((await this.layout.open(digest)).resume());
      else if (this.previous) await this.add(await this.previous.open(digest));
      else return false;
    } catch {
      return false;
    }
    this.intact.add(digest);
    return true;
  }

  async add(content: AsyncIterable<Buffer> | Buffer[]): Promise<Blob> {
    const temporary = join(this.layout.path, "blobs", "sha256", `incoming-${randomUUID()}`);
    const hash = createHash("sha256");
    let size = 0;
    async function* measured(): AsyncGenerator<Buffer> {
      for await (const chunk of content) {
        hash.update(chunk);
        size += chunk.length;
        yield chunk;
      }
    }
    try {
      await pipeline(measured, createWriteStream(temporary));
      const digest = `sha256:${hash.digest("hex")}`;
      await rename(temporary, join(this.layout.path, blobName(digest)));
      this.intact.add(digest);
      return { digest, size };
    } finally {
      await rm(temporary, { force: true });
    }
  }

  /** Writes the index, drops what it no longer leads to, and gives the bundle's size. */
  async finish(entries: Descriptor[]): Promise<number> {
    const index = indexOf(entries);
    const content = (await contentOf(this.layout, index)).slice(0, -1);
    const folder = this.layout.path;
    if (this.tar) {
      await writeWhole(this.tar, layoutArchive(this.layout, index, content));
      await rm(folder, { recursive: true });
    } else {
      await writeWhole(join(folder, "index.json"), index.bytes);
      const kept = new Set(content.map(({ digest }) => blobName(digest)));
      const names = (await readdir(join(folder, "blobs", "sha256"))).map((name) => `blobs/sha256/${name}`);
      for (const name of names.filter((each) => !kept.has(each))) await rm(join(folder, name));
    }
    return [...new Map(content.map(({ digest, size }) => [digest, size])).values()].reduce(
      (sum, size) => sum + size,
      0,
    );
  }
}
