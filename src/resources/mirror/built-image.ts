import { join } from "node:path";
import { Failure, inScratchFolder, parseReference } from "../../base";
import { differs, type Finding } from "../../drift";
import { Meter } from "../../oci/meter";
import type { Registry } from "../../oci/registry/client";
import { BlobChecker, type Integrity } from "../../oci/registry/damage";
import { repairBlobs, repairDamaged } from "../../oci/registry/repair";
import { atMirror, type MirrorLogins, nameOfMirror } from "../../run/mirror-access";
import { mirrorReader } from "../../run/mirror-reader";
import type { DriftOptions } from "../../run/options";
import type { Run } from "../../run/run";
import type { Host } from "../../ssh/host";
import type { NoOutputs, ResourceType } from "../resource-type";
import { needsRepair } from "../resource-type";
import { TYPES } from "../tokens";
import { blobRepairOf, damageFinding } from "./repair";

export interface BuiltImageInputs {
  /** By which Docker knows it. */
  imageId: string;
  /** Its tag holds the id, so it never moves. */
  target: string;
  access: MirrorLogins & DriftOptions & { docker?: Host };
}

/** `tag` is absent where it is missing. */
type World = { tag?: Integrity };

async function examineTag(client: Registry, target: string, { options }: Run): Promise<World> {
  const { path, tag = "" } = parseReference(target);
  const repository = client.repository(path);
  const digest = await repository.digestOf(tag);
  return digest ? { tag: await new BlobChecker(options.hashesBlobs).tree(repository, digest) } : {};
}

function compareTag({ target, access }: BuiltImageInputs, { tag }: World): Finding[] {
  if (tag?.damage.length) return damageFinding(nameOfMirror(access), target, "present", tag.damage);
  const found = tag && (tag.lacks ? `without ${tag.lacks}` : "present");
  return differs({ node: nameOfMirror(access), target: { kind: "tag", name: target }, found, wanted: "present" });
}

/** An image that goes from a Docker to the mirror. It is never removed, as running pods may need it. */
export const builtImage: ResourceType<BuiltImageInputs, NoOutputs, World> = {
  type: TYPES.builtImage,
  scope: ({ access }) => ({ rows: { mirror: nameOfMirror(access) } }),

  observe: ({ target, access }, look) =>
    mirrorReader(access, look.run)
      .then((client) => examineTag(client, target, look.run))
      .catch(atMirror(access)),
  compare: (inputs, world) => ({ findings: compareTag(inputs, world) }),

  async converge(inputs, world, step) {
    const { imageId, target, access } = inputs;
    if (!needsRepair(step, compareTag(inputs, world))) return {};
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
      const checker = new BlobChecker(step.run.options.hashesBlobs);
      const blobRepair = blobRepairOf(access, archive, step, meter);
      const repository = blobRepair.writer.repository(reference.path);
      await pushImages(archive, [{ repository, tag: reference.tag, digest }], {
        meter,
        examine: (blobs) => repairDamaged(blobs, checker, blobRepair),
      });
      await repairBlobs((await checker.tree(repository, digest)).damage, blobRepair);
    });
    return {};
  },
};
