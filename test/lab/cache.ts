import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { chmod, mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { step } from "./progress";

export const checkout = resolve(__dirname, "../..");
export const labHome = resolve(
  process.env.AIRLOCK_LAB_HOME || join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "airlock-lab"),
);
export const cacheFolder = join(labHome, "cache");

export function fingerprint(value: unknown): string {
  return createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, 10);
}

export function cachePath(name: string, recipe: unknown): string {
  return join(cacheFolder, `${name}-${fingerprint(recipe)}`);
}

const building = new Map<string, Promise<string>>();

/** A folder that `build` fills once for each recipe. It appears whole or not at all. */
export function cached(name: string, recipe: unknown, build: (folder: string) => Promise<unknown>): Promise<string> {
  const path = cachePath(name, recipe);
  if (existsSync(path)) return Promise.resolve(path);
  const work =
    building.get(path) ?? step(`preparing ${name}`, () => fill(path, build)).finally(() => building.delete(path));
  building.set(path, work);
  return work;
}

async function fill(path: string, build: (folder: string) => Promise<unknown>): Promise<string> {
  await mkdir(cacheFolder, { recursive: true });
  const draft = await mkdtemp(`${path}.draft-`);
  try {
    await chmod(draft, 0o755);
    await build(draft);
    await rename(draft, path).catch((error) => {
      // Another process may have finished the same recipe first.
      if (!existsSync(path)) throw error;
    });
    return path;
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
}
