import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";

const CHUNK = 2 ** 18;
const ZSTD_STEP = 2 ** 14;

/** By the first bytes, since media types and file names are often wrong. */
export function compressionOf(start: Buffer): "gzip" | "zstd" | undefined {
  if (start.toString("hex", 0, 2) === "1f8b") return "gzip";
  return start.toString("hex", 0, 4) === "28b52ffd" ? "zstd" : undefined;
}

async function* unzstd(bytes: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  // Node has zstd only from 22.15.
  const { Decompress } = require("fzstd") as typeof import("fzstd");
  const ready: Buffer[] = [];
  const decoder = new Decompress((data) => ready.push(Buffer.from(data)));
  for await (const chunk of bytes) {
    for (let at = 0; at < chunk.length; at += ZSTD_STEP) {
      decoder.push(chunk.subarray(at, at + ZSTD_STEP));
      yield* ready.splice(0);
    }
  }
  decoder.push(new Uint8Array(), true);
  yield* ready;
}

/** The plain bytes of content that is plain, gzipped or in zstd. */
export async function* decompressed(bytes: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const rest = bytes[Symbol.asyncIterator]();
  let start = Buffer.alloc(0);
  while (start.length < 4) {
    const { done, value } = await rest.next();
    if (done) break;
    start = Buffer.concat([start, value]);
  }
  async function* whole(): AsyncGenerator<Buffer> {
    yield start;
    yield* { [Symbol.asyncIterator]: () => rest };
  }
  const compression = compressionOf(start);
  if (compression !== "gzip") yield* compression ? unzstd(whole()) : whole();
  else yield* pipeline(Readable.from(whole(), { highWaterMark: 1 }), createGunzip({ chunkSize: CHUNK }), () => {});
}
