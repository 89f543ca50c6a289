import { z } from "zod";
import { DIGEST, Failure, failIfAny, messageOf, requireFormat, sortedBy, TAG, valueAt } from "../base";
import type { Binary } from "../files/managed";
import { FIRST_CONTAINERD, NEW_CONTAINERD } from "../runtime/containerd/driver";
import { ARCHITECTURES, ATTACHMENT_KINDS, CORE_ROLES, PACKAGES } from "../spec/names";
import { SpecFailure } from "../spec/problems";
import type { Architecture } from "../spec/schema/cluster";
import { parse } from "../spec/schema/parse";
import { image } from "../spec/schema/values";
import { type BinaryDownload, binariesOf, describeDownload, ORIGINS } from "./downloads";
import type { PlannedImage } from "./plan";
import { type Release, releaseOf } from "./versions";

const LOCK_FORMAT = 1;
export const RELOCK = "run `airlock bundle create` on a connected machine, and bring the bundle and the lock here";

const digest = z.string().regex(DIGEST, "must be a sha256: digest");
const architecture = z.enum(ARCHITECTURES);

const FILE_KINDS = ["manifest", "chart", "package", "tool", "project", "launcher"] as const;
/** It becomes a file's name, on any system. */
export const FILE_NAME = /^\w[\w.+~%@=-]{0,199}$/;
const tag = z.string().regex(TAG);
const attachment = z.strictObject({
  kind: z.enum(ATTACHMENT_KINDS),
  subject: digest,
  digest,
  entries: z.array(digest).optional(),
});

const lockSchema = z.strictObject({
  format: z.literal(LOCK_FORMAT),
  kubernetes: z.strictObject({
    version: z.string(),
    tags: z.strictObject({ pause: tag, etcd: tag, coredns: tag }),
    listedBy: z.enum(["kubeadm", "table"]),
    etcdVia: tag.optional(),
  }),
  /** The version for nodes whose spec names none. */
  containerd: z.string().regex(FILE_NAME).optional(),
  /** Absent in a lock of the first release, which has only the images of the add-ons' pods. */
  searchedAddons: z.literal(true).optional(),
  /** Whether the bundle holds the images too. */
  carriesImages: z.boolean(),
  images: z.array(
    z.strictObject({
      source: image,
      role: z.enum([...CORE_ROLES, "extra"]),
      /** What the source's name pointed to. */
      sourceDigest: digest,
      /** The same, unless that is an index with platforms that are not wanted. This one has only those that are. */
      digest,
      platforms: z.array(z.strictObject({ architecture, digest, config: digest, layers: z.array(digest) })),
      /** Its signatures, attestations and SBOMs. Absent unless the spec asks for them. */
      attachments: z.array(attachment).optional(),
      /** The required publishers' keys that have signed it, by the digest of their DER form. */
      signedBy: z.array(digest).optional(),
    }),
  ),
  files: z.array(
    z.strictObject({
      kind: z.enum(FILE_KINDS),
      name: z.string().regex(FILE_NAME, "must be a plain file name"),
      /** Absent for a local file, whose path differs between machines. */
      url: z.string().optional(),
      /** Of the URL's query, which may hold a secret. */
      query: digest.optional(),
      digest,
      size: z.int(),
    }),
  ),
  binaries: z.array(
    z.strictObject({
      name: z.enum(PACKAGES),
      version: z.string().regex(FILE_NAME),
      architecture,
      /** Of the download. */
      digest,
      files: z.array(z.strictObject({ name: z.string().regex(FILE_NAME), digest, size: z.int() })),
    }),
  ),
});

export type Lock = z.output<typeof lockSchema>;
export type LockedImage = Lock["images"][number];
export type LockedDownload = Lock["binaries"][number];
export type LockedFile = Lock["files"][number];

export type SystemPackage = Pick<LockedFile, "name" | "digest">;

/** An image of the plan, with its digests from the lock. */
export type PinnedImage = PlannedImage & Omit<LockedImage, "role">;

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

