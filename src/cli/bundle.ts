import { mkdir } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, relative } from "node:path";
import { expandPath, Failure, failIfAny, formatBytes, pathExists, quote } from "../base";
import { KIND_NAMES } from "../bundle/attachments";
import { Bundle, LOCK_FILE, openBundle } from "../bundle/bundle";
import { createBundle } from "../bundle/create";
import { createDelta, mergeDelta } from "../bundle/delta";
import { checkSources } from "../bundle/gather/check-sources";
import { exportImages } from "../bundle/image-export";
import { renderInventory } from "../bundle/inventory";
import { readSignedLock, writeLock } from "../bundle/lock-file";
import { joinParts, splitBundle } from "../bundle/parts";
import { readPublishers } from "../bundle/publishers";
import { requireSigned, verifyBundle, verifyPublishers } from "../bundle/verify";
import { writeWhole } from "../bundle/whole-file";
import { describeDownload } from "../images/downloads";
import type { Lock } from "../images/lock";
import { refuseIdleRules, refuseOlderLock } from "../images/signatures";
import { totalSize } from "../oci/archive";
import { loadClusterFile } from "../spec/file/cluster-file";
import type { LocatedSpec, SignaturePolicy } from "../spec/schema/cluster";
import type { LockFlags } from "./lock";
import { note, print, progress, table } from "./terminal";

/** Most commands take a spec, or the bundle itself. */
function locate(path: string): { bundle: string; lock?: string; publicKeyFile?: string; signatures?: SignaturePolicy } {
  return /\.ya?ml$/i.test(path) ? loadClusterFile(path) : { bundle: path };
}

async function checkOnly(spec: LocatedSpec): Promise<void> {
  const { found, failures, unchecked } = await checkSources(spec);
  for (const name of found) print(`found  ${name}`);
  for (const what of unchecked) note(`Not checked: ${what}.`);
  const count = found.length + failures.length;
  if (failures.length > 0)
    throw new Failure(`${failures.length} of ${count} sources are not available:\n${failures.join("\n")}`);
  print(`All ${count} sources are available. Nothing was downloaded or written.`);
}

export async function create(file: string, flags: LockFlags & { check?: boolean }): Promise<void> {
  const spec = loadClusterFile(file);
  if (flags.check) return checkOnly(spec);
  const bytes = await createBundle(spec, file, { ...flags, note, meter: progress("downloading") });
  const signature = pathExists(`${spec.lock}.sig`) ? " with its .sig" : "";
  print(`Wrote ${spec.bundle} (${formatBytes(bytes)}) and ${spec.lock}${signature}. Carry both to the site.`);
}

/** Gives a line for the result. */
async function checkPublishers(bundle: Bundle, lock: Lock, policy: SignaturePolicy): Promise<string> {
  failIfAny([...refuseIdleRules(policy, lock.images), ...refuseOlderLock(policy, lock, `in ${bundle.path}`)]);
  if (policy.require.length === 0) return "";
  if (bundle.base || !lock.carriesImages)
    return "\nThe publishers' signatures were not checked: it does not hold them all.";
  const signed = await verifyPublishers(bundle, lock, readPublishers(policy));
  return `\nThe publishers' signatures are valid, on ${signed} of ${lock.images.length} images.`;
}

export async function verify(path: string, { key }: { key?: string }): Promise<void> {
  const place = locate(path);
  const publicKeyFile = key ?? place.publicKeyFile;
  const bundle = await Bundle.open(place.bundle);
  const blobs = await verifyBundle(bundle, progress("reading"), publicKeyFile);
  const { lock, text, signature } = await bundle.ownLock();
  if (place.lock && readSignedLock(place.lock).text !== text)
    throw new Failure(
      `${place.bundle} was not made with ${place.lock}`,
      "it is undamaged, but was made with a different lock",
      "use the lock file that was written with this bundle",
    );
  const trust = publicKeyFile
    ? `It is signed by ${publicKeyFile}.`
    : signature
      ? "Its signature was not checked; add --key."
      : "It is not signed.";
  const subject = `${place.bundle}${bundle.base ? " (a delta)" : ""}`;
  const contents = `${blobs.length} blobs, ${formatBytes(totalSize(blobs))}${lock.carriesImages ? "" : ", with no images"}`;
  const publishers = place.signatures ? await checkPublishers(bundle, lock, place.signatures) : "";
  print(`${subject} matches the digests in ${place.lock ?? "its own lock"}: ${contents}. ${trust}${publishers}`);
}

