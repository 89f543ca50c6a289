import { posix } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { extract, type Header } from "tar-stream";
import { Failure, messageOf } from "../base";
import { decompressed } from "./compression";
import type { Blob, Source } from "./content";
import { type Executable, inspectExecutable } from "./executable";
import { retrying } from "./registry/retry";

/** As Linux allows. */
const MAX_LINKS = 40;
const MAX_ENTRIES = 1_000_000;
const WHITEOUT = ".wh.";
const OPAQUE = ".wh..wh..opq";

export interface File {
  mode: number;
  layer: string;
  /** Its place among the layer's entries. */
  index: number;
  executable?: Executable;
}
type Folder = Map<string, Node>;
/** A string is a symbolic link. */
type Node = Folder | File | string;

interface Change {
  name: string;
  /** `hard` is a hard link. Devices and pipes are `null`. */
  node: Node | { hard: string } | null;
}

const partsOf = (path: string): string[] => path.split("/").filter((part) => part !== "" && part !== ".");

export type Visit = (header: Header, content: AsyncIterable<Buffer>, index: number) => Promise<void> | undefined;

/** Goes through a tar, plain or compressed. `visit` must read all of an entry, or return undefined to skip it. */
export async function eachEntry(bytes: AsyncIterable<Buffer>, visit: Visit): Promise<void> {
  const entries = extract();
  const read = async (): Promise<void> => {
    let index = 0;
    for await (const entry of entries)
      await (visit(entry.header, entry as AsyncIterable<Buffer>, index++) ?? entry.resume());
  };
  await Promise.all([pipeline(Readable.from(decompressed(bytes), { highWaterMark: 1 }), entries), read()]);
}

/** The files that a container of an image sees: names and links, with no content. */
export class RootFs {
  private readonly root: Folder = new Map();

  private constructor(private readonly source: Source) {}

  /** Files named like `program` are inspected on the way, which mostly saves reading their layer again. */
  static async read(source: Source, layers: Blob[], program: string): Promise<RootFs> {
    const fs = new RootFs(source);
    let count = 0;
    for (const { digest: layer } of layers) {
      const changes: Change[] = [];
      await fs.through(layer, ({ name, type, linkname, mode = 0 }, content, index) => {
        if (count + index > MAX_ENTRIES)
          throw new Failure("cannot check the image", "it has more than a million files");
        const file: File = { mode, layer, index };
        const link = linkname ?? "";
        const kinds = { directory: new Map(), symlink: link, link: { hard: link }, file, "contiguous-file": file };
        changes[index] = { name, node: kinds[type as keyof typeof kinds] ?? null };
        if (type !== "file" || posix.basename(name) !== posix.basename(program)) return undefined;
        return inspectExecutable(content).then((found) => void Object.assign(file, { executable: found }));
      });
      count += changes.length;
      fs.apply(changes);
    }
    return fs;
  }

  /** The regular file at a path, through any links. */
  file(path: string): File | undefined {
    const node = this.find(partsOf(path));
    return node instanceof Map ? undefined : node;
  }

  async inspect(file: File): Promise<Executable> {
    if (file.executable) return file.executable;
    await this.through(file.layer, (_header, content, index) =>
      index === file.index
        ? inspectExecutable(content).then((found) => void Object.assign(file, { executable: found }))
        : undefined,
    );
    return file.executable ?? { isScript: false, versions: [] };
  }

  private through(layer: string, visit: Visit): Promise<void> {
    return retrying(async () => eachEntry(await this.source.open(layer), visit)).catch(async (error: unknown) => {
      if (error instanceof Failure) throw error;
      // Damage on the way shows first as bad compression. Reading to the end lets the digest tell the two apart.
      for await (const _ of await this.source.open(layer));
      throw new Failure(`cannot read the layer ${layer}`, `it is not a complete tar archive: ${messageOf(error)}`);
    });
  }

  /** Whiteouts hide what earlier layers have, wherever they stand in their own. */
  private apply(changes: Change[]): void {
    const placed = changes.map(({ name, node }) => {
      const parts = partsOf(posix.normalize(`/${name}`));
      return { base: parts.pop() ?? "", parts, node };
    });
    for (const { base, parts } of placed.filter((each) => each.base.startsWith(WHITEOUT))) {
      const folder = this.find(parts);
      if (!(folder instanceof Map)) continue;
      if (base === OPAQUE) folder.clear();
      else folder.delete(base.slice(WHITEOUT.length));
    }
    for (const { base, parts, node } of placed) {
      const folder = base === "" || base.startsWith(WHITEOUT) ? undefined : this.find(parts, true);
      if (!(folder instanceof Map) || (node instanceof Map && folder.get(base) instanceof Map)) continue;
      const value = node && typeof node === "object" && "hard" in node ? this.find(partsOf(node.hard)) : node;
      if (value) folder.set(base, value);
      else folder.delete(base);
    }
  }

  /** Follows links as the kernel does inside the container, where `..` at the root is the root. */
  private find(parts: string[], make: boolean = false): Folder | File | undefined {
    const ahead = [...parts].reverse();
    const folders = [this.root];
    for (let links = 0; ahead.length > 0; ) {
      const [part = "", folder = this.root] = [ahead.pop(), folders.at(-1)];
      if (part === "..") {
        if (folders.length > 1) folders.pop();
        continue;
      }
      if (make && !folder.has(part)) folder.set(part, new Map());
      const node = folder.get(part);
      if (node instanceof Map) folders.push(node);
      else if (typeof node !== "string") return ahead.length === 0 ? node : undefined;
      else if (++links > MAX_LINKS) return undefined;
      else {
        if (node.startsWith("/")) folders.length = 1;
        ahead.push(...partsOf(node).reverse());
      }
    }
    return folders.at(-1);
  }
}
