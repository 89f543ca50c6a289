import { createCipheriv, createHash, randomBytes } from "node:crypto";
import { createWriteStream } from "node:fs";
import { mkdir, rename } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { Lab } from "../lab/lab";

export const MIB = 2 ** 20;

export function* noise(size: number) {
  const cipher = createCipheriv("aes-128-ctr", randomBytes(16), randomBytes(16));
  for (let left = size; left > 0; left -= MIB) yield cipher.update(Buffer.alloc(Math.min(MIB, left)));
}

export async function addBlob(layout: string, mediaType: string, bytes: AsyncIterable<Buffer> | Iterable<Buffer>) {
  await mkdir(join(layout, "blobs/sha256"), { recursive: true });
  const hash = createHash("sha256");
  let size = 0;
  async function* measured() {
    for await (const chunk of bytes) {
      size += chunk.length;
      hash.update(chunk);
      yield chunk;
    }
  }
  await pipeline(measured, createWriteStream(join(layout, "new")));
  const hex = hash.digest("hex");
  await rename(join(layout, "new"), join(layout, "blobs/sha256", hex));
  return { mediaType, digest: `sha256:${hex}`, size };
}

/** The command that brings a blob of the stack's folder to a host as a program, and where it then lies. */
export function sending(lab: Lab, name: string, digest: string) {
  const host = JSON.stringify({ name, address: lab.address(name), ssh: lab.spec().ssh });
  return {
    argv: ["node", join(__dirname, "send-program.js"), host, ".", digest],
    stored: `/var/lib/airlock/store/runtime/${digest.slice(7)}`,
  };
}
