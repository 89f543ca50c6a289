import { groupBy, isTree, type Tree } from "../base";
import {
  type Certainty,
  hasRegistry,
  hasVersion,
  isAtRegistry,
  referenceIfAny,
  saysImage,
  wordsOf,
} from "./image-names";

// Names that are split over several fields, such as `registry`, `repository` and `tag`.

type Part = "registry" | "project" | "repository" | "image" | "name" | "tag" | "digest" | "variant";
type Parts = Partial<Record<Part, { key: string; text: string }>>;

const PARTS = new Map<string, Part>([
  ...(["registry", "repository", "image", "name", "tag", "digest", "variant"] as const).map((part): [string, Part] => [
    part,
    part,
  ]),
  ["hub", "registry"],
  ...["project", "namespace", "org", "organization"].map((word): [string, Part] => [word, "project"]),
  ["repo", "repository"],
  ["version", "tag"],
  ["sha", "digest"],
]);

/** What the maps around a value give to an image that lacks it, as Istio's `hub` and `tag` do. */
export type Defaults = Pick<Parts, "registry" | "tag" | "variant">;

export interface SplitName {
  image: string;
  /** The fields that hold the name, apart from its tag. The last is the most particular. */
  keys: string[];
  certainty: Certainty;
}

/** By what is left of the key: `agentImage` and `agentImageTag` belong together. */
function partsIn(fields: Tree): Map<string, Parts> {
  const found = Object.entries(fields).flatMap(([key, value]) => {
    if ((typeof value !== "string" && typeof value !== "number") || value === "") return [];
    const words = wordsOf(key);
    const last = PARTS.get(words.pop() ?? "");
    if (!last || key === "apiVersion") return [];
    const isOfImage = words.at(-1) === "image";
    const stem = (isOfImage ? words.slice(0, -1) : words).join(" ");
    return { stem, part: isOfImage && last === "name" ? "image" : last, key, text: String(value) };
  });
  // `tag` counts before `version`, which may be that of something else.
  const ordered = found.toSorted((a, b) => Number(/version$/i.test(b.key)) - Number(/version$/i.test(a.key)));
  const groups = [...groupBy(ordered, ({ stem }) => stem)];
  return new Map(groups.map(([stem, some]) => [stem, Object.fromEntries(some.map((each) => [each.part, each]))]));
}

export function defaultsIn(fields: Tree, outer: Defaults): Defaults {
  return [fields.global, fields].filter(isTree).reduce((defaults: Defaults, each) => {
    const { registry = defaults.registry, tag, variant = defaults.variant } = partsIn(each).get("") ?? {};
    return { registry, variant, tag: tag && /tag$/i.test(tag.key) ? tag : defaults.tag };
  }, outer);
}

function versionOf({ tag, digest, variant }: Parts): string {
  const hash = digest?.text.replace(/^(sha256:)?/, "@sha256:") ?? "";
  if (!tag) return hash;
  return tag.text.startsWith("sha256:") ? `@${tag.text}` : `:${tag.text}${variant ? `-${variant.text}` : ""}${hash}`;
}

function assemble(own: Parts, isLabelled: boolean, defaults: Defaults, registries: Set<string>): SplitName | undefined {
  const hasName = isLabelled && (!own.repository || own.registry || own.project);
  const last = own.image ?? (hasName ? own.name : undefined);
  const named = [own.repository, last].filter((each) => each !== undefined);
  if (named.length === 0) return undefined;
  // A field that starts with a registry makes those before it idle.
  const path = last && hasRegistry(last.text) ? [last] : named;
  const written = path.map(({ text }) => text).join("/");
  // A `hub` serves only names with no path, and a chart's `imageRegistry` serves all.
  const isServed = !written.includes("/") || /^imageRegistry$/i.test(defaults.registry?.key ?? "");
  const registry = hasRegistry(written) ? undefined : (own.registry ?? (isServed ? defaults.registry : undefined));
  const project = isLabelled && !written.includes("/") ? own.project : undefined;
  const pieces = [registry, project, ...path].filter((each) => each !== undefined);
  const name = pieces.map(({ text }) => text.replace(/\/$/, "")).join("/");
  const inherited = registry && { tag: defaults.tag, variant: defaults.variant };
  const image = hasVersion(name) ? name : `${name}${versionOf({ ...inherited, ...own })}`;
  if (image === pieces.at(-1)?.text || !hasVersion(image) || !referenceIfAny(image)) return undefined;
  const isImage = isLabelled || own.image !== undefined || isAtRegistry(name, registries);
  if (!isImage && !(name.includes("/") && own.tag && /tag$/i.test(own.tag.key))) return undefined;
  const keys = [own.registry, ...named].flatMap((each) => each?.key ?? []);
  return { image, keys, certainty: isImage && (name.includes("/") || isLabelled) ? "sure" : "doubtful" };
}

/** `label` is the key that the fields are under. */
export function splitNamesIn(fields: Tree, label: string, defaults: Defaults, registries: Set<string>): SplitName[] {
  const groups = partsIn(fields);
  return [...groups].flatMap(([stem, own]) => {
    const isLabelled = (stem === "" && saysImage(label) !== undefined) || /image/i.test(own.repository?.key ?? "");
    // An operator's `baseImage` goes with its plain `version`.
    const shared = stem === "base" ? { tag: groups.get("")?.tag } : {};
    return assemble({ ...shared, ...own }, isLabelled, defaults, registries) ?? [];
  });
}
