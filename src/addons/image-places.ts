import { stringify } from "yaml";
import { fullName, isTree, isUnknown, mapValues, type Tree, valueAt } from "../base";
import { type Path, parsePath } from "../spec/problems";
import type { ImagePointer } from "../spec/schema/addon";
import { splitNamesIn } from "./image-fields";
import { hasVersion, WORD } from "./image-names";
import { WORKLOADS } from "./stages";
import { documentsIfAny } from "./yaml";

// One walk both finds the images of pods and rewrites them, so that the two cannot disagree.

export interface ImagePlace {
  path: Path;
  /** The entry of `imagesAt` that led to it. */
  pointer?: ImagePointer;
  /** The field holds only part of a name, so it stays as it is. */
  isSplit?: boolean;
}

/** With no pull policy, the object's own stays. */
export type Rewrite = (image: string, place: ImagePlace) => { image: string; pullPolicy?: string };

const CONTAINER_LISTS = ["containers", "initContainers", "ephemeralContainers"];
/** A service mesh's webhook looks for this name, and puts the real one in its place. */
const PLACEHOLDER = "auto";
const PATTERN_OR_TEMPLATE = /[*?!|{}$<>^%]/;

const mapList = (list: unknown, change: (item: Tree, index: number) => Tree): unknown =>
  Array.isArray(list) ? list.map((item, index) => (isTree(item) ? change(item, index) : item)) : list;

/** A text with some of its words replaced. It is unknown if one of those is. */
export function mapWords(text: string, change: (word: string) => string): string {
  let unknown: string | undefined;
  const result = text.replace(WORD, (word) => {
    const changed = change(word);
    if (isUnknown(changed)) unknown = changed;
    return changed;
  });
  return unknown ?? result;
}

/** What a pointer leads to is one name, or a list of them such as `7.0=broker:7.0, 7.1=broker:7.1`. */
function inPointed(text: string, place: ImagePlace, rewrite: Rewrite): string {
  const words = text.match(WORD) ?? [];
  const isName = (word: string): boolean => (hasVersion(word) || word.includes("/")) && fullName(word) !== undefined;
  if (words[0] === text || !words.some(isName)) return rewrite(text, place).image;
  return mapWords(text, (word) => (isName(word) ? rewrite(word, place).image : word));
}

function inField(holder: Tree, key: string, policyKey: string | undefined, at: ImagePlace, rewrite: Rewrite): Tree {
  const found = holder[key];
  if (typeof found !== "string" || found === "" || found === PLACEHOLDER) return holder;
  const place = { ...at, path: [...at.path, key] };
  if (!policyKey) return { ...holder, [key]: inPointed(found, place, rewrite) };
  const { image, pullPolicy } = rewrite(found, place);
  return { ...holder, [key]: image, ...(pullPolicy && { [policyKey]: pullPolicy }) };
}

function inArguments(words: unknown, path: Path, pointer: ImagePointer, rewrite: Rewrite): unknown {
  const { arg } = pointer;
  if (!arg || !Array.isArray(words)) return words;
  return words.map((word, index) => {
    if (typeof word !== "string") return word;
    const place = { path: [...path, index], pointer };
    if (words[index - 1] === arg) return inPointed(word, place, rewrite);
    if (!word.startsWith(`${arg}=`)) return word;
    const image = inPointed(word.slice(arg.length + 1), place, rewrite);
    return isUnknown(image) ? image : `${arg}=${image}`;
  });
}

function inContainer(container: Tree, path: Path, pointers: ImagePointer[], rewrite: Rewrite): Tree {
  let result = inField(container, "image", "imagePullPolicy", { path }, rewrite);
  for (const pointer of pointers) {
    const { env = "\0" } = pointer;
    const isMeant = ({ name }: Tree): boolean =>
      env.endsWith("*") ? String(name).startsWith(env.slice(0, -1)) : name === env;
    const inVariable = (variable: Tree, index: number): Tree =>
      isMeant(variable)
        ? inField(variable, "value", undefined, { path: [...path, "env", index], pointer }, rewrite)
        : variable;
    result = mapValues(result, (value, key) => {
      if (key === "env") return mapList(value, inVariable);
      return key === "command" || key === "args" ? inArguments(value, [...path, key], pointer, rewrite) : value;
    });
  }
  return result;
}

