import type { Meter } from "../oci/meter";
import { type Push, pushImages } from "../oci/push";
import type { Registry } from "../oci/registry";
import { raise } from "../spec/failure";
import { parseReference } from "../spec/reference";
import type { Bundle } from "./bundle";
import { type CheckedImage, checkContent } from "./content-check";
import { type MirrorImage, repositoryFor } from "./mirror-survey";
import { refuseRenamed, requireSigned } from "./verify";

const coreOf = <T extends CheckedImage>(images: T[]): T[] => images.filter(({ role }) => role !== "extra");

async function refuseAltered(bundle: Bundle, images: MirrorImage[], publicKeyFile?: string): Promise<void> {
  if (publicKeyFile) await requireSigned(bundle, publicKeyFile);
  raise(refuseRenamed(bundle, images, (await bundle.ownLock()).lock.images));
}

async function checkLayers(bundle: Bundle, images: MirrorImage[]): Promise<void> {
  raise([...(await checkContent(coreOf(images), () => bundle, "in the bundle")).values()]);
}

/** For images that go from the bundle straight to the nodes. */
export async function checkInBundle(bundle: Bundle, images: MirrorImage[], publicKeyFile?: string): Promise<void> {
  await refuseAltered(bundle, images, publicKeyFile);
  await checkLayers(bundle, images);
}

/** For images that someone else has put there. */
export async function checkAtMirror(client: Registry, images: MirrorImage[]): Promise<void> {
  raise([
    ...(
      await checkContent(coreOf(images), (image) => repositoryFor(client, image as MirrorImage), "at the mirror")
    ).values(),
  ]);
}

/** No tag moves until every core image has passed its check. `pushed` collects the images that arrive, also in a failure. */
export async function fillMirror(
  client: Registry,
  bundle: Bundle,
  images: MirrorImage[],
  { meter, publicKeyFile, pushed }: { meter: Meter; publicKeyFile?: string; pushed?: MirrorImage[] },
): Promise<void> {
  await refuseAltered(bundle, images, publicKeyFile);
  const pushes = images.map((image) => ({
    ...image,
    repository: repositoryFor(client, image),
    tag: parseReference(image.target).tag,
  }));
  const done = (push: Push): void => void pushed?.push(...pushes.filter((each) => each === push));
  await pushImages(bundle, pushes, { meter, cleared: checkLayers(bundle, images), done });
}