export async function inspect(path: string, { format }: { format: string }): Promise<void> {
  const bundle = await Bundle.open(locate(path).bundle);
  const { lock, signature } = await bundle.ownLock();
  const facts = { signed: signature !== undefined, hasImages: bundle.images.size > 0, base: bundle.base };
  if (format === "cyclonedx") return print(renderInventory(lock).trimEnd());
  if (format === "json") return print(JSON.stringify({ ...facts, lock }, null, 2));
  const remarks = [
    facts.signed ? "signed" : "not signed",
    !facts.hasImages && "its images are not in it",
    facts.base && `a delta against the lock ${facts.base}`,
  ];
  print(`${bundle.path}: Kubernetes ${lock.kubernetes.version}; ${remarks.filter(Boolean).join("; ")}\n`);
  print(
    table([
      ...lock.images.flatMap(({ source, platforms, sourceDigest, attachments = [] }) => [
        ["image", `${source} for ${platforms.map((each) => each.architecture).join(", ")}`, sourceDigest],
        ...attachments.map(({ kind, digest }) => [KIND_NAMES[kind], `of ${source}`, digest]),
      ]),
      ...lock.binaries.map((each) => ["binary", describeDownload(each), each.digest]),
      ...lock.files.map(({ kind, name, digest }) => [kind, name, digest]),
    ]),
  );
}

export async function extract(
  path: string,
  { out: given, key, images }: { out: string; key?: string; images?: boolean },
): Promise<void> {
  const [place, out] = [locate(path), expandPath(given)];
  const bundle = await openBundle(place.bundle);
  const publicKeyFile = key ?? place.publicKeyFile;
  if (publicKeyFile) await requireSigned(bundle, publicKeyFile);
  const signed = await bundle.ownLock();
  const archives = images ? await exportImages(bundle, signed.lock, join(out, "images")) : undefined;
  const files = signed.lock.files.filter(({ kind }) => ["manifest", "chart", "package"].includes(kind));
  for (const { kind, name, digest } of files) {
    await mkdir(join(out, `${kind}s`), { recursive: true });
    await writeWhole(join(out, `${kind}s`, name), await bundle.open(digest));
  }
  await writeLock(join(out, LOCK_FILE), signed);
  print(`Wrote the lock${images ? `, ${archives} image archives` : ""} and ${files.length} files to ${given}.`);
}

export async function delta(path: string, { since, out }: { since: string; out: string }): Promise<void> {
  const bundle = await openBundle(locate(path).bundle);
  const bytes = await createDelta(bundle, readSignedLock(since), out, progress("writing"));
  print(`Wrote ${out} (${formatBytes(bytes)}). At the site, run \`airlock bundle merge\` with it.`);
}

export async function merge(
  base: string,
  deltaPath: string,
  { out, key }: { out?: string; key?: string },
): Promise<void> {
  const place = locate(base);
  const signed = await mergeDelta(
    place.bundle,
    deltaPath,
    out ?? place.bundle,
    progress("merging"),
    key ?? place.publicKeyFile,
  );
  const lock = out ? undefined : place.lock;
  if (lock) await writeLock(lock, signed);
  print(`Wrote ${out ?? place.bundle}${lock ? ` and ${lock}` : ""}.`);
}

/** `4G` is decimal, as on a disk's label, and `4GiB` is binary. */
function parseSize(text: string): number {
  const [, amount, unit = "", binary] = /^(\d+(?:\.\d+)?) ?([kmgt]?)(i?)b?$/i.exec(text) ?? [];
  const bytes = Math.floor(
    Number(amount) * (binary ? 1024 : 1000) ** (unit ? "kmgt".indexOf(unit.toLowerCase()) + 1 : 0),
  );
  if (bytes >= 1) return bytes;
  throw new Failure(`cannot read --size ${text}`, "it is not a size", "write one such as 700M, 4G or 2GiB");
}

export async function split(path: string, { size, out }: { size: string; out?: string }): Promise<void> {
  const { bundle } = locate(path);
  const [list, count] = await splitBundle(
    await Bundle.open(bundle),
    parseSize(size),
    out ?? dirname(expandPath(bundle)),
    progress("writing"),
  );
  const shown = isAbsolute(out ?? bundle) ? list : relative(".", list);
  const command = `airlock bundle join ${quote(basename(list))}`;
  print(`Wrote ${count} parts and ${shown}. At the site, put them in one folder and run \`${command}\` there.`);
}

export async function joinCommand(list: string, { out }: { out?: string }): Promise<void> {
  print(`Wrote ${await joinParts(list, progress("joining"), out)}.`);
}
