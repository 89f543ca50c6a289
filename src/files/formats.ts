import { parse as parseToml, stringify as toToml } from "smol-toml";
import { parseAllDocuments } from "yaml";
import { cached, isTree, type Tree, valueAt, wordsIn } from "../base";
import { NOTICE, yamlText } from "./managed";
import { repeatedKeys } from "./yaml";

// The kinds of file that Airlock compares, as data and back.

interface Codec {
  read(text: string): unknown;
  /** Like `read`, but keeps the types that `write` needs, such as integer or float. */
  readExactly?(text: string): unknown;
  write(data: Tree, like: string): string;
}

const parseYaml = cached((text): unknown[] =>
  parseAllDocuments(text, { version: "1.1", logLevel: "silent", uniqueKeys: false }).map((document) => {
    const error = document.errors[0] ?? repeatedKeys(document)[0];
    if (error) throw error;
    return document.toJS();
  }),
);

export const yamlDocuments = (text: string): unknown[] => structuredClone(parseYaml(text));

const documentsIn = (text: string): unknown[] => yamlDocuments(text).filter((document) => document !== null);

/** Several documents make one table, by their kinds. */
function readYaml(text: string): unknown {
  const documents = documentsIn(text);
  if (documents.length === 1) return documents[0];
  const kinds = documents.map((document) => valueAt(document, ["kind"]));
  const names = kinds.map((kind, index) => (typeof kind === "string" && kinds.indexOf(kind) === index ? kind : index));
  return Object.fromEntries(names.map((name, index) => [name, documents[index]]));
}

/** An environment file whose variables hold flags. */
function readFlags(text: string): Tree {
  const entries = iniEntries(text).map(({ setting, line }) => {
    const value = line.slice(line.indexOf("=") + 1).trim();
    const flags = value.replace(/^(["'])(.*)\1$/, "$2").replace(/(^|\s)(--[\w-]+)\s+(?=[^\s-])/g, "$1$2=");
    return [setting, wordsIn(flags)];
  });
  return Object.fromEntries(entries);
}

export const CODECS: Record<"toml" | "yaml" | "json" | "flags", Codec> = {
  toml: {
    read: (text) => parseToml(text, { integersAsBigInt: "asNeeded" }),
    readExactly: (text) => parseToml(text, { integersAsBigInt: true }),
    write: (data) => `${NOTICE}${toToml(data, { numbersAsFloat: true }).trimEnd()}\n`,
  },
  yaml: {
    read: readYaml,
    write: (data, like) => yamlText(documentsIn(like).length > 1 && isTree(data) ? Object.values(data) : [data]),
  },
  // Docker reads past a byte order mark, and takes an empty file for no settings.
  json: { read: (text) => JSON.parse(text.trim() || "{}"), write: (data) => `${JSON.stringify(data, null, 2)}\n` },
  flags: {
    read: readFlags,
    write: (data) =>
      Object.entries(data)
        .map(([name, flags]) => `${name}="${[flags].flat().join(" ")}"\n`)
        .join(""),
  },
};

export interface IniEntry {
  section: string;
  setting: string;
  /** In one spelling. */
  value: string;
  line: string;
  /** The file's lines that it takes, counted from 0. */
  span: [first: number, last: number];
}

/** systemd adds up the lines of these keys, so each line is a setting of its own. */
const LISTS = /^(After|Before|Wants|Requires|WantedBy|Environment|EnvironmentFile|Exec(Start(Pre|Post)|StopPost))$/;

function entriesOfLine(section: string, key: string, value: string): [setting: string, value: string][] {
  if (!section) return [[key.replace(/^-/, "").replaceAll("/", "."), value]];
  const name = `${section}.${key}`;
  if (value === "" || !LISTS.test(key)) {
    const plain = /Sec$/.test(key) ? value.replace(/^(\d+)s$/, "$1") : value.replace(/^(true|on)$/i, "yes");
    return [[name, plain.replace(/\s+/g, " ")]];
  }
  const unquoted = (word: string): string =>
    word.replace(/"([^"]*)"|'([^']*)'/g, (_, double, single) => double ?? single?.replaceAll('"', '\\"'));
  const words = key.startsWith("Exec")
    ? [value]
    : (value.match(/("(\\.|[^"\\])*"|'[^']*'|\S)+/g) ?? []).map((word) =>
        word.includes('\\"') ? word.replace(/^"|"$/g, "") : unquoted(word),
      );
  return words.map((word) => {
    const [, variable, text] = (key === "Environment" && /^(\w+)=(.*)$/.exec(word)) || [];
    return [`${name}[${variable ?? word}]`, text ?? "listed"];
  });
}

/** systemd units, sysctl and module lists, and environment files. */
export function iniEntries(text: string): IniEntry[] {
  const entries: IniEntry[] = [];
  const all = text.split("\n").map((each) => each.trim());
  let section = "";
  for (let last = 0; last < all.length; last++) {
    const first = last;
    let line = all[last] ?? "";
    if (/^([#;]|$)/.test(line)) continue;
    while (line.endsWith("\\") && last + 1 < all.length) line = `${line.slice(0, -1)} ${all[++last]}`;
    if (/^\[.*\]$/.test(line)) section = line.slice(1, -1);
    else {
      const at = line.indexOf("=");
      const [key, rest] = at < 0 ? [line, "listed"] : [line.slice(0, at).trim(), line.slice(at + 1).trim()];
      for (const [setting, value] of entriesOfLine(section, key, rest))
        entries.push({ section, setting, value, line, span: [first, last] });
    }
  }
  return entries;
}