/** The same content always gives the same text. */
export function formatLock({ images, binaries, files, ...rest }: Omit<Lock, "format">): string {
  // Through the schema, which puts the keys in its own order.
  const lock = lockSchema.parse({
    ...rest,
    format: LOCK_FORMAT,
    images: sortedBy(images, ({ source }) => source),
    binaries: sortedBy(binaries, describeDownload),
    files: sortedBy(files, ({ kind, name }) => `${kind} ${name}`),
  });
  return `${JSON.stringify(lock, null, 2)}\n`;
}

/** The layers, binaries and files: all of a bundle but its small manifests. */
export function payloadOf({ carriesImages, images, binaries, files }: Lock): string[] {
  return [
    ...(carriesImages ? images : []).flatMap(({ platforms }) => platforms.flatMap(({ layers }) => layers)),
    ...[...binaries.flatMap((each) => each.files), ...files].map((file) => file.digest),
  ];
}

/** Two core images with the same content point to a mistaken `docker tag` or the like. */
export function refuseIdenticalImages(images: Pick<LockedImage, "role" | "source" | "platforms">[]): Failure[] {
  const core = images.filter(({ role }) => role !== "extra");
  return core.flatMap((a, index) =>
    core.slice(index + 1).flatMap((b) => {
      const shared = a.platforms.find(({ config }) => b.platforms.some((other) => other.config === config))?.digest;
      if (!shared) return [];
      return new Failure(
        `${a.source} and ${b.source} are the same image`,
        `both are ${shared}, so one of the tags points to the wrong image`,
        "correct the tag at the source, then run `airlock bundle create --update`",
      );
    }),
  );
}

export function findDownload(lock: Lock | undefined, wanted: BinaryDownload): LockedDownload | undefined {
  return lock?.binaries.find((locked) => describeDownload(locked) === describeDownload(wanted));
}

/** The containerd of nodes whose spec names no version. A cluster keeps what its lock has. */
export function containerdFor(lock: Lock | undefined): string {
  const hasFirst = lock?.binaries.some(({ name, version }) => name === "containerd" && version === FIRST_CONTAINERD);
  return lock?.containerd ?? (hasFirst ? FIRST_CONTAINERD : NEW_CONTAINERD);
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

  release(version: string): Release {
    return releaseOf(version, this.lock.kubernetes);
  }

  get sources(): Pick<PlannedImage, "source">[] {
    return this.lock.images;
  }

  get containerd(): string {
    return containerdFor(this.lock);
  }

  /** The plan with its digests. */
  pin(plan: PlannedImage[], architectures: Architecture[] = []): PinnedImage[] {
    const pinned = plan.flatMap((planned) => {
      const image = this.images.get(planned.source);
      if (!image) this.missing.add(planned.source);
      for (const needed of image ? architectures : []) {
        if (!image?.platforms.some((each) => each.architecture === needed))
          this.missing.add(`${planned.source} for ${needed}`);
      }
      return image ? [{ ...image, ...planned }] : [];
    });
    failIfAny(refuseIdenticalImages(pinned));
    return pinned;
  }

  /** Paths come from Airlock's own table, so a lock cannot put a file anywhere else. */
  programs(wanted: BinaryDownload): Binary[] {
    const { folder } = ORIGINS[wanted.name];
    const files = findDownload(this.lock, wanted)?.files;
    return binariesOf(wanted).map((name) => {
      const file = files?.find((candidate) => candidate.name === name);
      if (!file) this.missing.add(`${files ? `${name} of ` : ""}${describeDownload(wanted)}`);
      return { path: `${folder}/${name}`, digest: file?.digest ?? "" };
    });
  }

  /** The program of a download that a lock need not have. */
  programIfAny(wanted: BinaryDownload): Binary | undefined {
    return findDownload(this.lock, wanted) && this.programs(wanted)[0];
  }

  /** The `.deb` and `.rpm` files, less those whose names give another architecture. */
  systemPackages(architecture: Architecture): SystemPackage[] {
    const other = architecture === "amd64" ? /[_.](arm64|aarch64)\./ : /[_.](amd64|x86_64)\./;
    return this.lock.files
      .filter(({ kind, name }) => kind === "package" && !other.test(name))
      .map(({ name, digest }) => ({ name, digest }));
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
