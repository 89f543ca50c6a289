import { createReadStream, existsSync } from "node:fs";
import { posix } from "node:path";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import { extract } from "tar-stream";
import type { LockedPackage } from "../images/lock";
import { describePackage, fillLocation, ORIGINS, type Package } from "../images/packages";
import { type Descriptor, manifestOf, OCI_MANIFEST, readSmall } from "../oci/content";
import { type Http, shown } from "../oci/http";
import { Failure, messageOf } from "../spec/failure";
import { expandPath, isUrl } from "../spec/paths";
import type { Architecture } from "../spec/schema";
import type { Store } from "./store";

type Files = LockedPackage["files"];

const ELF_MAGIC = "7f454c46";
const ELF_MACHINES: Record<Architecture, number> = { amd64: 0x3e, arm64: 0xb7 };

async function download(http: Http, location: string, fix: string): Promise<AsyncIterable<Buffer>> {
  if (!isUrl(location)) {
    if (existsSync(expandPath(location))) return createReadStream(expandPath(location), { highWaterMark: 2 ** 20 });
    throw new Failure(`cannot read ${location}`, "there is no such file", fix);
  }
  const url = new URL(location);
  const { statusCode, body } = await http.send(url);
  if (statusCode === 200) return body;
  body.resume();
  throw new Failure(`cannot download ${shown(url)}`, `the server answered ${statusCode}`, fix);
}

/** Archives are opened here, so that the lock has a digest for each file that a node gets, and nodes need no tar. */
async function unpack(store: Store, digest: string, programs: string[]): Promise<Files> {
  const files: Files = [];
  const entries = extract();
  const collect = async (): Promise<void> => {
    for await (const entry of entries) {
      const name = posix.basename(entry.header.name);
      if (entry.header.type === "file" && programs.includes(name))
        files.push({ name, ...(await store.add(entry as AsyncIterable<Buffer>)) });
      else entry.resume();
    }
  };
  await Promise.all([pipeline(await store.layout.open(digest), createGunzip(), entries), collect()]);
  return files;
}

/** An error page or a build for another processor would otherwise show only on the node. */
async function runsOn(store: Store, digest: string, architecture: Architecture): Promise<boolean> {
  for await (const start of (await store.layout.open(digest)) as AsyncIterable<Buffer>) {
    return (
      start.length >= 20 &&
      start.toString("hex", 0, 4) === ELF_MAGIC &&
      start.readUInt16LE(18) === ELF_MACHINES[architecture]
    );
  }
  return false;
}

async function fetchPackage(
  store: Store,
  http: Http,
  wanted: Package,
  override?: string,
  locked?: LockedPackage,
): Promise<LockedPackage> {
  const { url, checksum, archive, programs } = ORIGINS[wanted.name];
  const fix = `check the version, or set upstream.binaries.${wanted.name}`;
  const refuse = (reason: string, remedy: string = fix): Failure =>
    new Failure(`cannot bundle ${describePackage(wanted)}`, reason, remedy);
  const blob = await store.add(await download(http, fillLocation(override ?? url, wanted), fix));
  if (locked && locked.digest !== blob.digest) {
    throw refuse(
      `the download is ${blob.digest}, and the lock says ${locked.digest}`,
      "if you trust the new one, add --update",
    );
  }
  if (!locked && !override) {
    const published = await readSmall(await download(http, fillLocation(checksum, wanted), fix), "a checksum file");
    if (!published.includes(blob.digest.slice(7)))
      throw refuse("the download does not match its published checksum", "try again");
  }
  const found = archive
    ? await unpack(store, blob.digest, programs).catch((error: unknown) => {
        throw refuse(`it cannot be unpacked as a .tar.gz: ${messageOf(error)}`);
      })
    : programs.map((name) => ({ name, ...blob }));
  const files: Files = [];
  for (const name of programs) {
    const file = found.find((candidate) => candidate.name === name);
    if (!file) throw refuse(`the archive holds no file named ${name}`);
    if (!(await runsOn(store, file.digest, wanted.architecture)))
      throw refuse(`${name} is not a Linux program for ${wanted.architecture}`);
    files.push(file);
  }
  return { ...wanted, digest: blob.digest, files };
}

/** Puts one download's programs into the bundle, as an OCI artifact with a layer for each. */
export async function gatherPackage(
  store: Store,
  http: Http,
  wanted: Package,
  override?: string,
  known?: LockedPackage,
): Promise<{ entry: Descriptor; locked: LockedPackage }> {
  const present = known && (await Promise.all(known.files.map(({ digest }) => store.has(digest)))).every(Boolean);
  const locked = present ? known : await fetchPackage(store, http, wanted, override, known);
  const manifest = manifestOf({
    schemaVersion: 2,
    mediaType: OCI_MANIFEST,
    artifactType: "application/vnd.airlock.programs.v1",
    config: { mediaType: "application/vnd.oci.empty.v1+json", ...(await store.add([Buffer.from("{}")])) },
    layers: locked.files.map(({ name, digest, size }) => ({
      mediaType: "application/octet-stream",
      digest,
      size,
      annotations: { "org.opencontainers.image.title": name },
    })),
  });
  await store.add([manifest.bytes]);
  const annotations = {
    "org.opencontainers.image.ref.name": `${wanted.name}-${wanted.version}-${wanted.architecture}`,
  };
  return { entry: { ...manifest.descriptor, annotations }, locked };
}
