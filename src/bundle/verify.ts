import { Failure, failIfAny, hexOf, onFailure, sha256 } from "../base";
import { type Lock, type LockedImage, refuseIdenticalImages } from "../images/lock";
import { totalSize } from "../oci/archive";
import type { Blob } from "../oci/content";
import { REF_NAME } from "../oci/layout";
import type { Meter } from "../oci/meter";
import { type Choice, choosePlatform, cutDown } from "../oci/platforms";
import { carriedBy, type Named } from "./attachments";
import { type Bundle, INVENTORY_FILE, LAUNCHER_FILE } from "./bundle";
import { requireRunnable } from "./content-check";
import { artifactsOf, carriedBlobs } from "./contents";
import { type Publisher, requirePublishers } from "./publishers";
import { requireSignature } from "./signature";

const ALTERED = "do not use it; copy the bundle again, or create it again";

/** Airlock goes by the lock's digests, but other tools go by the bundle's names, so the two must agree. */
export function refuseRenamed(bundle: Bundle, images: Named[], all: Named[] = images): Failure[] {
  const held = bundle.images;
  return images.flatMap(({ source, digest }) => {
    const found = held.get(source);
    if (found === digest) return [];
    const other = all.find((image) => image.digest === found)?.source;
    const cause = found
      ? `it holds ${other ?? found} under that name, and the lock says ${digest}`
      : "it has no image of that name";
    const fix = "bring the bundle that was made with this lock";
    return new Failure(`${bundle.path} does not have the locked ${source}`, cause, fix);
  });
}

export async function requireSigned(bundle: Bundle, publicKeyFile: string): Promise<void> {
  const { text, signature } = await bundle.ownLock();
  requireSignature(`the bundle ${bundle.path}`, text, signature, publicKeyFile);
}

async function refuseMismatches(bundle: Bundle, lock: Lock): Promise<Failure[]> {
  const altered = (cause: string): Failure => new Failure(`${bundle.path} does not match its lock`, cause, ALTERED);
  const images = carriedBy(lock);
  const wanted = new Map([...artifactsOf(lock)].map(([name, { descriptor }]) => [name, descriptor.digest]));
  const failures = refuseRenamed(bundle, images);
  for (const { digest, annotations = {} } of bundle.root.document.manifests ?? []) {
    const name = annotations[REF_NAME] ?? digest;
    if (
      images.some((image) => image.source === name && (image.digest === digest || bundle.images.get(name) === digest))
    )
      continue;
    if (wanted.get(name) === digest) wanted.delete(name);
    else failures.push(altered(`it has ${name} as ${digest}, which the lock does not name`));
  }
  for (const name of wanted.keys()) failures.push(altered(`it lacks the locked ${name}`));

  const beside = await bundle.sideFiles();
  const launcher = beside[LAUNCHER_FILE];
  if ((launcher && sha256(launcher)) !== lock.files.find(({ kind }) => kind === "launcher")?.digest)
    failures.push(altered(`its ${LAUNCHER_FILE} is not the locked one`));
  const listed = new Set(beside[INVENTORY_FILE]?.toString().match(/\b[0-9a-f]{64}(?=")/g));
  const expected = [
    ...lock.images.map(({ sourceDigest }) => ({ digest: sourceDigest })),
    ...lock.binaries.flatMap(({ files }) => files),
    ...lock.files,
  ];
  if (expected.some(({ digest }) => !listed.has(hexOf(digest))))
    failures.push(altered(`its ${INVENTORY_FILE} leaves something out`));
  return failures;
}

function usersOf(digest: string, { images, binaries, files }: Lock): string[] {
  return [
    ...images.filter(({ platforms }) => JSON.stringify(platforms).includes(digest)).map(({ source }) => source),
    ...[...binaries.flatMap((each) => each.files), ...files]
      .filter((file) => file.digest === digest)
      .map(({ name }) => name),
  ];
}

/** Reads every byte of a bundle or a delta, and fails with all that is wrong. Returns its blobs. */
export async function verifyBundle(bundle: Bundle, meter: Meter, publicKeyFile?: string): Promise<Blob[]> {
  if (publicKeyFile) await requireSigned(bundle, publicKeyFile);
  const { lock } = await bundle.requireUncut().ownLock();
  failIfAny([...refuseIdenticalImages(lock.images), ...(await refuseMismatches(bundle, lock))]);
  const blobs = await carriedBlobs(bundle, lock);
  meter.expect(totalSize(blobs));
  const failures: Failure[] = [];
  for (const { digest } of blobs) {
    try {
      for await (const _ of meter.count(await bundle.open(digest)));
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      const users = usersOf(digest, lock).join(", ");
      failures.push(new Failure(error.what, `${error.reason}${users && `; it is part of ${users}`}`, error.fix));
    }
  }
  failIfAny(failures);
  if (!bundle.base && lock.carriesImages) await requireRunnable(lock.images, () => bundle, "in the bundle");
  return blobs;
}

/** A signature is on `sourceDigest`, and the nodes get what the lock's other digests name. */
async function requireSignedContent(bundle: Bundle, image: LockedImage): Promise<void> {
  const original = await bundle.manifest(image.sourceDigest);
  const choices: Choice[] = [];
  for (const { architecture, digest } of image.platforms) {
    // The bundle has been read whole, so a manifest that it lacks is one that the lock does not name.
    const choice = await choosePlatform(bundle, original, architecture, new Set()).catch(onFailure(() => undefined));
    if (choice?.manifest.descriptor.digest === digest) choices.push(choice);
  }
  const isWhole = choices.length === image.platforms.length;
  if (isWhole && [image.sourceDigest, cutDown(original, choices).descriptor.digest].includes(image.digest)) return;
  throw new Failure(
    `${image.source} is not what its publisher signed`,
    `the lock names content that is not part of ${image.sourceDigest}`,
    "do not use this bundle; create it again from its sources",
  );
}

/** Checks the publishers' signatures again, from what a full bundle holds. Gives the number of images that need one. */
export async function verifyPublishers(bundle: Bundle, lock: Lock, publishers: Publisher[]): Promise<number> {
  const failures: Failure[] = [];
  let signed = 0;
  for (const image of lock.images) {
    await requirePublishers(bundle, image, publishers)
      .then(async (keys) => {
        if (keys.length > 0) await requireSignedContent(bundle, image);
        signed += Number(keys.length > 0);
      })
      .catch(onFailure((failure) => failures.push(failure)));
  }
  failIfAny(failures);
  return signed;
}
