import { createHash } from "node:crypto";
import { mkdir, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { z } from "zod";
import { DIGEST, expandPath, Failure, failIfAny, jsonIn, readText, requireFormat, valueAt } from "../base";
import { layoutArchive, totalSize } from "../oci/archive";
import { type Blob, verified } from "../oci/content";
import { bytesOf } from "../oci/files";
import type { Meter } from "../oci/meter";
import { Bundle, partsListOf } from "./bundle";
import { carriedBlobs } from "./contents";
import { writeWhole } from "./whole-file";

const PARTS_FORMAT = 1;
const MAX_PARTS = 999;
const LIST_SUFFIX = partsListOf("");
/** It holds no names, so it cannot lead a read or a write out of its folder. */
const listSchema = z.object({
  parts: z.array(z.object({ digest: z.string().regex(DIGEST), size: z.int().min(1) })).min(1),
});

const partOf = (tar: string, index: number): string => `${tar}.part-${String(index + 1).padStart(3, "0")}`;

/** Cuts a bundle's tar into files of at most `size` bytes, which `cat` can join. Returns the list's path and the count. */
export async function splitBundle(
  bundle: Bundle,
  size: number,
  folder: string,
  meter: Meter,
): Promise<[string, number]> {
  const blobs = await carriedBlobs(bundle.requireUncut(), (await bundle.ownLock()).lock);
  if (totalSize(blobs) / size > MAX_PARTS - 9)
    throw new Failure(
      `cannot split ${bundle.path}`,
      `it would make more than ${MAX_PARTS - 9} parts`,
      "choose a larger --size",
    );
  meter.expect(totalSize(blobs));
  const tar = join(expandPath(folder), `${basename(expandPath(bundle.path)).replace(/\.tar$/i, "")}.tar`);
  await mkdir(dirname(tar), { recursive: true });

  const bytes = meter.count(layoutArchive(bundle, bundle.root, blobs, await bundle.sideFiles()));
  const next = async (): Promise<Buffer | undefined> => (await bytes.next()).value ?? undefined;
  const parts: Blob[] = [];
  let ahead = await next();
  async function* part(): AsyncGenerator<Buffer> {
    const hash = createHash("sha256");
    let taken = 0;
    while (ahead && taken < size) {
      const piece = ahead.subarray(0, size - taken);
      hash.update(piece);
      taken += piece.length;
      yield piece;
      ahead = piece.length < ahead.length ? ahead.subarray(piece.length) : await next();
    }
    parts.push({ digest: `sha256:${hash.digest("hex")}`, size: taken });
  }
  while (ahead) await writeWhole(partOf(tar, parts.length), part());
  await writeWhole(partsListOf(tar), `${JSON.stringify({ format: PARTS_FORMAT, parts }, null, 2)}\n`);
  return [partsListOf(tar), parts.length];
}

function readList(file: string): Blob[] {
  const fix = `name the file that ends in ${LIST_SUFFIX}`;
  const list = jsonIn(readText(file, "the list of parts", fix));
  if (valueAt(list, ["parts"]) !== undefined) requireFormat(file, valueAt(list, ["format"]), PARTS_FORMAT);
  const { data } = listSchema.safeParse(list);
  if (!data) throw new Failure(`cannot read ${file}`, "it is not a list of parts", fix);
  return data.parts;
}

/** Joins the parts beside a list, and names every one that is missing or cut. Gives the tar's path. */
export async function joinParts(named: string, meter: Meter, out?: string): Promise<string> {
  const tar = named.replace(/\.(parts\.json|part-\d+)$/, "");
  const parts = readList(partsListOf(tar)).map((part, index) => ({ ...part, name: partOf(tar, index) }));
  const refuse = (name: string, reason: string): Failure =>
    new Failure(`cannot use the part ${name}`, reason, "copy it here again");
  const failures: Failure[] = [];
  for (const { name, size } of parts) {
    const found = (await stat(expandPath(name)).catch(() => undefined))?.size;
    if (found === undefined) failures.push(refuse(name, `it is missing, of ${parts.length} in all`));
    else if (found !== size) failures.push(refuse(name, `it has ${found} bytes of ${size}`));
    meter.expect(size);
  }
  failIfAny(failures);
  const target = out ?? tar;
  // Opening refuses anything that is not a bundle, so a wrong path overwrites nothing.
  if (await stat(expandPath(target)).catch(() => undefined)) await Bundle.open(target);
  async function* whole(): AsyncGenerator<Buffer> {
    for (const { name, size, digest } of parts)
      yield* verified(bytesOf({ file: expandPath(name), start: 0, size }), digest, () =>
        refuse(name, "its content is damaged"),
      );
  }
  await writeWhole(expandPath(target), meter.count(whole()));
  return target;
}
