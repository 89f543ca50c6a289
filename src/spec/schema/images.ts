import { z } from "zod";
import { TAG } from "../../base";
import { CORE_ROLES } from "../names";
import { sshHostSchema } from "./ssh";
import * as v from "./values";

const placementFields = {
  /**
   * The image's path below the mirror's URL, with a tag if that differs, such as `web/app:stable`. It overrides
   * `rules`.
   */
  target: v.mirrorName.optional(),
  /**
   * A local archive to take the image from, instead of a registry: an OCI layout, an OCI archive or a `docker save`
   * archive.
   */
  from: v.path.optional(),
};

const extraSchema = z.strictObject({
  /** The name of the image in its original registry, such as `nginx:1.27`. */
  image: v.image,
  ...placementFields,
  /**
   * Which nodes get the image when images are preloaded, as they are with no mirror or with `pullPolicy: Never`.
   * Default: all nodes.
   */
  nodes: z.enum(["workers", "controlPlanes"]).optional(),
});

const overrideSchema = z.strictObject({
  ...placementFields,
  /**
   * The repository to take this image from, instead of `images.repository`. Leave out the image's own name:
   * `registry.example/k8s`, not `registry.example/k8s/etcd`.
   */
  repository: v.repository.optional(),
  /** The tag to use instead of the one that kubeadm would choose. */
  tag: z.string().regex(TAG, "must be up to 128 letters, digits, _ . and -").optional(),
});

export const imageFields = {
  /** The repository that Kubernetes' own images come from, like kubeadm's `imageRepository`. */
  repository: v.repository.default("registry.k8s.io"),
  /**
   * The image pull policy for kubeadm and for add-ons. `Always` needs a mirror. `Never` preloads every image on the
   * nodes.
   */
  pullPolicy: z.enum(["Always", "IfNotPresent", "Never"]).default("IfNotPresent"),
  /**
   * Applies `pullPolicy: Always` to the static pods, kube-proxy, CoreDNS and the pod network too. The cluster then
   * cannot start while its mirror is down.
   */
  alwaysPullAtBoot: z.boolean().default(false),
  /** Another repository, tag or mirror path for one of Kubernetes' own images, such as `etcd` or `pause`. */
  overrides: z.strictObject(v.optionalFor(CORE_ROLES, overrideSchema)).prefault({}),
  /**
   * More images to put in the bundle and the mirror, such as those of your workloads. Each is a name, such as
   * `busybox:1.37`, or an object.
   */
  extra: z.array(z.union([v.image, extraSchema])).default([]),
  /**
   * Images to push straight from a Docker daemon to the mirror, such as those that this stack builds. They are not in
   * the lock or the bundle.
   */
  fromDocker: z
    .array(
      z.strictObject({
        /** The name by which add-ons and `images.ref` refer to the image. */
        image: v.image,
        /**
         * The image's ID in Docker: the `repoDigest` of a `docker.Image`, or the `imageId` of a `docker.RemoteImage`.
         * `pulumi up` needs it, and `airlock bundle create` does not.
         */
        id: v.text.regex(/^\w[\w.:/@-]*$/, "must be an image's id or digest").optional(),
        /**
         * The Docker host that has the image, reached over SSH. Default: the `docker` command on the machine that runs
         * Pulumi.
         */
        host: sshHostSchema.optional(),
      }),
    )
    .default([]),
  /**
   * Maps the start of an image's full name to a path below the mirror's URL. With `docker.io: hub`,
   * `docker.io/library/nginx` becomes `hub/library/nginx`. The longest match wins.
   */
  rules: z.record(v.sourcePrefix, v.mirrorPath).default({}),
  /** Other registries at the site that nodes pull from directly. Their images are not bundled or renamed. */
  passThrough: z.array(v.registryHost).default([]),
  /** Deletes from the mirror the images that this stack pushed and that no stack needs any more. */
  prune: z.boolean().default(false),
  /** Lets Airlock overwrite a tag that someone else has pushed to an existing mirror. */
  overwrite: z.boolean().default(false),
};
export const imagesSchema = z.strictObject(imageFields);