/** A pod spec is recognised by its fields, so any kind that holds one is covered. */
function inPods(value: unknown, path: Path, pointers: ImagePointer[], rewrite: Rewrite): unknown {
  if (Array.isArray(value)) return value.map((item, index) => inPods(item, [...path, index], pointers, rewrite));
  if (!isTree(value)) return value;
  const inVolume = (volume: Tree, index: number): Tree => {
    const place = { path: [...path, "volumes", index, "image"] };
    return isTree(volume.image)
      ? { ...volume, image: inField(volume.image, "reference", "pullPolicy", place, rewrite) }
      : volume;
  };
  return mapValues(value, (inner, key) => {
    if (typeof inner !== "object") return inner;
    if (CONTAINER_LISTS.includes(key) && Array.isArray(inner))
      return mapList(inner, (container, index) => inContainer(container, [...path, key, index], pointers, rewrite));
    if (key === "volumes" && value.containers) return mapList(inner, inVolume);
    return inPods(inner, [...path, key], pointers, rewrite);
  });
}

/** Text that is not YAML, or whose image is still to be filled in by a template, stays as it is. */
function inText(text: unknown, path: Path, pointers: ImagePointer[], rewrite: Rewrite): unknown {
  if (typeof text !== "string" || !/ontainers/.test(text) || text.includes("{{")) return text;
  const before = documentsIfAny(text) ?? [];
  const after = inPods(before, [], pointers, (image, place) =>
    fullName(image) ? rewrite(image, { ...place, path }) : { image },
  );
  if (JSON.stringify(after) === JSON.stringify(before)) return text;
  const write = (document: unknown): string =>
    /^\s*[{[]/.test(text) ? JSON.stringify(document, null, 2) : stringify(document, { version: "1.1", lineWidth: 0 });
  return (after as unknown[]).map(write).join("---\n");
}

function atPath(value: unknown, [step, ...rest]: Path, at: ImagePlace, rewrite: Rewrite): unknown {
  if (step === undefined) return typeof value === "string" && value !== "" ? inPointed(value, at, rewrite) : value;
  const inner = (item: unknown, key: string | number): unknown =>
    step === "*" || step === key ? atPath(item, rest, { ...at, path: [...at.path, key] }, rewrite) : item;
  if (Array.isArray(value)) return value.map(inner);
  if (!isTree(value)) return value;
  if (rest.length > 0) return mapValues(value, inner);
  const split = splitNamesIn(value, String(at.path.at(-1)), {}, new Set()).find(({ keys }) => keys.includes(`${step}`));
  if (split && !hasVersion(String(value[step]))) {
    rewrite(split.image, { ...at, path: [...at.path, split.keys.at(-1) ?? step], isSplit: true });
    return value;
  }
  const hasPolicy = step === "image" && "imagePullPolicy" in value;
  return hasPolicy ? inField(value, "image", "imagePullPolicy", at, rewrite) : mapValues(value, inner);
}

/** A copy of a Kubernetes object with `rewrite` applied to the images of its pods, and wherever a pointer leads. */
export function mapImages<T extends Tree>(object: T, all: ImagePointer[], rewrite: Rewrite): T {
  // A definition only describes pods.
  if (object.kind === "CustomResourceDefinition") return object;
  const pointers = all.filter(
    ({ kind = object.kind, name }) => kind === object.kind && (!name || name === valueAt(object, ["metadata", "name"])),
  );
  // A policy or a template has the shape of a pod too.
  const isRule = (image: string, { path, pointer }: ImagePlace): boolean =>
    !pointer &&
    !WORKLOADS.test(String(object.kind)) &&
    (PATTERN_OR_TEMPLATE.test(image) || path.some((step) => step === "pattern" || step === "anyPattern"));
  const inObject: Rewrite = (image, place) => (isRule(image, place) ? { image } : rewrite(image, place));
  let result = inPods(object, [], pointers, inObject) as Tree;
  if (object.kind === "ConfigMap" && isTree(object.data))
    result = { ...result, data: mapValues(object.data, (text, key) => inText(text, ["data", key], pointers, rewrite)) };
  for (const pointer of pointers)
    if (pointer.path) result = atPath(result, parsePath(pointer.path) ?? [], { path: [], pointer }, rewrite) as Tree;
  return result as T;
}
