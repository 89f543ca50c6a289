import { isTree, MAX_DEPTH, orUndefined, PLACEHOLDER, sha256 } from "../base";
import { CODECS, iniEntries } from "./formats";
import type { Format } from "./managed";

/** A file's values by their paths, so that comments, order and spelling play no part. */
export type Settings = Map<string, string>;

export interface Difference {
  setting: string;
  found: string;
  wanted: string;
}

export const MISSING = "(missing)";
export const HIDDEN = "(secret)";
const SECRET_SETTING =
  /authorization|passw(or)?d|passphrase|secret|token|credential|\bauth\b|key-?data|(private|api)[-_]?key/i;
/** A value that sets a secret itself, as `Environment=PASSWORD=x` does, or a URL with a login. */
const SECRET_VALUE = new RegExp(
  `(${SECRET_SETTING.source})\\w{0,20}[\\\\"]{0,2} ?[=:]|://[^/@\\s:]*:[^/@\\s]*@|${PLACEHOLDER}`,
  "i",
);
const PEM = /-----BEGIN [A-Z ]+-----[^-]+-----END [A-Z ]+-----/g;
const EMPTY_TABLE = "{}";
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

/** Hides both values if either may be a secret. */
export function difference(setting: string, found: string | undefined, wanted: string | undefined): Difference {
  const secret = SECRET_SETTING.test(setting) || [found, wanted].some((value) => value && SECRET_VALUE.test(value));
  return {
    setting,
    found: found === undefined ? MISSING : secret ? "(another secret)" : found,
    wanted: wanted === undefined ? "(not set)" : secret ? HIDDEN : wanted,
  };
}

/** A key may be a URL. */
export const withoutLogins = (setting: string): string =>
  setting.replace(/(?<=:\/\/)[^/@\s]*:[^/@\s]*@/g, `${HIDDEN}@`);

/** Cuts each line of a file or a log off where it starts to set a secret. */
export function withoutSecrets(text: string): string {
  const setting = new RegExp(`((?:${SECRET_SETTING.source})[\\w-]{0,20}[\\\\"']{0,2} ?[=:]) ?\\S.*`, "gi");
  return withoutLogins(text).replace(setting, `$1 ${HIDDEN}`);
}

/** The seconds in a duration as Go writes it, in quotes. */
function secondsIn(value: string | undefined): number {
  const match = /^"(?=\d)(?:(\d+)h)?(?:(\d+)m)?(?:(\d+)s)?"$/.exec(value ?? "");
  if (!match) return Number.NaN;
  const [, hours = 0, minutes = 0, seconds = 0] = match;
  return Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds);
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
    .filter(
      (key) =>
        found.get(key) !== wanted.get(key) && secondsIn(found.get(key)) !== secondsIn(wanted.get(key)) && !filled(key),
    )
    .map((key) => difference(key, show(found.get(key)), show(wanted.get(key))));
}

function diffLines(found: string, wanted: string): Difference[] {
  if (found === wanted) return [];
  if (wanted.startsWith("-----BEGIN")) {
    const blocks = (text: string): string => sha256((text.match(PEM) ?? []).join("").replace(/\s/g, ""));
    return blocks(found) === blocks(wanted)
      ? []
      : [{ setting: "content", found: blocks(found), wanted: blocks(wanted) }];
  }
  const commands = (text: string): string => text.replace(/^[ \t]*(#.*)?\n/gm, "");
  return commands(found) === commands(wanted) ? [] : [firstDifferentLine(found, wanted)];
}

export function firstDifferentLine(found: string, wanted: string): Difference {
  const [foundLines, wantedLines] = [found.split("\n"), wanted.split("\n")];
  const first = wantedLines.findIndex((line, index) => line !== foundLines[index]);
  const at = first < 0 ? wantedLines.length : first;
  const line = (all: string[]): string => {
    if (at >= all.length) return "(no line break before the end of file)";
    return all[at] || (at === all.length - 1 ? "(end of file)" : "(empty line)");
  };
  return difference(`line ${at + 1}`, line(foundLines), line(wantedLines));
}

export function diffText(format: Format, found: string, wanted: string): Difference[] {
  if (found === wanted) return [];
  if (format === "text") return diffLines(found, wanted);
  const settings = orUndefined(() => settingsOf(format, found));
  if (settings) return diffSettings(settings, settingsOf(format, wanted));
  return [{ setting: "content", found: `not valid ${format.toUpperCase()}`, wanted: "as Airlock writes it" }];
}
