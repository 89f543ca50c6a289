import { createReadStream, existsSync } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { expandPath, Failure, hexOf, isUrl, sha256 } from "../../base";
import type { Lock } from "../../images/lock";
import { type Blob, readSmall } from "../../oci/content";
import type { Http } from "../../oci/registry/http";
import { answerOf, bodyOf, type Response, rangeFrom, restOf, shown } from "../../oci/registry/response";
import { retrying } from "../../oci/registry/retry";
import type { Store } from "../store";
import { writeWhole } from "../whole-file";

/** What the steps of `airlock lock` and `airlock bundle create` share. */
export interface Gathering {
  store: Store;
  http: Http;
  /** As `upstream.sites`. */
  sites: Record<string, string>;
  /** The lock to follow. */
  lock?: Lock;
  /** Whether the user has asked to resolve this again. */
  isUpdated(name: string): boolean;
  /** Whether the store must hold everything afterwards, and not only what it takes to learn the digests. */
  complete: boolean;
  /** Something that the user must read. */
  note(text: string): void;
}

export interface Download {
  /** For messages and for `--update`. */
  name: string;
  location: string;
  /** Where its SHA-256 is published. */
  checksum?: string;
  /** What the lock says of it. */
  digest?: string;
  fix: string;
}

/** The URL to request, after `upstream.sites` is applied. */
export function addressOf(location: string, sites: Gathering["sites"]): URL {
  const url = new URL(location);
  const site = Object.hasOwn(sites, url.host) ? sites[url.host] : undefined;
  return site ? new URL(site.replace(/\/*$/, "") + url.pathname + url.search) : url;
}

async function get({ http, sites }: Gathering, location: string, fix: string, offset: number = 0): Promise<Response> {
  const url = addressOf(location, sites);
  const response = await http.send(url, { headers: rangeFrom(offset) });
  if (response.statusCode === 200 || response.statusCode === 206) return response;
  throw new Failure(`cannot download ${shown(url)}`, await answerOf(response), fix);
}

export async function sizeOfFile(location: string, fix: string): Promise<number> {
  const file = expandPath(location);
  const found = existsSync(file) ? await stat(file) : undefined;
  if (found?.isFile()) return found.size;
  throw new Failure(`cannot read ${location}`, found ? "it is not a file" : "there is no such file", fix);
}

async function transfer(gathering: Gathering, { location, digest, fix }: Download): Promise<Blob> {
  const { store } = gathering;
  if (isUrl(location))
    return store.download(async (offset) => restOf(await get(gathering, location, fix, offset), offset), digest);
  const size = await sizeOfFile(location, fix);
  return store.download(async () => ({
    bytes: createReadStream(expandPath(location), { highWaterMark: 2 ** 20 }),
    offset: 0,
    size,
  }));
}

export function changedFailure(name: string, found: string, locked: string): Failure {
  return new Failure(
    `cannot bundle ${name}`,
    `it is now ${found}, and the lock says ${locked}`,
    `if you trust the new one, add --update ${name.split(" ")[0]}`,
  );
}

/** Puts a file or a URL into the store, checks it, and gives what `accept` makes of it. */
export async function download<T>(
  gathering: Gathering,
  wanted: Download,
  accept: (blob: Blob) => Promise<T>,
): Promise<T> {
  const { store } = gathering;
  const { name, location, checksum, digest, fix } = wanted;
  // An interrupted run has written no lock, so it notes here what it had fetched and accepted.
  const receipt = store.scratch(`receipt-${sha256(location)}`);
  const isFresh = gathering.isUpdated(name.split(" ")[0] ?? "");
  const earlier = digest ?? (isFresh ? undefined : await readFile(receipt, "utf8").catch(() => undefined));
  if (isUrl(location) && earlier && (await store.has(earlier)))
    return accept({ digest: earlier, size: await store.sizeOf(earlier) });

  const blob = await transfer(gathering, wanted);
  if (digest && digest !== blob.digest) throw changedFailure(name, blob.digest, digest);
  if (!digest && checksum) {
    const published = await retrying(async () =>
      readSmall(bodyOf(await get(gathering, checksum, fix)), "a checksum file"),
    );
    if (!published.includes(hexOf(blob.digest)))
      throw new Failure(`cannot bundle ${name}`, "the download does not match its published checksum", "try again");
  }
  const accepted = await accept(blob);
  if (isUrl(location)) await writeWhole(receipt, blob.digest);
  return accepted;
}

export async function startOf(store: Store, digest: string): Promise<Buffer> {
  for await (const start of await store.open(digest)) return start;
  return Buffer.alloc(0);
}
