import { z } from "zod";
import { TAG } from "../../base/image-reference";
import { CORE_ROLES } from "../names";
import { sshHostSchema } from "./ssh";
import * as v from "./values";

const placementFields = {
  /** Its path below the mirror's URL, with a tag if that differs. It wins over `rules`. */
  target: v.mirrorName.optional(),
  /** An OCI layout or archive, or a `docker save` archive, to take it from. */
  from: v.path.optional(),
};

const extraSchema = z.strictObject({
  /** Its name upstream. */
  image: v.image,
  ...placementFields,
  /** The nodes that get it, where images are put on nodes ahead of need. Default all. */
  nodes: z.enum(["workers", "controlPlanes"]).optional(),
});

const overrideSchema = z.strictObject({
  ...placementFields,
  /** Takes the place of `repository` for this image. Like that, it stops before the image's own name. */
  repository: v.repository.optional(),
  /** Takes the place of the tag that kubeadm would choose. */
  tag: z.string().regex(TAG, "must be up to 128 letters, digits, _ . and -").optional(),
});

export const imageFields = {
  /** Where the core images come from, as kubeadm's `imageRepository`. */
  repository: v.repository.default("registry.k8s.io"),
  /** For kubeadm and for add-ons. `Always` needs a mirror, and `Never` puts every image on the nodes first. */
  pullPolicy: z.enum(["Always", "IfNotPresent", "Never"]).default("IfNotPresent"),
  /** Extends `Always` to the pods that a site needs to boot. The cluster then cannot start without its mirror. */
  alwaysPullAtBoot: z.boolean().default(false),
  /** Other names for the core images, by role. */
  overrides: z.strictObject(v.optionalFor(CORE_ROLES, overrideSchema)).prefault({}),
  /** More images to carry: `busybox:1.37`. */
  extra: z.array(z.union([v.image, extraSchema])).default([]),
  /** Images that a Docker holds, such as those that this stack builds. They go straight to the mirror, with no lock. */
  fromDocker: z
    .array(
      z.strictObject({
        /** The name under which it joins the set. */
        image: v.image,
        /** Its id there: the `repoDigest` of a `docker.Image`, or the `imageId` of a `docker.RemoteImage`. */
        id: v.text.regex(/^\w[\w.:/@-]*$/, "must be an image's id or digest").optional(),
        /** The Docker host, reached over SSH. By default, the `docker` command of this machine is asked. */
        host: sshHostSchema.optional(),
      }),
    )
    .default([]),
  /** From the start of a source's full name to a path below the mirror's URL. The longest match wins. */
  rules: z.record(v.sourcePrefix, v.mirrorPath).default({}),
  /** Registries at the site that nodes pull from directly. */
  passThrough: z.array(v.registryHost).default([]),
  /** Deletes from the mirror what this stack pushed and no stack needs any more. */
  prune: z.boolean().default(false),
  /** Moves a tag that someone else has put in an existing mirror. */
  overwrite: z.boolean().default(false),
};
export const imagesSchema = z.strictObject(imageFields);
