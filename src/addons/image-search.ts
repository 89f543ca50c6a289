import { isTree, isUnknown, stringsIn, type Tree } from "../base";
import type { Path } from "../spec/problems";
import { type Defaults, defaultsIn, splitNamesIn } from "./image-fields";
import {
  type Certainty,
  hasRegistry,
  hasVersion,
  isAboutImages,
  isNeverPulled,
  judge,
  saysImage,
  WORD,
} from "./image-names";
import { documentsIfAny } from "./yaml";

// Finds the images that an object names anywhere, for a program to use later.

export interface Sighting {
  /** As it is written, or as its fields add up. */
  image: string;
  /** The value that holds it. That may be a long text, with the name somewhere inside. */
  path: Path;
  certainty: Certainty;
  /** It cannot be replaced by another name, as when it is not written in one piece. */
  isSplit: boolean;
}

interface Scope {
  path: Path;
  /** The key, flag or variable that the value is under. */
  label: string;
  /** The value is part of a text, which `path` leads to. */
  texts: number;
  /** Nothing here is sure, as in a part that is switched off. */
  isDoubtful: boolean;
  defaults: Defaults;
  /** A container's variables, for `$(NAME)`. */
  variables: Tree;
}

/** How deep YAML is read inside the text of other YAML. */
const MAX_TEXTS = 3;
const FLAG = /^--?(\w[\w.-]*)(?:=(.*))?$/s;

/** The flags or variables of a list, each with its value and the place of that. */
function settingsIn(list: unknown[]): { key: string; value: string; at: Path }[] {
  return list.flatMap((item, index) => {
    if (isTree(item))
      return typeof item.name === "string" && typeof item.value === "string"
        ? [{ key: item.name, value: item.value, at: [index, "value"] as Path }]
        : [];
    const [, key, value] = (typeof item === "string" && FLAG.exec(item)) || [];
    if (key && value !== undefined) return [{ key, value, at: [index] }];
    const next = list[index + 1];
    return key && typeof next === "string" && !FLAG.test(next) ? [{ key, value: next, at: [index + 1] }] : [];
  });
}

const asFields = (settings: { key: string; value: string }[]): Tree =>
  Object.fromEntries(settings.map(({ key, value }) => [key, value]));

/** The `key = value` lines of TOML, of properties or of a template, by the heading that they are under. */
function sectionsIn(lines: string[]): [label: string, fields: Tree][] {
  const sections: [string, Tree][] = [["", {}]];
  for (const line of lines.map((each) => each.trim())) {
    const [, key, value] = /^([\w.-]+) *[=:] *["']?([^\s"']+)["']?$/.exec(line) ?? [];
    if (key) Object.assign(sections.at(-1)?.[1] ?? {}, { [key]: value });
    else if (/^\[.*\]$|:$/.test(line)) sections.push([line, {}]);
  }
  return sections;
}

class Search {
  private readonly all: Sighting[] = [];
  /** The texts in which a rule names an image too. To rename the image there would change the rule. */
  private readonly guarded = new Set<string>();

  constructor(private readonly registries: Set<string>) {}

  get sightings(): Sighting[] {
    return this.all.map((each) => (this.guarded.has(`${each.path}`) ? { ...each, isSplit: true } : each));
  }

  visit(value: unknown, scope: Scope): void {
    if (isNeverPulled(scope.label)) {
      if (stringsIn(value).some(hasVersion)) this.guarded.add(`${scope.path}`);
    } else if (typeof value === "string") this.inText(value, scope);
    else if (Array.isArray(value)) this.inList(value, scope);
    else if (isTree(value)) this.inMap(value, scope);
  }

  private add(image: string, certainty: Certainty, isSplit: boolean, { path, isDoubtful }: Scope): void {
    this.all.push({ image, path, certainty: isDoubtful ? "doubtful" : certainty, isSplit });
  }

  private below(scope: Scope, steps: Path, label: string): Scope {
    return { ...scope, label, path: scope.texts > 0 ? scope.path : [...scope.path, ...steps] };
  }

  /** Gives the fields that it has used. */
  private inFields(fields: Tree, scope: Scope, placeOf: (key: string) => Path): Set<string> {
    const names = splitNamesIn(fields, scope.label, scope.defaults, this.registries);
    for (const { image, keys, certainty } of names)
      this.add(image, certainty, true, this.below(scope, placeOf(keys.at(-1) ?? ""), ""));
    return new Set(names.flatMap(({ keys }) => keys));
  }

  private inMap(map: Tree, outer: Scope): void {
    const scope = {
      ...outer,
      isDoubtful: outer.isDoubtful || map.enabled === false || map.enable === false || map.deploy === false,
      defaults: defaultsIn(map, outer.defaults),
      ...(Array.isArray(map.env) && { variables: asFields(settingsIn(map.env)) }),
    };
    const used = this.inFields(map, scope, (key) => [key]);
    for (const [key, value] of Object.entries(map)) {
      // Each value of a map called `images` is one, whatever its key.
      const isListed = typeof value === "string" && /images$/i.test(scope.label) && !isAboutImages(key);
      if (!used.has(key))
        this.visit(value, this.below(scope, [key], isListed && value.includes(":") ? scope.label : key));
    }
  }

