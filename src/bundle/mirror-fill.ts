import { failIfAny, parseReference } from "../base";
import type { Registry } from "../oci/registry/client";
import type { BlobChecker } from "../oci/registry/damage";
import { type Push, pushImages } from "../oci/registry/push";
import { type BlobRepair, repairBlobs, repairDamaged } from "../oci/registry/repair";
import type { Bundle } from "./bundle";
import { requireRunnable } from "./content-check";
import {
  isInMirror,
  isListed,
  type MirrorContents,
  type MirrorImage,
  refuseUnlessInMirror,
  repositoryFor,
  surveyMirror,
} from "./mirror-survey";
import { refuseRenamed, requireSigned } from "./verify";

/** A damaged manifest hides the state of its blobs, so one repair can reveal more damage. */
const ROUNDS = 3;

async function refuseAltered(bundle: Bundle, images: MirrorImage[], publicKeyFile?: string): Promise<void> {
  if (publicKeyFile) await requireSigned(bundle, publicKeyFile);
  failIfAny(refuseRenamed(bundle, images, (await bundle.ownLock()).lock.images));
}

/** For images that go from the bundle straight to the nodes. */
export async function checkInBundle(bundle: Bundle, images: MirrorImage[], publicKeyFile?: string): Promise<void> {
  await refuseAltered(bundle, images, publicKeyFile);
  await requireRunnable(images, () => bundle, "in the bundle");
}

/** For images that someone else has put there. */
export async function checkAtMirror(client: Registry, images: MirrorImage[]): Promise<void> {
  await requireRunnable(images, (image) => repositoryFor(client, image), "at the mirror");
}

interface Filling {
  /** The result of `surveyMirror`. */
  held: MirrorContents;
  checker: BlobChecker;
  blobRepair: BlobRepair;
  publicKeyFile?: string;
  /** Collects the pushed images, even after a failure. A repaired image is left out, since it may be someone else's. */
  pushed?: MirrorImage[];
}

/** No tag moves until every core image has passed its check. It succeeds only once a new survey finds every image. */
export async function fillMirror(bundle: Bundle, images: MirrorImage[], filling: Filling): Promise<void> {
  const { checker, blobRepair, publicKeyFile, pushed } = filling;
  const { writer, meter } = blobRepair;
  await refuseAltered(bundle, images, publicKeyFile);
  let [wrong, held] = [images, filling.held];
  for (let round = 1; wrong.length > 0; round++) {
    const damage = wrong.flatMap(({ target }) => held.get(target)?.damage ?? []);
    const pushes = wrong
      .filter((image) => !isListed(image, held))
      .map((image) => ({ ...image, repository: repositoryFor(writer, image), tag: parseReference(image.target).tag }));
    await pushImages(bundle, pushes, {
      meter,
      cleared: round === 1 ? requireRunnable(images, () => bundle, "in the bundle") : undefined,
      examine: (blobs) => repairDamaged(blobs, checker, blobRepair),
      done: (push: Push) => void pushed?.push(...pushes.filter((each) => each === push)),
    });
    await repairBlobs(damage, blobRepair);
    held = await surveyMirror(writer, wrong, false, checker);
    wrong = wrong.filter((image) => !isInMirror(image, held));
    // A tag that someone has moved meanwhile is not taken back.
    const lost = wrong.filter(({ target }) => round === ROUNDS || held.get(target)?.foreign);
    const fix = "the registry did not keep what was pushed; see its log, and whether someone else writes there";
    failIfAny(lost.flatMap((image) => refuseUnlessInMirror(image, images, held, fix)));
  }
}
