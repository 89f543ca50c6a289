import { createReadStream, statSync } from "node:fs";
import { renderInOrder } from "../addons/order";
import { isLocal, locationOf, type Rendered, renderAddon } from "../addons/render";
import { expandPath, Failure, isUnknown, isUrl } from "../base";
import { RELOCK } from "../images/lock";
import { readSmall } from "../oci/content";
import type { AddonSource } from "../spec/schema/addon";
import { openBundle } from "./bundle";
import { entryOf, MAX_PACKED_BYTES, packChart } from "./gather/addon";
import { originOf } from "./gather/file";
import { lockIfAny } from "./lock-file";

// A bundle holds each add-on's source as one file: a packaged chart, or a manifest.

export interface AddonArtifacts {
  kubernetesVersion: string;
  bundle: string;
  lock: string;
}

export const isInBundle = (source: AddonSource): boolean => source.fromBundle || !isLocal(source);

/** The lock has no paths, so a mistyped one looks like files that were left on the connected machine. */
export function fallbackNotes(sources: AddonSource[]): string[] {
  return sources
    .filter((source) => !source.fromBundle && !isUrl(locationOf(source)) && !isLocal(source))
    .map(
      (source) =>
        `The add-on ${source.name} is taken from the bundle, since ${locationOf(source)} does not exist. If that is meant, set fromBundle: true on it.`,
    );
}

async function fromBundle(source: AddonSource, { bundle, lock }: AddonArtifacts): Promise<Buffer> {
  const location = locationOf(source);
  const { name } = entryOf(source);
  const file = lockIfAny(lock)?.files.find((each) => each.name === name);
  const { url, query } = originOf(location);
  const isStale = url && (url !== file?.url || query !== file.query);
  if (file && !isStale)
    return readSmall(await (await openBundle(bundle)).open(file.digest), location, MAX_PACKED_BYTES);
  const what = `the add-on ${source.name}: cannot read ${location.replace(/\?.*|(?<=\/\/)[^/]*@/g, "")}`;
  if (isUrl(location) || source.fromBundle) throw new Failure(what, `the lock ${lock} does not have it`, RELOCK);
  throw new Failure(what, "there is no such file or folder, and the lock has no copy", "correct its path");
}

async function localChart(source: AddonSource): Promise<Buffer> {
  const path = expandPath(locationOf(source));
  return statSync(path).isDirectory() ? packChart(source) : readSmall(createReadStream(path), path, MAX_PACKED_BYTES);
}

/** From the local files where they exist, and else from the bundle. It never asks the network. */
export async function readAddon(
  source: AddonSource,
  artifacts: AddonArtifacts,
  earlierApis: string[],
): Promise<Rendered> {
  const packed = await (isInBundle(source)
    ? fromBundle(source, artifacts)
    : source.chart
      ? localChart(source)
      : undefined);
  const lock = isUnknown(artifacts.lock) ? undefined : lockIfAny(artifacts.lock);
  const firstLock = lock && !lock.searchedAddons ? lock.images.map((each) => each.source) : undefined;
  const { kubernetesVersion } = artifacts;
  return renderAddon(source, { kubernetesVersion, packed, earlierApis, firstLock, env: process.env });
}

export const readAddons = (sources: AddonSource[], artifacts: AddonArtifacts): Promise<Rendered[]> =>
  renderInOrder(sources, (source, apis) => readAddon(source, artifacts, apis));

/** With the images that the next lock will have, where the present one is from the first release. */
export const asRelocked = (addon: Rendered): Rendered => ({ ...addon, images: [...addon.images, ...addon.unlocked] });
