import { createLock, type LockOptions } from "../bundle/create";
import { loadClusterFile } from "../spec/file/cluster-file";
import { note, print, progress } from "./terminal";

export type LockFlags = Pick<LockOptions, "update" | "sign">;

export async function lock(file: string, flags: LockFlags): Promise<void> {
  const spec = loadClusterFile(file);
  const { images, binaries, files } = await createLock(spec, file, { ...flags, note, meter: progress("downloading") });
  print(`Wrote ${spec.lock}: ${images.length} images, ${binaries.length} binary downloads, ${files.length} files.`);
}
