import { type EventType, FAILSAFE_SCHEMA, type LoadOptions, loadAll, type State, Type, YAMLException } from "js-yaml";
import { Failure, isTree, MAX_DEPTH } from "../base";

// Manifests are read with js-yaml, since it is as lenient about indentation as the parser of kubectl and Helm.
// The scalars are those of that parser too, which follows YAML 1.1: `defaultMode: 0644` and `enabled: yes`.

/** How many values the aliases and merges of one file may add to it. */
const MAX_EXPANSION = 1_000_000;
const INTEGER = /^[-+]?(0x[\da-f]+|0o?[0-7]+|0b[01]+|0|[1-9]\d*)$/i;
const DECIMAL = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;

const STRING_OR_GAP = /"[^"\\]*(?:\\.[^"\\]*)*"|\}(\s*)\{/g;

const separated = (match: string, gap?: string): string =>
  gap === undefined ? match : `}${gap.replace(/[^\n]/g, "") || "\n"}--- {`;

const digitsOf = (text: string): string => (/^[-+\d]/.test(text) ? text.replaceAll("_", "") : text);

function integerOf(text: string): number {
  const size = Number(text.replace(/^[-+]/, "").replace(/^0(?=\d)/, "0o"));
  return text.startsWith("-") ? 0 - size : size;
}

function scalar(name: string, matches: (text: string) => boolean, construct: (text: string) => unknown): Type {
  return new Type(`tag:yaml.org,2002:${name}`, { kind: "scalar", resolve: (text) => matches(text ?? ""), construct });
}

const SCHEMA = FAILSAFE_SCHEMA.extend({
  implicit: [
    scalar(
      "null",
      (text) => /^(|~|null|Null|NULL)$/.test(text),
      () => null,
    ),
    scalar(
      "bool",
      (text) => /^(y|Y|yes|Yes|YES|on|On|ON|true|True|TRUE|n|N|no|No|NO|off|Off|OFF|false|False|FALSE)$/.test(text),
      (text) => /^(y|on|t)/i.test(text),
    ),
    scalar(
      "int",
      (text) => INTEGER.test(digitsOf(text)),
      (text) => integerOf(digitsOf(text)),
    ),
    scalar(
      "float",
      (text) => DECIMAL.test(digitsOf(text)) && Number.isFinite(Number(digitsOf(text))),
      (text) => Number(digitsOf(text)),
    ),
    scalar("merge", (text) => text === "<<", String),
  ],
  explicit: [
    scalar(
      "binary",
      () => true,
      (text) => Buffer.from(text, "base64").toString(),
    ),
    // Any other tag is passed over.
    ...(["scalar", "sequence", "mapping"] as const).map((kind) => new Type("", { kind, multi: true })),
  ],
});

/** Aliases share their values, so a small file can stand for a huge or an endless one. */
function excessOf(value: unknown, budget: { values: number }, depth: number = 0): string | undefined {
  if (--budget.values < 0) return "its aliases expand to more than 1,000,000 values";
  if (!Array.isArray(value) && !isTree(value)) return undefined;
  if (depth >= MAX_DEPTH) return `it is nested more than ${MAX_DEPTH} levels deep`;
  for (const inner of Object.values(value)) {
    const excess = excessOf(inner, budget, depth + 1);
    if (excess) return excess;
  }
  return undefined;
}

/** Every document that is not empty. No message quotes the text, which may hold a secret. */
export function readDocuments(text: string, place: string): { value: unknown; line: number }[] {
  const refuse = (line: number, reason: string): Failure =>
    new Failure(`${place} is not valid YAML`, `line ${line}: ${reason}`, "correct it and try again");
  const lines: number[] = [];
  let [depth, opened] = [0, 1];
  const listener = (event: EventType, { line }: State): void => {
    if (event === "open") opened = line + 1;
    if (event === "open" && depth === 0) lines.push(opened);
    depth += event === "open" ? 1 : -1;
  };
  // kubectl takes JSON objects one after another, with no separator.
  const stream = /^\s*\{\s*"/.test(text) ? text.replace(STRING_OR_GAP, separated) : text;
  const limits = { maxDepth: 2 * MAX_DEPTH, maxTotalMergeKeys: MAX_EXPANSION };
  let values: unknown[];
  try {
    values = loadAll(stream, null, { schema: SCHEMA, json: true, listener, ...limits } as LoadOptions);
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    const reason = error.reason.startsWith("nesting")
      ? `it is nested more than ${MAX_DEPTH} levels deep`
      : error.reason.replace(/( ".*|: .*| !<.*)/s, "");
    // A quote that is never closed is noticed only at the end.
    throw refuse(/^unexpected end.*quoted/.test(reason) ? opened : error.mark.line + 1, reason);
  }
  const budget = { values: text.length + MAX_EXPANSION };
  return values.flatMap((value, index) => {
    const line = lines[index] ?? 1;
    const excess = excessOf(value, budget);
    if (excess) throw refuse(line, excess);
    return value === null || (isTree(value) && Object.keys(value).length === 0) ? [] : [{ value, line }];
  });
}

/** The documents of a text that may well be something else, such as a value in a ConfigMap. */
export function documentsIfAny(text: string): unknown[] | undefined {
  try {
    return readDocuments(text, "it").map(({ value }) => value);
  } catch (error) {
    if (error instanceof Failure) return undefined;
    throw error;
  }
}
