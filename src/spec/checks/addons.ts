import type { z } from "zod";
import { fieldOf, isUnknown } from "../../base";
import { type Problem, under } from "../problems";
import type { AddonSource, addonSchema } from "../schema/addon";
import { rule } from "./rule";

const oneOf = (holder: Record<string, unknown>, keys: string[]): Problem[] =>
  rule([], [], () => keys.filter((key) => holder[key]).length !== 1 && `give exactly one of ${keys.join(", ")}`);

export function checkAddon(addon: AddonSource): Problem[] {
  if (isUnknown(addon)) return [];
  return [
    ...oneOf(addon, ["manifest", "kustomize", "chart"]),
    ...(["values", "valuesFiles", "apiVersions"] as const).flatMap((key) =>
      rule(
        [key],
        addon[key],
        () => !addon.chart && Object.keys(addon[key]).length > 0 && "can be used only with chart",
      ),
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
          const missing = after.find((each) => !earlier.includes(each));
          return missing && `no add-on named ${missing} comes earlier in the list`;
        }),
      ],
    );
  });
}
