import { z } from "zod";
import { fieldOf, isUnknown } from "../../base/unknown";
import { rule } from "../checks/rule";
import { type Problem, parsePath, under } from "../problems";
import * as v from "./values";

const pointerSchema = z.strictObject({
  /** Only in objects of this kind. */
  kind: v.text.optional(),
  /** Only in objects of this name. */
  name: v.text.optional(),
  /** A field, such as `spec.image`. `*` stands for every key or item. */
  path: v.text
    .refine((text) => parsePath(text), 'must be like spec.image, spec.steps[*].image or data["a.b"]')
    .optional(),
  /** A flag in a container's `command` or `args`, with its dashes. */
  arg: v.text.optional(),
  /** A container's environment variable. A `*` at its end stands for any text. */
  env: v.text.optional(),
});

export const addonFields = {
  /** Also the name of a chart's release. */
  name: v.name.max(53, "must be at most 53 characters"),
  /** A YAML or JSON file, a folder of them, or a URL. */
  manifest: v.path.optional(),
  /** A folder with a kustomization. */
  kustomize: v.path.optional(),
  /** A Helm chart: a folder, a packaged file, a URL or an `oci://` name. */
  chart: v.path.optional(),
  /** Takes the copy in the bundle, even where the local files exist. */
  fromBundle: z.boolean().default(false),
  /** For objects that name none. It is made if need be. */
  namespace: v.name.default("default"),
  /** A chart's values. They win over `valuesFiles`. */
  values: v.chartValues.default({}),
  /** Files of a chart's values. The last wins. */
  valuesFiles: z.array(v.path).default([]),
  /** APIs that a chart may count on, beside those of Kubernetes itself. */
  apiVersions: z.array(v.text).default([]),
  /** Where else than in a pod's containers it names images. Each item has one of `path`, `arg` and `env`. */
  imagesAt: z.array(pointerSchema).default([]),
  /** Whether it is the pod network, which nodes need to boot. By default, whether it mounts `/etc/cni/net.d`. */
  podNetwork: z.boolean().optional(),
  /** Seconds to wait for each workload to be ready. 0 does not wait. */
  timeout: v.seconds.default(300),
};

export const addonSchema = z.strictObject({
  ...addonFields,
  /** The names of earlier add-ons in the list that must be ready first. */
  after: z.array(v.name).default([]),
});

export type AddonSource = Omit<z.output<typeof addonSchema>, "after">;
export type ImagePointer = z.output<typeof pointerSchema>;

const oneOf = (holder: Record<string, unknown>, keys: string[]): Problem[] =>
  rule([], [], () => keys.filter((key) => holder[key]).length !== 1 && `give one of ${keys.join(", ")}`);

export function checkAddon(addon: AddonSource): Problem[] {
  if (isUnknown(addon)) return [];
  return [
    ...oneOf(addon, ["manifest", "kustomize", "chart"]),
    ...(["values", "valuesFiles", "apiVersions"] as const).flatMap((key) =>
      rule([key], addon[key], () => !addon.chart && Object.keys(addon[key]).length > 0 && "goes with chart"),
    ),
    ...(isUnknown(addon.imagesAt) ? [] : addon.imagesAt).flatMap((pointer, index) =>
      isUnknown(pointer) ? [] : under(["imagesAt", index], oneOf(pointer, ["path", "arg", "env"])),
    ),
  ];
}

export function checkAddons(addons: z.output<typeof addonSchema>[]): Problem[] {
  return (isUnknown(addons) ? [] : addons).flatMap((addon, index) => {
    const earlier = addons.slice(0, index).map((each) => fieldOf(each, "name"));
    const [name, after] = [fieldOf(addon, "name"), fieldOf(addon, "after")];
    return under(
      ["addons", index],
      [
        ...checkAddon(addon),
        ...rule(["name"], name, () => earlier.includes(name) && `another add-on has the name ${name}`),
        ...rule(["after"], [after, earlier], () => {
          const foreigner = after.find((each) => !earlier.includes(each));
          return foreigner && `no add-on named ${foreigner} stands before this one`;
        }),
      ],
    );
  });
}
