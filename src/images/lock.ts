import { z } from "zod";
import { sortedBy, valueAt } from "../spec/data";
import { Failure, messageOf, requireFormat } from "../spec/failure";
import { ARCHITECTURES, PACKAGES } from "../spec/names";
import { parse } from "../spec/parse";
import { SpecFailure } from "../spec/problems";
import { DIGEST } from "../spec/reference";
import type { Architecture } from "../spec/schema";
import { describePackage, ORIGINS, type Package } from "./packages";

export const LOCK_FORMAT = 1;
export const RELOCK = "run `airlock bundle create` on a connected machine, and bring the bundle and the lock here";

const digest = z.string().regex(DIGEST, "must be a sha256: digest");
const architecture = z.enum(ARCHITECTURES);

const lockSchema = z.strictObject({
  format: z.literal(LOCK_FORMAT),
  images: z.array(
    z.strictObject({
      source: z.string(),
      /** What the source's name pointed to. */
      sourceDigest: digest,
      /** What the bundle and the mirror hold. It differs where an index was cut down to some platforms. */
      digest,
      architectures: z.array(architecture),
    }),
  ),
  binaries: z.array(
    z.strictObject({
      name: z.enum(PACKAGES),
      version: z.string(),
      architecture,
      /** Of the download. */
      digest,
      files: z.array(z.strictObject({ name: z.string(), digest, size: z.int() })),
    }),
  ),
});

export type Lock = z.output<typeof lockSchema>;
export type LockedImage = Lock["images"][number];
export type LockedPackage = Lock["binaries"][number];

/** A program at its place on a host. */
export interface Program {
  path: string;
  digest: string;
}

export function parseLock(text: string, file: string): Lock {
  let input: unknown;
  try {
    input = JSON.parse(text);
  } catch (error) {
    throw new Failure(
      `the lock ${file} is not valid JSON`,
      messageOf(error),
      "restore it from version control, or delete it and run `airlock bundle create`",
    );
  }
  const format = valueAt(input, ["format"]);
  if (format === undefined) {
    throw new Failure(`cannot read the lock ${file}`, "it is not an Airlock lock", "name another path under `lock`");
  }
  requireFormat(`the lock ${file}`, format, LOCK_FORMAT);
  const { value, problems } = parse(lockSchema, input);
  if (problems.length > 0) throw new SpecFailure(`the lock ${file}`, problems);
  return value;
}

export function formatLock({ images, binaries }: Omit<Lock, "format">): string {
  const lock = {
    format: LOCK_FORMAT,
    images: sortedBy(images, ({ source }) => source),
    binaries: sortedBy(binaries, describePackage),
  };
  return `${JSON.stringify(lock, null, 2)}\n`;
}

export function findPackage(lock: Lock | undefined, wanted: Package): LockedPackage | undefined {
  return lock?.binaries.find((locked) => describePackage(locked) === describePackage(wanted));
}

/** Answers from the lock, and collects what it lacks so that one error can list it all. */
export class LockReader {
  private readonly missing = new Set<string>();
  private readonly images: Map<string, LockedImage>;

  constructor(
    private readonly lock: Lock,
    private readonly file: string,
  ) {
    this.images = new Map(lock.images.map((image) => [image.source, image]));
  }

  imageDigest(source: string, needed?: Architecture): string {
    const image = this.images.get(source);
    if (!image) this.missing.add(source);
    else if (needed && !image.architectures.includes(needed)) this.missing.add(`${source} for ${needed}`);
    return image?.digest ?? "";
  }

  /** Paths come from Airlock's own table, so a lock cannot put a file anywhere else. */
  programs(wanted: Package): Program[] {
    const { programs, folder } = ORIGINS[wanted.name];
    const files = findPackage(this.lock, wanted)?.files;
    return programs.map((name) => {
      const file = files?.find((candidate) => candidate.name === name);
      if (!file) this.missing.add(describePackage(wanted));
      return { path: `${folder}/${name}`, digest: file?.digest ?? "" };
    });
  }

  requireComplete(): void {
    if (this.missing.size === 0) return;
    throw new Failure(
      `the lock ${this.file} does not cover this spec`,
      `it lacks ${[...this.missing].join("\nand ")}`,
      RELOCK,
    );
  }
}
