import { z } from "zod";
import { parsePath } from "../problems";
import * as v from "./values";

const pointerSchema = z.strictObject({
  /** Looks only in objects of this kind, such as `Prometheus`. */
  kind: v.text.optional(),
  /** Looks only in objects with this name. */
  name: v.text.optional(),
  /** The path of a field that holds an image name, such as `spec.image`. `*` matches every key or list item. */
  path: v.text
    .refine((text) => parsePath(text), 'must be like spec.image, spec.steps[*].image or data["a.b"]')
    .optional(),
  /** A flag in a container's `command` or `args` whose value is an image name. Write it with its dashes. */
  arg: v.text.optional(),
  /** A container's environment variable whose value is an image name. A `*` at the end matches any text. */
  env: v.text.optional(),
});

export const addonFields = {
  /** The name of the add-on. For a Helm chart, it is also the release name. */
  name: v.name.max(53, "must be at most 53 characters"),
  /**
   * Kubernetes manifests to deploy: a YAML or JSON file, a folder of them, or a URL. Give one of `manifest`,
   * `kustomize` and `chart`.
   */
  manifest: v.path.optional(),
  /** A folder with a kustomization to deploy. */
  kustomize: v.path.optional(),
  /** A Helm chart to deploy: a folder, a packaged chart, a URL or an `oci://` name. */
  chart: v.path.optional(),
  /** Deploys the copy in the bundle, even if the local files exist. */
  fromBundle: z.boolean().default(false),
  /** The namespace for objects that do not name one. It is created if it does not exist. */
  namespace: v.name.default("default"),
  /** Values for the Helm chart. They override `valuesFiles`. */
  values: v.chartValues.default({}),
  /** Files with values for the Helm chart. A later file overrides an earlier one. */
  valuesFiles: z.array(v.path).default([]),
  /** API versions that the chart may assume beyond those of Kubernetes and of earlier add-ons, as in `helm template --api-versions`. */
  apiVersions: z.array(v.text).default([]),
  /**
   * Places where the add-on names images that Airlock does not recognise by itself. Each item has one of `path`, `arg`
   * and `env`.
   */
  imagesAt: z.array(pointerSchema).default([]),
  /**
   * Images that the add-on names but the site does not need. They are not carried, renamed or warned of. A `*` matches
   * any text, as in `nvcr.io/nvidia/vgpu-*`.
   */
  excludeImages: z.array(v.text).default([]),
  /**
   * Whether the add-on is the pod network (CNI). Every node then holds its images, and other add-ons wait for it.
   * Default: `true` if it mounts `/etc/cni/net.d`.
   */
  podNetwork: z.boolean().optional(),
  /** How many seconds to wait for each workload to be ready. With 0, Airlock does not wait. */
  timeout: v.seconds.default(300),
};

export const addonSchema = z.strictObject({
  ...addonFields,
  /** The names of add-ons that must be ready before this one is deployed. They must come earlier in the list. */
  after: z.array(v.name).default([]),
});

export type AddonSource = Omit<z.output<typeof addonSchema>, "after">;
export type ImagePointer = z.output<typeof pointerSchema>;
