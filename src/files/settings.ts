import { isTree, MAX_DEPTH } from "../base";
import { CODECS, iniEntries } from "./formats";
import type { Format } from "./managed";

/** A file's values by their paths, so that comments, order and spelling play no part. */
export type Settings = Map<string, string>;

export const MISSING = "(missing)";
export const EMPTY_TABLE = "{}";
const MAX_SETTINGS = 20_000;

const join = (path: string, key: string): string =>
  `${path}${path && "."}${/^[\w-]+$/.test(key) ? key : JSON.stringify(key)}`;

/** Keys list items by name or flag, so that an insertion does not shift the rest. */
function keyedItems(items: unknown[]): [string, unknown][] | undefined {
  const keyed = items.map((item): [string, unknown] | undefined => {
    if (isTree(item)) return typeof item.name === "string" ? [item.name, item] : undefined;
    const [, flag, value] = /^(--[\w.-]+)=(.*)$/s.exec(typeof item === "string" ? item : "") ?? [];
    return flag ? [flag, value] : undefined;
  });
  if (!keyed.some(Boolean) && !items.some((item) => isTree(item) || Array.isArray(item))) return undefined;
  const entries = keyed.map((entry, index): [string, unknown] => entry ?? [String(index), items[index]]);
  const counts = new Map<string, number>();
  return entries.map(([key, value]) => {
    counts.set(key, (counts.get(key) ?? 0) + 1);
    return [counts.get(key) === 1 ? key : `${key}#${counts.get(key)}`, value];
  });
}

/** Like JSON.stringify, but also for big integers and infinity. */
function spell(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(spell).join(",")}]`;
  return typeof value === "number" || typeof value === "bigint" ? String(value) : JSON.stringify(value);
}

interface SettingNode {
  /** Its key in a table. */
  key: string;
  /** As it stands in the file, and as it is compared: for a flag, `--name=value` and the value. */
  item: unknown;
  value: unknown;
}

/** The parts of a table or a list by their paths, or nothing where the value is one setting. */
export function partsOf(value: unknown, path: string): Map<string, SettingNode> | undefined {
  if (isTree(value) && (path === "" || Object.keys(value).length > 0))
    return new Map(Object.entries(value).map(([key, item]) => [join(path, key), { key, item, value: item }]));
  const items = Array.isArray(value) ? keyedItems(value) : undefined;
  return (
    items &&
    new Map(items.map(([key, inner], at) => [`${path}[${key}]`, { key, item: (value as unknown[])[at], value: inner }]))
  );
}

export function flatten(value: unknown, path: string = "", into: Settings = new Map(), depth: number = 0): Settings {
  if (depth > MAX_DEPTH || into.size > MAX_SETTINGS) throw new Error("too deep or too large");
  const parts = partsOf(value, path);
  if (!parts)
    into.set(path, spell(path.endsWith("capabilities") && Array.isArray(value) ? value.map(String).sort() : value));
  for (const [inner, part] of parts ?? []) flatten(part.value, inner, into, depth + 1);
  return into;
}

/** Throws for a text that does not parse. */
export function settingsOf(format: Exclude<Format, "text">, text: string): Settings {
  if (format !== "ini") return flatten(CODECS[format].read(text));
  const settings: Settings = new Map();
  for (const { setting, value } of iniEntries(text)) {
    const earlier = settings.get(setting);
    settings.set(setting, earlier === undefined || earlier === value ? value : `${earlier}\n${value}`);
  }
  return settings;
}

/** Drops a string's quotes, unless it could then be read as another type. */
export function show(value: string | undefined): string | undefined {
  return value?.replace(/^"((?!true"|false"|null"|[\d.-]+")[^"\\]+)"$/, "$1");
}
