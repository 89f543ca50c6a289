import { type Blob, blobsOf, type Manifest } from "../content";
import type { Meter } from "../meter";
import { type Repository, Unreadable } from "./client";

/** Content that a registry says it has, and cannot serve. */
export interface Damage {
  /** Of the repository in which it was seen. */
  path: string;
  kind: "blob" | "manifest";
  digest: string;
  /** Such as "has 5 bytes, not 9". */
  fault: string;
  /** A check of sizes alone does not find it. */
  needsHash?: boolean;
}

/** What is wrong with one image. */
export interface Integrity {
  /** The first part that is not there. */
  lacks?: string;
  damage: Damage[];
}

/** What a registry has under one name. */
export interface TagState extends Integrity {
  /** What the name leads to. */
  digest?: string;
  /** Whether that is some other image. */
  foreign: boolean;
}

export const describeDamage = ({ kind, digest, fault }: Damage): string => `the ${kind} ${digest} ${fault}`;

/** Compares what a registry serves with what its manifests say, and writes nothing. */
export class BlobChecker {
  private readonly sound = new Set<string>();

  /** With `hash` it reads every byte of a blob, and otherwise only the last. */
  constructor(
    private readonly hash: boolean = false,
    private readonly meter?: Meter,
  ) {}

  async blob(repository: Repository, blob: Blob): Promise<Integrity> {
    const { digest, size } = blob;
    const key = `${repository.describe()} ${digest}`;
    if (this.sound.has(key)) return { damage: [] };
    const damaged = (fault: string, needsHash?: boolean): Integrity => ({
      damage: [{ path: repository.path, kind: "blob", digest, fault, needsHash }],
    });
    const found = await repository.servedSize(blob);
    if (found === undefined) return { lacks: `the blob ${digest}`, damage: [] };
    if (found === "cut") return damaged(`ends before its ${size} bytes`);
    if (found !== size) return damaged(`has ${found} bytes, not ${size}`);
    if (this.hash) {
      this.meter?.expect(size);
      if ((await repository.hashOf(digest, this.meter)) !== digest) return damaged("does not match its digest", true);
    }
    this.sound.add(key);
    return { damage: [] };
  }

  /** One manifest, and the blobs that it names. An index's children are the caller's to choose. */
  async manifest(repository: Repository, digest: string): Promise<Integrity & { manifest?: Manifest }> {
    let manifest: Manifest | undefined;
    try {
      manifest = await repository.storedManifest(digest);
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      return { damage: [{ path: repository.path, kind: "manifest", digest, fault: error.fault }] };
    }
    if (!manifest) return { lacks: `the manifest ${digest}`, damage: [] };
    const parts: Integrity[] = [];
    for (const blob of blobsOf(manifest)) parts.push(await this.blob(repository, blob));
    return { ...together(parts), manifest };
  }

  /** A manifest and all below it. Digests cannot form a cycle, so it ends. */
  async tree(repository: Repository, digest: string): Promise<Integrity> {
    const root = await this.manifest(repository, digest);
    const parts: Integrity[] = [root];
    for (const child of root.manifest?.document.manifests ?? []) parts.push(await this.tree(repository, child.digest));
    return together(parts);
  }
}

export function together(parts: Integrity[]): Integrity {
  return { lacks: parts.find(({ lacks }) => lacks)?.lacks, damage: parts.flatMap(({ damage }) => damage) };
}