  private inList(list: unknown[], scope: Scope): void {
    const settings = settingsIn(list);
    const places = new Map(settings.map(({ key, at }) => [key, at]));
    const used = this.inFields(asFields(settings), { ...scope, label: "" }, (key) => places.get(key) ?? []);
    for (const { key, value, at } of settings) if (!used.has(key)) this.visit(value, this.below(scope, at, key));
    const done = new Set(settings.map(({ at }) => at[0]));
    for (const [index, item] of list.entries())
      if (!done.has(index)) this.visit(item, this.below(scope, [index], scope.label));
  }

  private inText(given: string, scope: Scope): void {
    if (isUnknown(given) || !(/[:/=]|\$\(/.test(given) || saysImage(scope.label))) return;
    const text = given.replace(/\$\((\w+)\)/g, (all, name: string) => String(scope.variables[name] ?? all));
    const mayBeData = scope.texts < MAX_TEXTS && /\n|^\s*[{[]/.test(text) && /image|repo|hub/i.test(text);
    const documents = mayBeData && !text.includes("{{") ? documentsIfAny(text) : undefined;
    if (documents?.length && documents.every((each) => typeof each === "object")) {
      for (const each of documents) this.visit(each, { ...scope, texts: scope.texts + 1 });
      return;
    }
    const lines = text.split("\n").filter((line) => !/^\s*(#|\/\/)/.test(line));
    const inside = { ...scope, isTemplate: text.includes("{{"), isExpanded: text !== given };
    for (const line of lines) this.inLine(line, inside);
    if (!mayBeData) return;
    for (const [label, fields] of sectionsIn(lines))
      this.inFields(fields, { ...scope, label, isDoubtful: true }, () => []);
  }

  private inLine(line: string, scope: Scope & { isTemplate: boolean; isExpanded: boolean }): void {
    const words = [...line.matchAll(WORD)].filter(([word]) => word !== ":" && word !== "-");
    const outer = saysImage(scope.label);
    // A list of names, or of `key=name`, has no blank but those after its commas.
    const isAlone = !/[^\s,;:=]\s+[^\s,;:=]/.test(line.replace(/^\s*-\s/, ""));
    for (const [index, { 0: word, index: at }] of words.entries()) {
      if (!/[:/]/.test(word) && word !== line) continue;
      const { 0: before = "", index: from = 0 } = words[index - 1] ?? {};
      const isAssigned = /^-|:-?$/.test(before) || /^["']?\s*[=:]/.test(line.slice(from + before.length, at));
      const key = isAssigned && !/\/|:[^-]/.test(before) ? before : "";
      const judged = judge(word, { label: outer ?? saysImage(key), isAlone, registries: this.registries });
      if (judged && isNeverPulled(key)) this.guarded.add(`${scope.path}`);
      // A template may never be used, and a short name in it is often only a stand-in.
      else if (judged)
        this.add(word, scope.isTemplate && !word.includes("/") ? "doubtful" : judged, scope.isExpanded, scope);
    }
  }
}

/** Only the defaults of a definition reach an object. The rest describes. */
function defaultsOf(schema: unknown, path: Path): [Path, unknown][] {
  if (!Array.isArray(schema) && !isTree(schema)) return [];
  return Object.entries(schema).flatMap(([key, inner]): [Path, unknown][] =>
    key === "default" && path.at(-1) !== "properties"
      ? [[[...path, key], inner]]
      : defaultsOf(inner, [...path, Array.isArray(schema) ? Number(key) : key]),
  );
}

const TOP: Scope = { path: [], label: "", texts: 0, isDoubtful: false, defaults: {}, variables: {} };

/** `registries` are those that the add-on's pods pull from. */
export function searchImages(object: Tree, registries: Set<string>): Sighting[] {
  const search = new Search(registries);
  if (object.kind === "CustomResourceDefinition") {
    for (const [path, value] of defaultsOf(object.spec, ["spec"]))
      search.visit(value, { ...TOP, path, label: String(path.at(-2)), isDoubtful: true });
    return search.sightings;
  }
  if (object.kind !== "Secret") {
    search.visit(object, TOP);
    return search.sightings;
  }
  const data = Object.entries(isTree(object.data) ? object.data : {});
  const opened = Object.fromEntries(data.map(([key, text]) => [key, Buffer.from(String(text), "base64").toString()]));
  search.visit({ data: opened, stringData: object.stringData }, TOP);
  // Nothing is taken from a Secret unasked, and only what is clearly a name is shown.
  const clear = search.sightings.filter(({ image, certainty }) => certainty === "sure" && hasRegistry(image));
  return clear.map((each) => ({ ...each, certainty: "doubtful" }));
}
