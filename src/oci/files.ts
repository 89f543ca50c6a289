import { createReadStream } from "node:fs";
import { open, realpath, stat } from "node:fs/promises";
import { join, posix, sep } from "node:path";
import { Failure } from "../base";

// Named files in a folder or a tar, read in place. Nothing is unpacked, so path traversal cannot write anywhere.

const BLOCK = 512;
const CHUNK = 2 ** 20;
const MAX_LINKS = 8;
const MAX_HEADER_BYTES = 2 ** 20;

export interface Extent {
  file: string;
  start: number;
  size: number;
}

export interface Files {
  /** A name or a link that leads outside finds nothing. */
  locate(name: string): Promise<Extent | undefined>;
  /** Whether this is a tar that ends before its end mark. */
  cut: boolean;
}

const clean = (name: string): string => posix.normalize(name).replace(/^\/+/, "");

async function folderFiles(folder: string): Promise<Files> {
  const root = join(await realpath(folder), sep);
  const locate = async (name: string): Promise<Extent | undefined> => {
    const file = await realpath(join(root, name)).catch(() => "");
    const found = file.startsWith(root) ? await stat(file) : undefined;
    return found?.isFile() ? { file, start: 0, size: found.size } : undefined;
  };
  return { locate, cut: false };
}

/** What a PAX or GNU header says of the entry after it. */
function overrides(type: string, text: string): Record<string, string | undefined> {
  if (type !== "x") return { [type === "L" ? "path" : "linkpath"]: text.split("\0")[0] };
  return Object.fromEntries(
    [...text.matchAll(/^\d+ (path|linkpath|size)=(.*)$/gm)].map(([, key, value]) => [key, value]),
  );
}

/** Hops from header to header, so that a large tar opens at once. */
async function tarFiles(file: string): Promise<Files> {
  const entries = new Map<string, Extent | string>();
  const handle = await open(file);
  let cut = false;
  try {
    const total = (await handle.stat()).size;
    const header = Buffer.alloc(BLOCK);
    const field = (start: number, end: number): string => header.toString("utf8", start, end).split("\0")[0] ?? "";
    let stated: Record<string, string | undefined> = {};
    for (let at = 0; ; ) {
      const whole = (await handle.read(header, 0, BLOCK, at)).bytesRead === BLOCK;
      cut = !whole && at > 0;
      if (!whole || field(257, 262) !== "ustar") break;
      const own = header.readUInt8(124) & 0x80 ? header.readUIntBE(130, 6) : Number.parseInt(field(124, 136) || "0", 8);
      const [start, size, type] = [at + BLOCK, Number(stated.size ?? own), field(156, 157)];
      cut = !(size >= 0 && start + size <= total);
      if (cut) break;
      at = start + Math.ceil(size / BLOCK) * BLOCK;
      if (["x", "L", "K"].includes(type) && size <= MAX_HEADER_BYTES) {
        const { buffer } = await handle.read(Buffer.alloc(size), 0, size, start);
        stated = { ...stated, ...overrides(type, buffer.toString()) };
        continue;
      }
      const name = clean(stated.path ?? posix.join(field(257, 263) === "ustar" ? field(345, 500) : "", field(0, 100)));
      const link = stated.linkpath ?? field(157, 257);
      if (type === "0" || type === "") entries.set(name, { file, start, size });
      else if (type === "1") entries.set(name, link);
      else if (type === "2") entries.set(name, posix.join(posix.dirname(name), link));
      stated = {};
    }
  } finally {
    await handle.close();
  }
  const locate = async (name: string, links: number = 0): Promise<Extent | undefined> => {
    const entry = entries.get(clean(name));
    return typeof entry !== "string" ? entry : links < MAX_LINKS ? locate(entry, links + 1) : undefined;
  };
  return { locate, cut };
}

export async function openFiles(path: string): Promise<Files> {
  return (await stat(path)).isDirectory() ? folderFiles(path) : tarFiles(path);
}

export type Reader = (extent: Extent) => AsyncIterable<Buffer>;

export async function* bytesOf({ file, start, size }: Extent): AsyncGenerator<Buffer> {
  if (size > 0) yield* createReadStream(file, { start, end: start + size - 1, highWaterMark: Math.min(CHUNK, size) });
}

const spareBuffers: Buffer[] = [];

/** Each chunk is overwritten when the next is asked for. That saves an upload the cost of fresh memory for every chunk. */
export async function* transientBytesOf({ file, start, size }: Extent): AsyncGenerator<Buffer> {
  const handle = await open(file);
  const buffer = spareBuffers.pop() ?? Buffer.allocUnsafeSlow(CHUNK);
  try {
    for (let done = 0; done < size; ) {
      const { bytesRead } = await handle.read(buffer, 0, Math.min(CHUNK, size - done), start + done);
      if (bytesRead === 0) throw new Failure(`cannot read ${file}`, "it became shorter while it was read", "try again");
      done += bytesRead;
      yield buffer.subarray(0, bytesRead);
    }
    // Not after a failure, when a socket may still hold it.
    spareBuffers.push(buffer);
  } finally {
    await handle.close();
  }
}
