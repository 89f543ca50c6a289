import { posix } from "node:path";
import { Failure, messageOf } from "../../base";
import type { BinaryDownload } from "../../images/downloads";
import { binariesOf, describeDownload, fillLocation, ORIGINS } from "../../images/downloads";
import { findDownload, type LockedDownload } from "../../images/lock";
import type { Blob } from "../../oci/content";
import { elfArchitecture } from "../../oci/executable";
import { eachEntry } from "../../oci/root-fs";
import type { Store } from "../store";
import { type Download, download, type Gathering, startOf } from "./download";

type Files = LockedDownload["files"];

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

async function binariesIn(store: Store, blob: Blob, wanted: BinaryDownload, fix: string): Promise<Files> {
  const [{ archive }, programs] = [ORIGINS[wanted.name], binariesOf(wanted)];
  const refuse = (reason: string, remedy = fix): Failure =>
    new Failure(`cannot bundle ${describeDownload(wanted)}`, reason, remedy);
  const found = archive
    ? await unpack(store, blob.digest, programs).catch((error: unknown) => {
        throw error instanceof Failure ? error : refuse(`it cannot be unpacked as a .tar.gz: ${messageOf(error)}`);
      })
    : programs.map((name) => ({ name, ...blob }));
  const lacking = programs.filter((name) => !found.some((candidate) => candidate.name === name));
  if (lacking.length > 0)
    throw refuse(
      `the archive holds no file named ${lacking.join(" or ")}`,
      lacking.every((name) => wanted.more?.includes(name))
        ? "take that out of runtime.cniPlugins, or raise runtime.cniPluginsVersion"
        : fix,
    );
  const files: Files = [];
  for (const name of programs) {
    const named = found.filter((candidate) => candidate.name === name);
    // An archive may have a config or a completion under the same name. And an error page, or a build for another
    // processor, would otherwise show only on the node.
    const builds = await Promise.all(named.map(async ({ digest }) => elfArchitecture(await startOf(store, digest))));
    const file = named[builds.indexOf(wanted.architecture)];
    if (!file) throw refuse(`${name} is not a Linux binary for ${wanted.architecture}`);
    files.push(file);
  }
  return files;
}

/** `override` is where it comes from, in place of its official location. */
export function downloadOf(wanted: BinaryDownload, override?: string): Download {
  const { url, checksum } = ORIGINS[wanted.name];
  return {
    name: describeDownload(wanted),
    location: fillLocation(override ?? url, wanted),
    checksum: override || !checksum ? undefined : fillLocation(checksum, wanted),
    fix: `check the version, or set upstream.binaries.${wanted.name}`,
  };
}

/** Locks the binaries of one download. */
export async function gatherBinaries(
  gathering: Gathering,
  wanted: BinaryDownload,
  override?: string,
): Promise<LockedDownload> {
  const { store, lock, complete, isUpdated } = gathering;
  const locked = isUpdated(wanted.name) ? undefined : findDownload(lock, wanted);
  const kept = binariesOf(wanted).map((name) => locked?.files.find((file) => file.name === name));
  if (locked && kept.every((file) => file !== undefined)) {
    const isHeld = async (): Promise<boolean> =>
      (await Promise.all(kept.map(({ digest }) => store.has(digest)))).every(Boolean);
    if (!complete || (await isHeld())) return { ...locked, files: kept };
  }
  const { name, version, architecture } = wanted;
  const from = { ...downloadOf(wanted, override), digest: locked?.digest };
  return download(gathering, from, async (blob) => ({
    ...{ name, version, architecture },
    digest: blob.digest,
    files: await binariesIn(store, blob, wanted, from.fix),
  }));
}
