import { mkdir, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { expandPath, pathExists, readText } from "../base";
import { architecturesOf } from "../images/downloads";
import { type Lock, LockReader, type PinnedImage, parseLock, RELOCK } from "../images/lock";
import { planImages } from "../images/plan";
import { pullUrlsOf } from "../render/registry";
import type { ImagePolicy, LocatedSpec } from "../spec/schema/cluster";
import { requireSignature } from "./signature";
import { writeWhole } from "./whole-file";

/** A lock as it is stored. Its text has plain line ends, however it was checked out. */
export interface SignedLock {
  lock: Lock;
  text: string;
  signature?: string;
}

export function readSignedLock(file: string): SignedLock {
  const text = readText(file, "the lock", RELOCK);
  const lock = parseLock(text, file);
  return { lock, text, signature: pathExists(`${file}.sig`) ? readText(`${file}.sig`, "the signature") : undefined };
}

export function readLock(file: string, publicKeyFile?: string): Lock {
  const { lock, text, signature } = readSignedLock(file);
  if (publicKeyFile) requireSignature(`the lock ${file}`, text, signature, publicKeyFile);
  return lock;
}

/** Takes digests from a lock file, and fails with a list of all that it lacks. */
export function fromLock<T>(file: string, read: (lock: LockReader) => T, publicKeyFile?: string): T {
  const reader = new LockReader(readLock(file, publicKeyFile), file);
  const result = read(reader);
  reader.requireComplete();
  return result;
}

export async function writeLock(file: string, { text, signature }: SignedLock): Promise<void> {
  const path = expandPath(file);
  await mkdir(dirname(path), { recursive: true });
  await writeWhole(path, text);
  await (signature ? writeWhole(`${path}.sig`, signature) : rm(`${path}.sig`, { force: true }));
}

export function lockedPlan(spec: LocatedSpec, policy: ImagePolicy): PinnedImage[] {
  const [url] = pullUrlsOf(spec.mirror);
  const read = (lock: LockReader): PinnedImage[] =>
    lock.pin(planImages(lock.release(spec.kubernetesVersion), policy, url), architecturesOf(spec));
  return fromLock(spec.lock, read, spec.publicKeyFile);
}

export const lockIfAny = (file: string): Lock | undefined => (pathExists(file) ? readLock(file) : undefined);
