import { createReadStream, statSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { createGunzip, gzipSync } from "node:zlib";
import { renderInOrder } from "../addons/order";
import { isLocal, locationOf, manifestTexts, type Rendered, type RenderOptions, renderAddon } from "../addons/render";
import { runTool } from "../addons/tools";
import { expandPath, Failure, inScratchFolder, isUnknown, isUrl } from "../base";
import { type LockedFile, RELOCK } from "../images/lock";
import { tarStream } from "../oci/archive";
import { readSmall } from "../oci/content";
import type { AddonSource } from "../spec/schema/addon";
import { openBundle } from "./bundle";
import type { Gathering } from "./gather/download";
import { gatherFile, originOf } from "./gather/file";
import type { Upstreams } from "./gather/upstreams";
import { lockIfAny } from "./lock-file";

// A bundle holds each add-on's source as one file: a packaged chart, or a manifest.

const MAX_PACKED_BYTES = 64 * 2 ** 20;

export interface AddonArtifacts {
  kubernetesVersion: string;
  bundle: string;
  lock: string;
}

function entryOf({ name, chart }: AddonSource): Pick<LockedFile, "kind" | "name"> {
  return chart ? { kind: "chart", name: `addon-${name}.tgz` } : { kind: "manifest", name: `addon-${name}.yaml` };
}

/** Packed again with no times in it, so that an unchanged chart leaves the lock unchanged. */
function packChart(source: AddonSource): Promise<Buffer> {
  return inScratchFolder(async (folder) => {
    const command = ["helm", "package", expandPath(locationOf(source)), `--destination=${folder}`];
    await runTool([command], `the add-on ${source.name}: cannot package the chart ${source.chart}`);
    const entries = (require("tar-stream") as typeof import("tar-stream")).extract();
    createReadStream(join(folder, (await readdir(folder))[0] ?? ""))
      .pipe(createGunzip())
      .pipe(entries);
    const tar = tarStream(async (add) => {
      for await (const entry of entries) await add({ name: entry.header.name }, await buffer(entry));
    });
    return gzipSync(await buffer(tar));
  });
}

export async function gatherAddon(
  gathering: Gathering,
  upstreams: Upstreams,
  source: AddonSource,
  options: Pick<RenderOptions, "kubernetesVersion" | "earlierApis">,
): Promise<{ file: LockedFile; rendered: Rendered }> {
  const { store, note } = gathering;
  const location = locationOf(source);
  const isFolder = isLocal(source) && statSync(expandPath(location)).isDirectory();
  const pack = async (): Promise<Buffer> =>
    source.chart
      ? packChart(source)
      : Buffer.from((await manifestTexts(source)).map(([, text]) => text).join("\n---\n"));
  const file = isFolder
    ? { ...entryOf(source), ...(await store.add([await pack()])) }
    : await gatherFile({ ...gathering, complete: true }, upstreams, {
        ...entryOf(source),
        location,
        fix: "correct its entry under addons",
      });
  const packed = await readSmall(await store.open(file.digest), location, MAX_PACKED_BYTES);
  const rendered = await renderAddon(source, { ...options, packed, env: process.env });
  if (!source.chart && rendered.objects.some(({ kind, data, stringData }) => kind === "Secret" && (data || stringData)))
    note(`The add-on ${source.name} holds a Secret, and the bundle carries it unencrypted.`);
  return { file, rendered };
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
