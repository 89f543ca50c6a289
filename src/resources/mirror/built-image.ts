import { join } from "node:path";
import { Failure } from "../../base/failure";
import { parseReference } from "../../base/image-reference";
import { inScratchFolder } from "../../base/scratch";
import { differs, type Finding } from "../../drift/finding";
import { due } from "../../drift/policy";
import { Meter } from "../../oci/meter";
import type { Registry } from "../../oci/registry/client";
import { type Condition, Examiner } from "../../oci/registry/damage";
import { mend, mendAmong } from "../../oci/registry/mend";
import { hashesBlobs } from "../../review/request";
import { atMirror, MIRROR, type MirrorLogins, puller } from "../../run/mirror-access";
import type { Conduct } from "../../run/options";
import type { Host } from "../../ssh/host";
import type { Kind, NoOutputs } from "../resource-type";
import { TYPES } from "../tokens";
import { damageFinding, mendingOf } from "./repair";

export interface BuiltImageInputs {
  /** By which Docker knows it. */
  imageId: string;
  /** Its tag holds the id, so it never moves. */
  target: string;
  access: MirrorLogins & Conduct & { docker?: Host };
}

/** Nothing, where the tag is missing. */
type World = Condition | undefined;

async function examineTag(client: Registry, target: string): Promise<World> {
  const { path, tag = "" } = parseReference(target);
  const repository = client.repository(path);
  const digest = await repository.digestOf(tag);
  return digest ? new Examiner(hashesBlobs()).tree(repository, digest) : undefined;
}

function compareTag({ target }: BuiltImageInputs, world: World): Finding[] {
  if (world?.damage.length) return damageFinding(target, "present", world.damage);
  const found = world && (world.lacks ? `without ${world.lacks}` : "present");
  return differs({ node: MIRROR, subject: `tag ${target}`, found, wanted: "present" });
}

/** An image that goes from a Docker to the mirror. */
export const builtImage: Kind<BuiltImageInputs, NoOutputs, World> = {
  type: TYPES.builtImage,
  covers: () => ({ mirror: MIRROR }),

  observe: ({ target, access }, look) => examineTag(puller(access, look.run.connect), target).catch(atMirror),
  compare: compareTag,
  predict: () => ({}),

  async converge(inputs, world, step) {
    const { imageId, target, access } = inputs;
    if (due(step.judge(compareTag(inputs, world))).length === 0) return {};
    // Loaded here, since a preview reads no layer.
    const { saveImage } = require("../../host/runtime/docker-save") as typeof import("../../host/runtime/docker-save");
    const { ImageArchive } = require("../../oci/image-archive") as typeof import("../../oci/image-archive");
    const { pushImages } = require("../../oci/registry/push") as typeof import("../../oci/registry/push");
    await inScratchFolder(async (folder) => {
      const reference = parseReference(target);
      step.status("taking the image from Docker");
      await saveImage(imageId, join(folder, "image.tar"), access.docker && step.run.connect(access.docker));
      const archive = await ImageArchive.open(join(folder, "image.tar"), join(folder, "plain.tar"));
      const digest = (await archive.find(reference, true))?.descriptor.digest;
      if (!digest) throw new Failure(`Docker saved no image for ${imageId}`);
      const meter = new Meter((text) => step.status(`pushing: ${text}`));
      const [examiner, mending] = [new Examiner(hashesBlobs()), mendingOf(access, archive, step, meter)];
      const repository = mending.writer.repository(reference.path);
      await pushImages(archive, [{ repository, tag: reference.tag, digest }], {
        meter,
        examine: (blobs) => mendAmong(blobs, examiner, mending),
      });
      await mend((await examiner.tree(repository, digest)).damage, mending);
    });
    return {};
  },

  // Running pods may need it.
  remove: async () => {},
};
