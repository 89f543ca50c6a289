import { join } from "node:path";
import { differs } from "../node/finding";
import { due } from "../node/judgement";
import { Meter } from "../oci/meter";
import { Failure } from "../spec/failure";
import { parseReference } from "../spec/reference";
import { inScratchFolder } from "../spec/scratch";
import type { Host } from "../ssh/host";
import type { Conduct, Kind, NoOutputs } from "./kind";
import { atMirror, MIRROR, type MirrorLogins, puller, pusher } from "./mirror-access";
import { TYPES } from "./types";

export interface BuiltImageInputs {
  /** By which Docker knows it. */
  imageId: string;
  /** Its tag holds the id, so it never moves. */
  target: string;
  access: MirrorLogins & Conduct & { docker?: Host };
}

const compareTag: Kind<BuiltImageInputs, NoOutputs, boolean>["compare"] = ({ target }, isHeld) =>
  isHeld ? [] : differs({ node: MIRROR, subject: `tag ${target}`, wanted: "present" });

/** An image that goes from a Docker to the mirror. */
export const builtImage: Kind<BuiltImageInputs, NoOutputs, boolean> = {
  type: TYPES.builtImage,
  covers: () => ({ mirror: MIRROR }),

  async observe({ target, access }, look) {
    const { path, tag = "" } = parseReference(target);
    return Boolean(await puller(access, look.run.connect).repository(path).digestOf(tag).catch(atMirror));
  },

  compare: compareTag,
  predict: () => ({}),

  async converge(inputs, isHeld, step) {
    const { imageId, target, access } = inputs;
    if (due(step.judge(compareTag(inputs, isHeld))).length === 0) return {};
    // Loaded here, since a preview reads no layer.
    const { saveImage } = require("../node/docker-save") as typeof import("../node/docker-save");
    const { ImageArchive } = require("../oci/image-archive") as typeof import("../oci/image-archive");
    const { pushImages } = require("../oci/push") as typeof import("../oci/push");
    await inScratchFolder(async (folder) => {
      const reference = parseReference(target);
      step.status("taking the image from Docker");
      await saveImage(imageId, join(folder, "image.tar"), access.docker && step.run.connect(access.docker));
      const archive = await ImageArchive.open(join(folder, "image.tar"), join(folder, "plain.tar"));
      const digest = (await archive.find(reference, true))?.descriptor.digest;
      if (!digest) throw new Failure(`Docker saved no image for ${imageId}`);
      const repository = pusher(access, step.run.connect, step.signal).repository(reference.path);
      const meter = new Meter((text) => step.status(`pushing: ${text}`));
      await pushImages(archive, [{ repository, tag: reference.tag, digest }], { meter });
    });
    return {};
  },

  // Running pods may need it.
  remove: async () => {},
};
