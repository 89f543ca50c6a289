import {
  decodeText,
  Failure,
  isTree,
  jsonIn,
  mapValues,
  memo,
  omit,
  orUndefined,
  readBytes,
  readText,
  requireFormat,
  sha256,
  type Tree,
} from "../../base";

// A baseline as a file: JSON, in which a part that many resources repeat stands once.

const KIND = "airlock baseline";
const BASELINE_FORMAT = 1;
/** Stands for the part at that place in the list `parts`. */
const PART = "airlock:part";
const SHORTEST_PART = 120;

export interface BaselineResource {
  urn: string;
  id: string;
  inputs: Tree;
  outputs: Tree;
}

export interface Baseline {
  /** What reports call the site. */
  name: string;
  /** `project/stack`. */
  stack: string;
  writtenAt: string;
  /** Of the stack's masking key, by which its machines are known. */
  keyId: string;
  resources: BaselineResource[];
}

/** Of the data and not of its text, so that other line ends or another indentation are no damage. */
const checksumOf = (content: Tree): string => sha256(JSON.stringify(content));

export function formatBaseline({ resources, ...head }: Baseline): string {
  const places = new Map<string, number>();
  const shared = (value: unknown): unknown => {
    const own = Array.isArray(value) ? value.map(shared) : isTree(value) ? mapValues(value, shared) : value;
    const text = JSON.stringify(own) ?? "";
    return text.length < SHORTEST_PART ? own : { [PART]: memo(places, text, () => places.size) };
  };
  const listed = resources.map((each) => ({ ...each, inputs: shared(each.inputs), outputs: shared(each.outputs) }));
  const parts = [...places.keys()].map((text) => JSON.parse(text));
  const content = { kind: KIND, format: BASELINE_FORMAT, ...head, resources: listed, parts };
  const lineOf = (value: unknown): string =>
    Array.isArray(value)
      ? `[\n${value.map((item) => `    ${JSON.stringify(item)}`).join(",\n")}\n  ]`
      : JSON.stringify(value);
  const fields = Object.entries({ ...content, checksum: checksumOf(content) });
  return `{\n${fields.map(([key, value]) => `  "${key}": ${lineOf(value)}`).join(",\n")}\n}\n`;
}

export function readBaseline(path: string): Baseline {
  const refuse = (cause: string): Failure =>
    new Failure(`cannot read the baseline ${path}`, cause, "write it again with `airlock baseline`, and copy it whole");
  const fix = "name a file that `airlock baseline` has written";
  const bytes = readBytes(path, "the baseline", fix);
  // Nobody saves a baseline by hand, so what is no text is some other file, such as a backup.
  const text = orUndefined(() => decodeText(bytes, path)) ?? "";
  const content = jsonIn(text);
  if (content === undefined && text.includes(KIND)) throw refuse("it is damaged or cut short");
  if (!isTree(content) || content.kind !== KIND)
    throw new Failure(`cannot read the baseline ${path}`, "it is not a baseline of Airlock's", fix);
  requireFormat(`the baseline ${path}`, content.format, BASELINE_FORMAT);
  if (content.checksum !== checksumOf(omit(content, "checksum")))
    throw refuse("it is damaged or edited: it does not match its checksum");
  // A part names only earlier ones.
  const parts: unknown[] = [];
  const whole = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(whole);
    if (!isTree(value)) return value;
    return PART in value ? parts[value[PART] as number] : mapValues(value, whole);
  };
  for (const part of content.parts as unknown[]) parts.push(whole(part));
  return whole(omit(content, "kind", "format", "parts", "checksum")) as Baseline;
}

/** Also one that is damaged. */
export const isBaselineFile = (path: string): boolean =>
  orUndefined(() => readText(path, "the baseline").includes(`"${KIND}"`)) === true;
