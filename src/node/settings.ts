import { parse as parseToml } from "smol-toml";
import { parseAllDocuments } from "yaml";
import type { Format } from "../render/files";
import { isTree, MAX_DEPTH, sha256, valueAt } from "../spec/data";
import { HIDDEN, MISSING } from "./finding";

/** A file's values by their paths, so that comments, order and spelling play no part. */
export type Settings = Map<string, string>;

export interface Difference {
  setting: string;
  found: string;
  wanted: string;
}

const SECRET_SETTING =
  /authorization|passw(or)?d|passphrase|secret|token|credential|\bauth\b|key-?data|(private|api)[-_]?key/i;
/** A value that sets a secret itself, as `Environment=PASSWORD=x` does, or a URL with a login. */
const SECRET_VALUE = new RegExp(`(${SECRET_SETTING.source})\\w{0,20}[\\\\"]{0,2} ?[=:]|://[^/@\\s:]*:[^/@\\s]*@`, "i");
const EMPTY_TABLE = "{}";
const MAX_SETTINGS = 20_000;

const join = (path: string, key: string): string =>
  `${path}${path && "."}${/^[\w-]+$/.test(key) ? key : JSON.stringify(key)}`;

/** Items are known by their names or flags where each has its own, so that one more does not shift the rest. */
function keyedItems(items: unknown[]): [string, unknown][] | undefined {
  const keyed = items.map((item): [string, unknown] | undefined => {
    if (isTree(item)) return typeof item.name === "string" ? [item.name, item] : undefined;
    const [, flag, value] = /^(--[\w.-]+)=(.*)$/s.exec(typeof item === "string" ? item : "") ?? [];
    return flag ? [flag, value] : undefined;
  });
  if (!keyed.some(Boolean) && !items.some((item) => isTree(item) || Array.isArray(item))) return undefined;
  const entries = keyed.map((entry, index): [string, unknown] => entry ?? [String(index), items[index]]);
  return new Set(entries.map(([key]) => key)).size === entries.length
    ? entries
    : items.map((item, index) => [String(index), item]);
}

/** As JSON, which by itself has no large integer and no infinity. */
function spell(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(spell).join(",")}]`;
  return typeof value === "number" || typeof value === "bigint" ? String(value) : JSON.stringify(value);
}

export function flatten(value: unknown, path: string = "", into: Settings = new Map(), depth: number = 0): Settings {
  if (depth > MAX_DEPTH || into.size > MAX_SETTINGS) throw new Error("too deep or too large");
  const items = Array.isArray(value) ? keyedItems(value) : undefined;
  if (items) for (const [key, item] of items) flatten(item, `${path}[${key}]`, into, depth + 1);
  else if (isTree(value) && (depth === 0 || Object.keys(value).length > 0))
    for (const [key, inner] of Object.entries(value)) flatten(inner, join(path, key), into, depth + 1);
  else into.set(path, spell(value));
  return into;
}

export function yamlDocuments(text: string): unknown[] {
  return parseAllDocuments(text, { version: "1.1", logLevel: "silent" }).map((document) => {
    if (document.errors[0]) throw document.errors[0];
    return document.toJS();
  });
}

function yamlSettings(text: string): Settings {
  const documents = yamlDocuments(text).filter((document) => document !== null);
  if (documents.length === 1) return flatten(documents[0]);
  const settings: Settings = new Map();
  const kinds = documents.map((document) => valueAt(document, ["kind"]));
  for (const [index, kind] of kinds.entries()) {
    const first = typeof kind === "string" && kinds.indexOf(kind) === index;
    flatten(documents[index], first ? kind : String(index), settings);
  }
  return settings;
}

/** systemd units, sysctl and module lists, and environment files. */
function iniSettings(text: string): Settings {
  const settings: Settings = new Map();
  let section = "";
  for (const line of text.split("\n").map((each) => each.trim())) {
    if (/^([#;]|$)/.test(line)) continue;
    if (/^\[.*\]$/.test(line)) section = `${line.slice(1, -1)}.`;
    else {
      const at = line.indexOf("=");
      const key = section + (at < 0 ? line : line.slice(0, at).trim());
      const value = at < 0 ? "listed" : line.slice(at + 1).trim();
      settings.set(key, settings.has(key) ? `${settings.get(key)}\n${value}` : value);
    }
  }
  return settings;
}

const PARSERS: Record<Exclude<Format, "text">, (text: string) => Settings> = {
  toml: (text) => flatten(parseToml(text, { integersAsBigInt: "asNeeded" })),
  yaml: yamlSettings,
  ini: iniSettings,
};

/** Text needs its quotes only where it could be taken for another kind of value. */
function show(value: string | undefined): string | undefined {
  return value?.replace(/^"((?!true"|false"|null"|[\d.-]+")[^"\\]+)"$/, "$1");
}

/** Hides both values if either may be a secret. */
function difference(setting: string, found: string | undefined, wanted: string | undefined): Difference {
  const secret = SECRET_SETTING.test(setting) || [found, wanted].some((value) => value && SECRET_VALUE.test(value));
  return {
    setting,
    found: found === undefined ? MISSING : secret ? "(another secret)" : found,
    wanted: wanted === undefined ? "(not set)" : secret ? HIDDEN : wanted,
  };
}

/** With `onlyWanted`, settings that `wanted` does not mention are no difference. */
export function diffSettings(found: Settings, wanted: Settings, onlyWanted: boolean = false): Difference[] {
  const keys = onlyWanted
    ? [...wanted.keys()].filter((key) => wanted.get(key) !== EMPTY_TABLE)
    : [...new Set([...wanted.keys(), ...found.keys()])];
  // An empty table can be a setting by itself. Where the other side has filled it, its content tells the difference.
  const filled = (key: string): boolean =>
    (found.get(key) ?? wanted.get(key)) === EMPTY_TABLE && keys.some((other) => other.startsWith(`${key}.`));
  return keys
    .filter((key) => found.get(key) !== wanted.get(key) && !filled(key))
    .map((key) => difference(key, show(found.get(key)), show(wanted.get(key))));
}

function diffLines(found: string, wanted: string): Difference[] {
  if (found === wanted) return [];
  if (wanted.startsWith("-----BEGIN")) return [{ setting: "content", found: sha256(found), wanted: sha256(wanted) }];
  const [foundLines, wantedLines] = [found.split("\n"), wanted.split("\n")];
  const first = wantedLines.findIndex((line, index) => line !== foundLines[index]);
  const at = first < 0 ? wantedLines.length : first;
  const line = (all: string[]): string => {
    if (at >= all.length) return "(no line break before the end of file)";
    return all[at] || (at === all.length - 1 ? "(end of file)" : "(empty line)");
  };
  return [difference(`line ${at + 1}`, line(foundLines), line(wantedLines))];
}

export function diffText(format: Format, found: string, wanted: string): Difference[] {
  if (found === wanted) return [];
  if (format === "text") return diffLines(found, wanted);
  let settings: Settings;
  try {
    settings = PARSERS[format](found);
  } catch {
    // The parser's message would quote the file, which may hold a secret.
    return [{ setting: "content", found: `not valid ${format.toUpperCase()}`, wanted: "as Airlock writes it" }];
  }
  return diffSettings(settings, PARSERS[format](wanted));
}
