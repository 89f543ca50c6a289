import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readLock } from "../../src/bundle/lock-file";
import type { Lab } from "../lab/lab";
import { scratchFolder } from "./cluster-file";

export const FAULTS = {
  cut: (bytes: Buffer) => bytes.subarray(0, bytes.length >> 1),
  empty: () => Buffer.alloc(0),
  longer: (bytes: Buffer) => Buffer.concat([bytes, Buffer.from("\n")]),
  altered: (bytes: Buffer) => Buffer.from(bytes).reverse(),
};

/** Below the root of Distribution's storage. */
export const pathOf = (digest: string) =>
  `docker/registry/v2/blobs/sha256/${digest.slice(7, 9)}/${digest.slice(7)}/data`;

/** A registry's files, to be damaged behind its back. */
export function storage() {
  const rootdirectory = scratchFolder();
  const at = (digest: string) => join(rootdirectory, pathOf(digest));
  return {
    config: { filesystem: { rootdirectory } },
    pathOf,
    /** Gives the way to undo it. */
    damage(digest: string, fault: (bytes: Buffer) => Buffer) {
      const sound = readFileSync(at(digest));
      writeFileSync(at(digest), fault(sound));
      return () => writeFileSync(at(digest), sound);
    },
    remove: (path: string) => rmSync(join(rootdirectory, path)),
  };
}

const lockOf = (lab: Lab) => readLock(join(lab.folder, `${lab.name}.lock.json`));
export const lockedImages = (lab: Lab) => lockOf(lab).images;
export const lockedProgram = (lab: Lab, name: string) =>
  lockOf(lab)
    .binaries.flatMap(({ files }) => files)
    .filter((file) => file.name === name)[0].digest;
export const lockedBusybox = (lab: Lab) => lockedImages(lab).filter(({ source }) => source.endsWith(lab.busybox))[0];
