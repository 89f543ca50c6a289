import { posix } from "node:path";
import { findPackage, type LockedPackage } from "../images/lock";
import { describePackage, fillLocation, ORIGINS, type Package } from "../images/packages";
import type { Blob } from "../oci/content";
import { elfArchitecture } from "../oci/executable";
import { eachEntry } from "../oci/root-fs";
import { Failure, messageOf } from "../spec/failure";
import { download, type Gathering, startOf } from "./gathering";
import type { Store } from "./store";

type Files = LockedPackage["files"];

/** Archives are opened here, so that the lock has a digest for each file that a node gets, and nodes need no tar. */
async function unpack(store: Store, digest: string, programs: string[]): Promise<Files> {
  const files: Files = [];
  await eachEntry(await store.open(digest), (header, content) => {
    const name = posix.basename(header.name);
    if (header.type !== "file" || !programs.includes(name)) return undefined;
    return store.add(content).then((blob) => void files.push({ name, ...blob }));
  });
  return files;
}

async function programsIn(store: Store, blob: Blob, wanted: Package, fix: string): Promise<Files> {
  const { archive, programs } = ORIGINS[wanted.name];
  const refuse = (reason: string): Failure => new Failure(`cannot bundle ${describePackage(wanted)}`, reason, fix);
  const found = archive
    ? await unpack(store, blob.digest, programs).catch((error: unknown) => {
        throw error instanceof Failure ? error : refuse(`it cannot be unpacked as a .tar.gz: ${messageOf(error)}`);
      })
    : programs.map((name) => ({ name, ...blob }));
  const files: Files = [];
  for (const name of programs) {
    const file = found.find((candidate) => candidate.name === name);
    if (!file) throw refuse(`the archive holds no file named ${name}`);
    // An error page or a build for another processor would otherwise show only on the node.
    if (elfArchitecture(await startOf(store, file.digest)) !== wanted.architecture)
      throw refuse(`${name} is not a Linux program for ${wanted.architecture}`);
    files.push(file);
  }
  return files;
}

/** Locks one download's programs. `override` is where it comes from, in place of its official location. */
export async function gatherPackage(gathering: Gathering, wanted: Package, override?: string): Promise<LockedPackage> {
  const { store, lock, complete, isUpdated } = gathering;
  const locked = isUpdated(wanted.name) ? undefined : findPackage(lock, wanted);
  if (locked && (!complete || (await Promise.all(locked.files.map(({ digest }) => store.has(digest)))).every(Boolean)))
    return locked;
  const { url, checksum } = ORIGINS[wanted.name];
  const fix = `check the version, or set upstream.binaries.${wanted.name}`;
  const from = {
    name: describePackage(wanted),
    location: fillLocation(override ?? url, wanted),
    checksum: override || !checksum ? undefined : fillLocation(checksum, wanted),
    digest: locked?.digest,
    fix,
  };
  return download(gathering, from, async (blob) => ({
    ...wanted,
    digest: blob.digest,
    files: await programsIn(store, blob, wanted, fix),
  }));
}
