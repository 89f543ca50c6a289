import { createReadStream } from "node:fs";
import { open, stat } from "node:fs/promises";
import { join } from "node:path";
import { Readable } from "node:stream";
import { Failure } from "../spec/failure";
import { type Manifest, parseManifest, readSmall, type Source, verified } from "./content";

const BLOCK = 512;
const CHUNK = 2 ** 20;

export const LAYOUT_MARKER = { name: "oci-layout", text: '{"imageLayoutVersion":"1.0.0"}' };

export function blobName(digest: string): string {
  return `blobs/${digest.replace(":", "/")}`;
}

interface Extent {
  file: string;
  start: number;
  size: number;
}

/** Finds each entry of a tar by hopping from header to header, so that a large bundle opens at once. */
async function indexTar(file: string): Promise<Map<string, Extent>> {
  const entries = new Map<string, Extent>();
  const handle = await open(file);
  try {
    const total = (await handle.stat()).size;
    const header = Buffer.alloc(BLOCK);
    const field = (start: number, end: number): string => header.toString("utf8", start, end).split("\0")[0] ?? "";
    for (let at = 0; (await handle.read(header, 0, BLOCK, at)).bytesRead === BLOCK && field(257, 262) === "ustar"; ) {
      const size = header.readUInt8(124) & 0x80 ? header.readUIntBE(130, 6) : Number.parseInt(field(124, 136), 8);
      const start = at + BLOCK;
      if (!(size >= 0 && start + size <= total)) break;
      if (["0", ""].includes(field(156, 157))) entries.set(field(0, 100).replace(/^\.\//, ""), { file, start, size });
      at = start + Math.ceil(size / BLOCK) * BLOCK;
    }
  } finally {
    await handle.close();
  }
  return entries;
}

/** Reads an OCI layout, as a folder or a tar. Every blob is checked against its digest as it is read. */
export class Layout implements Source {
  private constructor(
    readonly path: string,
    private readonly entries: Map<string, Extent> | undefined,
    private readonly fix: string | undefined,
  ) {}

  /** `fix` is what to tell the user about a missing or damaged blob. */
  static async open(path: string, fix?: string): Promise<Layout> {
    return new Layout(path, (await stat(path)).isDirectory() ? undefined : await indexTar(path), fix);
  }

  async index(): Promise<Manifest | undefined> {
    const extent = await this.locate("index.json");
    const what = `index.json in ${this.path}`;
    return extent && parseManifest(await readSmall(stream(extent), what), what);
  }

  async sizeOf(digest: string): Promise<number | undefined> {
    return (await this.locate(blobName(digest)))?.size;
  }

  async manifest(digest: string): Promise<Manifest> {
    const what = `${digest} in ${this.path}`;
    return parseManifest(await readSmall(await this.open(digest), what), what);
  }

  async open(digest: string): Promise<Readable> {
    const extent = await this.locate(blobName(digest));
    if (!extent)
      throw new Failure(`${this.path} lacks ${digest}`, "it was made for another lock, or it was cut short", this.fix);
    const damaged = (): Failure =>
      new Failure(`${this.path} is damaged`, `the content of ${digest} does not match its digest`, this.fix);
    return Readable.from(verified(stream(extent), digest, damaged), { highWaterMark: 2 });
  }

  private async locate(name: string): Promise<Extent | undefined> {
    if (this.entries) return this.entries.get(name);
    const file = join(this.path, name);
    const found = await stat(file).catch(() => undefined);
    return found?.isFile() ? { file, start: 0, size: found.size } : undefined;
  }
}

async function* stream({ file, start, size }: Extent): AsyncGenerator<Buffer> {
  if (size > 0) yield* createReadStream(file, { start, end: start + size - 1, highWaterMark: CHUNK });
}
