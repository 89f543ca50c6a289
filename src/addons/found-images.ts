import {
  Failure,
  formatReference,
  groupBy,
  isTree,
  isUnknown,
  mapLeaves,
  matchesPattern,
  memo,
  sortedBy,
  type Tree,
  valueAt,
} from "../base";
import { formatPath, type Path } from "../spec/problems";
import type { AddonSource } from "../spec/schema/addon";
import type { ChartOutput } from "./chart";
import { referenceIfAny } from "./image-names";
import { mapImages, mapWords } from "./image-places";
import { type Sighting, searchImages } from "./image-search";
import { type AddonObject, isApplied, nameOf } from "./objects";
import { valueAtPath } from "./paths";
import { referenceIn } from "./policy";
import { WORKLOADS } from "./stages";
import { documentsIfAny } from "./yaml";

export interface FoundImage {
  /** Its full name. */
  image: string;
  /** `pod` is for a pod's container, and for a place that `imagesAt` points to. */
  how: "pod" | Sighting["certainty"];
  /** For people: the object and the field. */
  places: string[];
}

/** A name outside the pods' containers, which is replaced by the mirror's. */
export interface Replacement {
  /** The object's index in the add-on. */
  object: number;
  path: Path;
  image: string;
}

/** Artifact Hub's, Helm's proposal, and Bitnami's. */
const ANNOTATIONS = ["artifacthub.io/images", "helm.sh/images", "images"];

const wholeName = (image: string): string => {
  const reference = referenceIfAny(image);
  return reference ? formatReference(reference) : image;
};

const matchesImage = (pattern: string, image: string): boolean =>
  matchesPattern(pattern, image) ||
  matchesPattern(pattern.includes("*") ? pattern : wholeName(pattern), wholeName(image));

export const isExcluded = ({ excludeImages }: AddonSource, image: string): boolean =>
  excludeImages.some((pattern) => matchesImage(pattern, image));

/** A chart lists its default images. One that its values have replaced, or that has a condition, may well be idle. */
function annotatedImages(charts: ChartOutput["charts"], seen: string[]): FoundImage[] {
  const pathOf = (image: string): string | undefined => referenceIfAny(image)?.path;
  const baseName = (image: string): string | undefined => pathOf(image)?.split("/").at(-1);
  const [used, alike] = [new Set(seen.map(pathOf)), new Set(seen.map(baseName))];
  return charts.flatMap(({ name, annotations }) =>
    ANNOTATIONS.flatMap((key) =>
      (documentsIfAny(annotations?.[key] ?? "") ?? []).flat().flatMap((entry): FoundImage[] => {
        const image = isTree(entry) ? entry.image : entry;
        if (typeof image !== "string" || !referenceIfAny(image) || used.has(pathOf(image))) return [];
        const how = valueAt(entry, ["condition"]) || alike.has(baseName(image)) ? "doubtful" : "sure";
        return [
          { image: wholeName(image), how, places: [`Chart.yaml of ${name} ${formatPath(["annotations", key])}`] },
        ];
      }),
    ),
  );
}

const RANKS = ["pod", "sure", "doubtful"];

/** One entry for each image, with the places where it is most certain. */
function merged(all: FoundImage[]): FoundImage[] {
  const byImage = new Map<string, { how: FoundImage["how"]; places: Set<string> }>();
  for (const { image, how, places } of all.toSorted((a, b) => RANKS.indexOf(a.how) - RANKS.indexOf(b.how))) {
    const entry = memo(byImage, image, () => ({ how, places: new Set<string>() }));
    if (how !== "doubtful" || entry.how === how) for (const place of places) entry.places.add(place);
  }
  return sortedBy(byImage, ([image]) => image).map(([image, { how, places }]) => ({ image, how, places: [...places] }));
}

/** Every image that an add-on names, less those that it excludes. */
export function imagesIn(
  source: AddonSource,
  objects: AddonObject[],
  charts: ChartOutput["charts"],
): { images: FoundImage[]; replacements: Replacement[]; warnings: string[] } {
  const { name, imagesAt, excludeImages } = source;
  const warnings = new Set<string>();
  const unused = new Set(excludeImages);
  const isLeftOut = (image: string): boolean => {
    const matching = excludeImages.filter((pattern) => matchesImage(pattern, image));
    for (const pattern of matching) unused.delete(pattern);
    return matching.length > 0;
  };
  const found: FoundImage[] = [];
  const replacements: Replacement[] = [];
  const add = (image: string, how: FoundImage["how"], object: AddonObject, path: Path): void => {
    const reference = referenceIn(image, `the add-on ${name}: ${nameOf(object)} ${formatPath(path)}`);
    found.push({ image: formatReference(reference), how, places: [`${nameOf(object)} ${formatPath(path)}`] });
  };
  const applied = [...objects.entries()].filter(([, object]) => isApplied(object));
  const idle = new Set(imagesAt);
  const pointedSplits = new Set<string>();
  for (const [index, object] of applied)
    mapImages(object, imagesAt, (image, { path, pointer, isSplit }) => {
      if (pointer) idle.delete(pointer);
      if (isSplit) pointedSplits.add(`${index} ${path}`);
      else if (isUnknown(image)) return { image };
      else if (!isLeftOut(image)) add(image, "pod", object, path);
      else if (!pointer && WORKLOADS.test(object.kind))
        warnings.add(
          `the add-on ${name} excludes ${image}, but ${nameOf(object)} runs it. Its pods will start only if the nodes get that image some other way.`,
        );
      return { image };
    });
  const [stray] = idle;
  if (stray) {
    const what = `the add-on ${name}: imagesAt[${imagesAt.indexOf(stray)}] points at no image`;
    throw new Failure(what, `nothing in it has ${JSON.stringify(stray)}`, "correct it, or take it out");
  }

  const registries = new Set(found.map(({ image }) => image.split("/")[0] ?? ""));
  for (const [index, object] of applied)
    for (const { image, path, certainty, isSplit } of searchImages(object, registries)) {
      if (isLeftOut(image)) continue;
      const how = pointedSplits.has(`${index} ${path}`) ? "sure" : certainty;
      add(image, how, object, path);
      if (how === "sure" && !isSplit) replacements.push({ object: index, path, image });
    }
  const seen = found.filter(({ how }) => how !== "doubtful").map(({ image }) => image);
  const listed = annotatedImages(charts, seen).filter(({ image }) => !isLeftOut(image));
  for (const pattern of unused)
    warnings.add(
      `the add-on ${name} names no image that matches ${pattern} in its excludeImages. Correct that entry: it needs a tag, or a * at its end.`,
    );
  return { images: merged([...found, ...listed]), replacements, warnings: [...warnings] };
}

export function withReplacements(
  object: AddonObject,
  all: Replacement[],
  rename: (image: string) => string,
): AddonObject {
  if (all.length === 0) return object;
  const result = mapLeaves(object, (leaf) => leaf) as AddonObject;
  for (const some of groupBy(all, ({ path }) => formatPath(path)).values()) {
    const [path, images] = [some[0]?.path ?? [], new Set(some.map(({ image }) => image))];
    const [holder, text] = [valueAtPath(result, path.slice(0, -1)) as Tree, valueAtPath(result, path)];
    if (typeof text === "string")
      holder[path.at(-1) ?? ""] = mapWords(text, (word) => (images.has(word) ? rename(word) : word));
  }
  return result;
}
