import { createHash, randomUUID } from "node:crypto";
import { createReadStream, createWriteStream, existsSync } from "node:fs";
import { mkdir, readdir, rename, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { finished, pipeline } from "node:stream/promises";
import { expandPath, memo, onFailure } from "../base";
import { layoutArchive, modeOf, totalSize } from "../oci/archive";
import {
  type Blob,
  type Descriptor,
  type Manifest,
  manifestOf,
  OCI_INDEX,
  resumeBlob,
  type Source,
  wrongContent,
} from "../oci/content";
import { blobName, LAYOUT_MARKER, Layout } from "../oci/layout";
import type { Meter } from "../oci/meter";
import type { Rest } from "../oci/registry/response";
import { retrying } from "../oci/registry/retry";
import { BUNDLE_FORMAT, Bundle, FORMAT_ANNOTATION, SIDE_FILES } from "./bundle";
import { diskFailure, writeWhole } from "./whole-file";

export function bundleIndex(manifests: Descriptor[], more: Record<string, string> = {}): Manifest {
  const annotations = { [FORMAT_ANNOTATION]: String(BUNDLE_FORMAT), ...more };
  return manifestOf({ schemaVersion: 2, mediaType: OCI_INDEX, manifests, annotations });
}

export interface BundleContents {
  index: Manifest;
  blobs: Blob[];
  beside: Record<string, Buffer>;
}

/** A bundle under construction. A tar is built in a folder beside it, which an interrupted run continues from. */
export class Store implements Source {
  /** The layout that has an intact copy of each blob. */
  private readonly intact = new Map<string, Promise<Layout | undefined>>();
  private readonly fetching = new Map<string, Promise<void>>();

  private constructor(
    private readonly layout: Layout,
    private readonly tar: string | undefined,
    /** The bundle that was at this path, and any others that may have a blob. */
    readonly earlier: Bundle[],
    private readonly meter: Meter,
  ) {}

  static async open(bundle: string, meter: Meter, others: Bundle[] = []): Promise<Store> {
    const path = expandPath(bundle);
    // Under the launcher, a tar's name is a link to the folder that it was unpacked into.
    const tar = /\.tar$/i.test(path) && !(await stat(path).catch(() => undefined))?.isDirectory() ? path : undefined;
    const folder = tar ? `${tar}.partial` : path;
    // Opening refuses anything that is not a bundle, so a wrong path overwrites nothing.
    const used = existsSync(folder) && (await readdir(folder).catch(() => ["a file"])).length > 0;
    const own = [
      ...(tar && existsSync(tar) ? [await Bundle.open(bundle)] : []),
      ...(used ? [await Bundle.open(folder)] : []),
    ];
    await mkdir(folder, { recursive: true });
    if (!used) await writeFile(join(folder, "index.json"), bundleIndex([]).bytes);
    await writeFile(join(folder, LAYOUT_MARKER.name), LAYOUT_MARKER.text);
    for (const part of ["blobs/sha256", "incoming"]) await mkdir(join(folder, part), { recursive: true });
    return new Store(await Layout.open(folder), tar, [...own, ...others], meter);
  }

  /** A place for work in progress, which lasts until the bundle is finished. */
  scratch(name: string): string {
    return join(this.layout.path, "incoming", name.replace(":", "-"));
  }

  async has(digest: string): Promise<boolean> {
    return (await this.holder(digest)) !== undefined;
  }

  async sizeOf(digest: string): Promise<number> {
    return (await (await this.holder(digest))?.sizeOf(digest)) ?? 0;
  }

  async manifest(digest: string): Promise<Manifest> {
    return ((await this.holder(digest)) ?? this.layout).manifest(digest);
  }

  async open(digest: string): Promise<Readable> {
    return ((await this.holder(digest)) ?? this.layout).open(digest);
  }

  /** Stores bytes whose digest is not known yet. */
  async add(content: AsyncIterable<Buffer> | Buffer[]): Promise<Blob> {
    const file = this.scratch(randomUUID());
    try {
      return await this.keep(file, await this.receive(file, content, 0));
    } finally {
      await rm(file, { force: true });
    }
  }

  /** Stores what `open` gives. A broken transfer is resumed. With a `digest`, a later run can resume it too. */
  async download(open: (offset: number) => Promise<Rest>, digest?: string, expected: boolean = false): Promise<Blob> {
    const file = this.scratch(digest ?? randomUUID());
    const sizeOnDisk = async (): Promise<number> => (await stat(file).catch(() => undefined))?.size ?? 0;
    let [reached, counted, resumed] = [0, expected, false];
    const attempt = async (): Promise<Blob> => {
      const from = await sizeOnDisk();
      // A server refuses a range that starts at the end, as after a run that stopped just there.
      const rest = await open(Math.max(0, from - 1));
      if (!counted) this.meter.expect(rest.size ?? 0);
      counted = true;
      resumed ||= rest.offset > 0;
      return this.receive(file, this.meter.count(rest.bytes, rest.offset), rest.offset).finally(async () => {
        reached = await sizeOnDisk();
      });
    };
    let blob = await retrying(attempt, undefined, () => reached);
    // Unless the digest confirms it, a resumed transfer may have joined parts of two different files.
    if (resumed && blob.digest !== digest) {
      await rm(file);
      blob = await retrying(attempt, undefined, () => reached);
    }
    return this.keep(file, blob);
  }

  /** Copies a blob, unless it is here. */
  fetch(source: Source, { digest, size }: Blob, from: string): Promise<void> {
    const open = (offset: number): Promise<Rest> => resumeBlob(source, digest, offset);
    const copy = async (): Promise<void> => {
      if (await this.has(digest)) return this.meter.expect(-size);
      if ((await this.download(open, digest, true)).digest !== digest) throw wrongContent(from, digest);
    };
    return memo(this.fetching, digest, copy);
  }

  /** Writes the index, drops all that is not listed, and gives the bundle's size. */
  async finish({ index, blobs, beside }: BundleContents): Promise<number> {
    const folder = this.layout.path;
    if (this.tar) {
      this.meter.expect(totalSize(blobs));
      await writeWhole(this.tar, this.meter.count(layoutArchive(this, index, blobs, beside)));
      await rm(folder, { recursive: true });
      return totalSize(blobs);
    }
    for (const { digest, size } of blobs) {
      if ((await this.holder(digest)) === this.layout) continue;
      this.meter.expect(size);
      await this.add(this.meter.count(await this.open(digest)));
    }
    for (const name of SIDE_FILES) {
      const [file, content] = [join(folder, name), beside[name]];
      await (content ? writeWhole(file, content, modeOf(content)) : rm(file, { force: true }));
    }
    await writeWhole(join(folder, "index.json"), index.bytes);
    const kept = new Set(blobs.map(({ digest }) => blobName(digest)));
    const names = (await readdir(join(folder, "blobs", "sha256"))).map((name) => `blobs/sha256/${name}`);
    for (const name of [...names.filter((each) => !kept.has(each)), "incoming"])
      await rm(join(folder, name), { recursive: true });
    return totalSize(blobs);
  }

  private holder(digest: string): Promise<Layout | undefined> {
    const isIn = (layout: Layout): Promise<boolean> =>
      layout
        .open(digest)
        .then((bytes) => finished(bytes.resume()))
        .then(() => true)
        .catch(onFailure(() => false));
    const search = async (): Promise<Layout | undefined> => {
      for (const layout of [this.layout, ...this.earlier]) if (await isIn(layout)) return layout;
      return undefined;
    };
    return memo(this.intact, digest, search);
  }

  /** Writes from `offset` on, and measures the whole file. */
  private async receive(file: string, content: AsyncIterable<Buffer> | Buffer[], offset: number): Promise<Blob> {
    const hash = createHash("sha256");
    let size = offset;
    if (offset > 0) for await (const chunk of createReadStream(file, { end: offset - 1 })) hash.update(chunk);
    async function* measured(): AsyncGenerator<Buffer> {
      for await (const chunk of content) {
        hash.update(chunk);
        size += chunk.length;
        yield chunk;
      }
    }
    const output = createWriteStream(file, { flags: offset > 0 ? "r+" : "w", start: offset, highWaterMark: 2 ** 20 });
    try {
      await pipeline(measured, output);
    } catch (error) {
      // A write that is still on its way would change the size that the next try starts from.
      await finished(output).catch(() => {});
      throw diskFailure(error, this.layout.path);
    }
    return { digest: `sha256:${hash.digest("hex")}`, size };
  }

  private async keep(file: string, blob: Blob): Promise<Blob> {
    await rename(file, join(this.layout.path, blobName(blob.digest)));
    this.intact.set(blob.digest, Promise.resolve(this.layout));
    return blob;
  }
}
