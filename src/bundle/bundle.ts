import { existsSync } from "node:fs";
import { type Lock, LockReader, parseLock, RELOCK } from "../images/lock";
import { Layout } from "../oci/layout";
import { Failure, requireFormat } from "../spec/failure";
import { expandPath, readText } from "../spec/paths";

export const BUNDLE_FORMAT = 1;
/** On the layout's index. */
export const FORMAT_ANNOTATION = "io.airlock.bundle.format";

export function readLock(file: string): Lock {
  return parseLock(readText(file, "the lock", RELOCK), file);
}

/** Takes digests from a lock file, and fails with a list of all that it lacks. */
export function fromLock<T>(file: string, read: (lock: LockReader) => T): T {
  const reader = new LockReader(readLock(file), file);
  const result = read(reader);
  reader.requireComplete();
  return result;
}

export async function openBundle(path: string): Promise<Layout> {
  if (!existsSync(expandPath(path)))
    throw new Failure(`cannot open the bundle ${path}`, "there is no such file or folder", RELOCK);
  const layout = await Layout.open(expandPath(path), RELOCK);
  const format = (await layout.index())?.document.annotations?.[FORMAT_ANNOTATION];
  if (format === undefined) {
    throw new Failure(
      `cannot open the bundle ${path}`,
      "it is not an Airlock bundle",
      "name another path under `bundle`",
    );
  }
  requireFormat(`the bundle ${path}`, Number(format), BUNDLE_FORMAT);
  return layout;
}
