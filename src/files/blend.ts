import { isTree, type Tree } from "../base";
import { CODECS, type IniEntry, iniEntries } from "./formats";
import { type Format, NOTICE } from "./managed";
import { partsOf } from "./settings";

type Keeps = (setting: string) => boolean;

function blendData(found: unknown, wanted: unknown, path: string, keeps: Keeps): unknown {
  const [theirs, ours] = [partsOf(found, path), partsOf(wanted, path)];
  const isEmpty = (value: unknown): boolean =>
    value === undefined || (isTree(value) && Object.keys(value).length === 0);
  if (!theirs && !ours) return keeps(path) ? found : wanted;
  if (!theirs && !isEmpty(found) && keeps(path)) return found;
  if (!ours && !isEmpty(wanted)) return keeps(path) ? found : wanted;
  if (theirs && ours && Array.isArray(found) !== Array.isArray(wanted)) return wanted;
  const places = new Map([theirs, ours].flatMap((each) => [...(each?.keys() ?? [])].map((inner, at) => [inner, at])));
  const all = [...new Map([...(ours ?? []), ...(theirs ?? [])])];
  // An item of a list stays at its place, by which it may be known.
  if (Array.isArray(found)) all.sort(([a], [b]) => (places.get(a) ?? 0) - (places.get(b) ?? 0));
  const parts = all.flatMap(([inner, { key }]) => {
    const item = blendData(theirs?.get(inner)?.item, ours?.get(inner)?.item, inner, keeps);
    return item === undefined ? [] : [[key, item] as const];
  });
  if (parts.length === 0 && (found === undefined || wanted === undefined)) return undefined;
  return Array.isArray(ours ? wanted : found) ? parts.map(([, item]) => item) : Object.fromEntries(parts);
}

function blendIni(found: string, wanted: string, keeps: Keeps): string {
  // Ours come last, since in these files the last line wins.
  const entries = [
    ...iniEntries(found).filter(({ setting }) => keeps(setting)),
    ...iniEntries(wanted).filter(({ setting }) => !keeps(setting)),
  ];
  const sections = [...new Set([...iniEntries(wanted), ...entries].map(({ section }) => section))];
  const linesOf = (name: string): string[] => [
    ...(name ? [`[${name}]`] : []),
    ...new Set(entries.filter(({ section }) => section === name).map((entry) => lineFor(entry))),
  ];
  return `${NOTICE}${sections.flatMap(linesOf).join("\n")}\n`;
}

/** A line may hold several items of a list, of which only some are kept. */
function lineFor({ setting, value, line }: IniEntry): string {
  const [, key, item] = /^\w+\.(\w+)\[(.*)\]$/s.exec(setting) ?? [];
  if (!key || key.startsWith("Exec")) return line;
  return key === "Environment" && value !== "listed" ? `${key}="${item}=${value}"` : `${key}=${item}`;
}

/** The wanted text, except that the settings which `keeps` picks are as they were found. Both texts must parse. */
export function blend(format: Exclude<Format, "text">, found: string, wanted: string, keeps: Keeps): string {
  if (format === "ini") return blendIni(found, wanted, keeps);
  const { read, readExactly = read, write } = CODECS[format];
  return write((blendData(readExactly(found), readExactly(wanted), "", keeps) ?? {}) as Tree, wanted);
}

/** Comments out lines of someone else's file, given `bytewise`. Entries in `kept` that share such a line are written again. */
export function commentOut(text: string, spans: IniEntry["span"][], kept: IniEntry[] = []): string {
  const isOff = (index: number): boolean => spans.some(([first, last]) => index >= first && index <= last);
  const rest = (index: number): string[] =>
    kept.filter(({ span }) => span[1] === index).map((entry) => Buffer.from(lineFor(entry)).toString("latin1"));
  return text
    .split("\n")
    .flatMap((line, index) =>
      isOff(index) ? [`# Turned off by Airlock: ${line.replace(/\\\s*$/, "")}`, ...rest(index)] : line,
    )
    .join("\n");
}
