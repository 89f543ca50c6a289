import { join } from "node:path";
import { Failure } from "../../base/failure";
import { parseReference } from "../../base/image-reference";
import { inScratchFolder } from "../../base/scratch";
import { differs, type Finding } from "../../drift/finding";
import { unheld } from "../../drift/policy";
import { Meter } from "../../oci/meter";
import type { Registry } from "../../oci/registry/client";
import { BlobChecker, type Condition } from "../../oci/registry/damage";
import { repairBlobs, repairDamaged } from "../../oci/registry/repair";
import { hashesBlobs } from "../../review/request";
import { atMirror, MIRROR, type MirrorLogins, puller } from "../../run/mirror-access";
import type { DriftOptions } from "../../run/options";
import type { Host } from "../../ssh/host";
import type { NoOutputs, ResourceType } from "../resource-type";
import { TYPES } from "../tokens";
import { blobRepairOf, damageFinding } from "./repair";

export interface BuiltImageInputs {
  /** By which Docker knows it. */
  imageId: string;
  /** Its tag holds the id, so it never moves. */
  target: string;
  access: MirrorLogins & DriftOptions & { docker?: Host };
}

/** Nothing, where the tag is missing. */
type World = Condition | undefined;

async function examineTag(client: Registry, target: string): Promise<World> {
  const { path, tag = "" } = parseReference(target);
  const repository = client.repository(path);
  const digest = await repository.digestOf(tag);
  return digest ? new BlobChecker(hashesBlobs()).tree(repository, digest) : undefined;
}

function compareTag({ target }: BuiltImageInputs, world: World): Finding[] {
  if (world?.damage.length) return damageFinding(target, "present", world.damage);
  const found = world && (world.lacks ? `without ${world.lacks}` : "present");
  return differs({ node: MIRROR, target: { kind: "tag", name: target }, found, wanted: "present" });
}

/** An image that goes from a Docker to the mirror. */
export const builtImage: ResourceType<BuiltImageInputs, NoOutputs, World> = {
  type: TYPES.builtImage,
  covers: () => ({ mirror: MIRROR }),

  observe: ({ target, access }, look) => examineTag(puller(access, look.run.connect), target).catch(atMirror),
  compare: compareTag,
  predict: () => ({}),

  async converge(inputs, world, step) {
    const { imageId, target, access } = inputs;
    if (unheld(step.applyPolicy(compareTag(inputs, world))).length === 0) return {};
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
      const [checker, blobRepair] = [new BlobChecker(hashesBlobs()), blobRepairOf(access, archive, step, meter)];
      const repository = blobRepair.writer.repository(reference.path);
      await pushImages(archive, [{ repository, tag: reference.tag, digest }], {
        meter,
        examine: (blobs) => repairDamaged(blobs, checker, blobRepair),
      });
      await repairBlobs((await checker.tree(repository, digest)).damage, blobRepair);
    });
    return {};
  },

  // Running pods may need it.
  remove: async () => {},
};
