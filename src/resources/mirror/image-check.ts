import type { MirrorImage } from "../../bundle/mirror-survey";
import type { DriftOptions } from "../../run/options";
import type { ResourceType } from "../resource-type";
import { TYPES } from "../tokens";

export interface ImageCheckInputs {
  images: MirrorImage[];
  access: { bundle: string; publicKeyFile?: string } & DriftOptions;
}

export const uncheckedImages = (images: MirrorImage[], checked: MirrorImage[]): MirrorImage[] =>
  images.filter(({ source, digest }) => !checked.some((each) => each.source === source && each.digest === digest));

/** With no mirror, this comes before every node, so that a wrong image in the bundle reaches none. */
export const imageCheck: ResourceType<ImageCheckInputs> = {
  type: TYPES.imageCheck,

  async converge({ images, access }, _world, step) {
    // Loaded here, since a preview reads no layer.
    const { checkInBundle } = require("../../bundle/mirror-fill") as typeof import("../../bundle/mirror-fill");
    const fresh = uncheckedImages(images, step.old?.inputs.images ?? []);
    step.status("checking the images in the bundle");
    if (fresh.length > 0) await checkInBundle(await step.run.bundle(access.bundle)(), fresh, access.publicKeyFile);
    return {};
  },
};
