import { stringify } from "yaml";
import { Failure, fullName, isTree, isUnknown, mapValues, type Tree, valueAt } from "../base";
import { type Path, parsePath } from "../spec/problems";
import type { ImagePointer } from "../spec/schema/addon";
import { readDocuments } from "./objects";

// One walk both finds images and rewrites them, so that the two cannot disagree.

/** `pointer` is the one that led to it, if any. With no pull policy, the object's own stays. */
export type Rewrite = (image: string, pointer?: ImagePointer) => { image: string; pullPolicy?: string };

const CONTAINER_LISTS = ["containers", "initContainers", "ephemeralContainers"];

const mapList = (list: unknown, change: (item: Tree) => Tree): unknown =>
  Array.isArray(list) ? list.map((item) => (isTree(item) ? change(item) : item)) : list;

function inField(holder: Tree, key: string, policyKey: string | undefined, rewrite: Rewrite): Tree {
  const found = holder[key];
  if (typeof found !== "string" || found === "") return holder;
  const { image, pullPolicy } = rewrite(found);
  return { ...holder, [key]: image, ...(policyKey && pullPolicy && { [policyKey]: pullPolicy }) };
}

function inArguments(words: unknown, pointer: ImagePointer, rewrite: Rewrite): unknown {
  const { arg } = pointer;
  if (!arg || !Array.isArray(words)) return words;
  return words.map((word, index) => {
    if (typeof word !== "string") return word;
    if (words[index - 1] === arg) return rewrite(word, pointer).image;
    if (!word.startsWith(`${arg}=`)) return word;
    const { image } = rewrite(word.slice(arg.length + 1), pointer);
    return isUnknown(image) ? image : `${arg}=${image}`;
  });
}

function inContainer(container: Tree, pointers: ImagePointer[], rewrite: Rewrite): Tree {
  let result = inField(container, "image", "imagePullPolicy", rewrite);
  for (const pointer of pointers) {
    const { env = "\0" } = pointer;
    const isMeant = ({ name }: Tree): boolean =>
      env.endsWith("*") ? String(name).startsWith(env.slice(0, -1)) : name === env;
    const inVariable = (variable: Tree): Tree =>
      isMeant(variable) ? inField(variable, "value", undefined, (image) => rewrite(image, pointer)) : variable;
    result = mapValues(result, (value, key) => {
      if (key === "env") return mapList(value, inVariable);
      return key === "command" || key === "args" ? inArguments(value, pointer, rewrite) : value;
    });
  }
  return result;
}

/** A pod spec is recognised by its fields, so any kind that holds one is covered. */
function inPods(value: unknown, pointers: ImagePointer[], rewrite: Rewrite): unknown {
  if (Array.isArray(value)) return value.map((item) => inPods(item, pointers, rewrite));
  if (!isTree(value)) return value;
  const inVolume = (volume: Tree): Tree =>
    isTree(volume.image) ? { ...volume, image: inField(volume.image, "reference", "pullPolicy", rewrite) } : volume;
  return mapValues(value, (inner, key) => {
    if (CONTAINER_LISTS.includes(key) && Array.isArray(inner))
      return mapList(inner, (container) => inContainer(container, pointers, rewrite));
    return key === "volumes" && value.containers ? mapList(inner, inVolume) : inPods(inner, pointers, rewrite);
  });
}

/** Text that is not YAML, or whose image is still to be filled in by a template, stays as it is. */
function inText(text: unknown, pointers: ImagePointer[], rewrite: Rewrite): unknown {
  if (typeof text !== "string" || !/ontainers/.test(text) || text.includes("{{")) return text;
  let before: unknown[];
  try {
    before = readDocuments(text, "it").map(({ value }) => value);
  } catch (error) {
    if (error instanceof Failure) return text;
    throw error;
  }
  const after = inPods(before, pointers, (image, pointer) => (fullName(image) ? rewrite(image, pointer) : { image }));
  if (JSON.stringify(after) === JSON.stringify(before)) return text;
  const write = (document: unknown): string =>
    /^\s*[{[]/.test(text) ? JSON.stringify(document, null, 2) : stringify(document, { version: "1.1", lineWidth: 0 });
  return (after as unknown[]).map(write).join("---\n");
}

function atPath(value: unknown, [step, ...rest]: Path, rewrite: Rewrite): unknown {
  if (step === undefined) return typeof value === "string" && value !== "" ? rewrite(value).image : value;
  const inner = (item: unknown, key: string | number): unknown =>
    step === "*" || step === key ? atPath(item, rest, rewrite) : item;
  if (Array.isArray(value)) return value.map(inner);
  if (!isTree(value)) return value;
  const hasPolicy = rest.length === 0 && step === "image" && "imagePullPolicy" in value;
  return hasPolicy ? inField(value, "image", "imagePullPolicy", rewrite) : mapValues(value, inner);
}

/** A copy of a Kubernetes object with `rewrite` applied wherever it names an image. */
export function mapImages<T extends Tree>(object: T, all: ImagePointer[], rewrite: Rewrite): T {
  // A definition only describes pods.
  if (object.kind === "CustomResourceDefinition") return object;
  const pointers = all.filter(
    ({ kind = object.kind, name }) => kind === object.kind && (!name || name === valueAt(object, ["metadata", "name"])),
  );
  let result = inPods(object, pointers, rewrite) as Tree;
  if (object.kind === "ConfigMap" && isTree(object.data))
    result = { ...result, data: mapValues(object.data, (text) => inText(text, pointers, rewrite)) };
  for (const pointer of pointers)
    if (pointer.path)
      result = atPath(result, parsePath(pointer.path) ?? [], (image) => rewrite(image, pointer)) as Tree;
  return result as T;
}
