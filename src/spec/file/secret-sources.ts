import { isUtf8 } from "node:buffer";
import type { ScalarTag } from "yaml";
import {
  Failure,
  isTooDeep,
  isTree,
  MASK,
  mapValues,
  readBytes,
  readText,
  rebasePath,
  SECRET_KEYS,
  type Secrets,
} from "../../base";
import type { Path, Problem } from "../problems";

// `!env NAME`, `!file PATH` and `!config KEY` in a cluster.yaml.

export const SOURCES = ["env", "file", "config"] as const;

class Source {
  constructor(
    readonly kind: (typeof SOURCES)[number],
    readonly name: string,
  ) {}
}

export const SOURCE_TAGS: ScalarTag[] = SOURCES.map((kind) => ({
  tag: `!${kind}`,
  resolve: (name) => new Source(kind, name),
}));

/** How a reader gets at secrets. */
export interface SecretSources {
  /** Each secret that is read is added here, for redaction. */
  secrets: Secrets;
  config(key: string): string | undefined;
  /** Reads only credentials, and leaves placeholders in the values of add-ons. */
  loginsOnly?: boolean;
}

const isChartValue = (path: Path): boolean => path[0] === "addons" && path[2] === "values" && path.length > 3;
const isFileContent = (path: Path): boolean => path.at(-3) === "files" && path.at(-1) === "content";
const isProxy = (path: Path): boolean => /(^mirror\.proxy|runtime\.proxy\.url)$/.test(path.join("."));

/** Placeholders for unread secrets. Each passes the validation of its key. */
export const STAND_INS = { text: MASK, proxy: "http://secret.invalid", key: `${"A".repeat(43)}=` };

function standIn(path: Path): string {
  if (isChartValue(path)) return STAND_INS.text;
  return isProxy(path) ? STAND_INS.proxy : path.at(-1) === "secretKey" ? STAND_INS.key : STAND_INS.text;
}

function readExactly(path: string): string {
  const bytes = readBytes(path, "the secret");
  if (isUtf8(bytes)) return bytes.toString();
  throw new Failure(`${path} is not UTF-8 text; in os.files, give it as source, with secret: true`);
}

function read({ kind, name }: Source, path: Path, folder: string, sources: SecretSources): string {
  if (kind === "file" && isFileContent(path)) return readExactly(rebasePath(name, folder));
  // Editors add a newline after a one-line password.
  if (kind === "file") return readText(rebasePath(name, folder), "the secret").replace(/^([^\n]*)\n+$/, "$1");
  const value = kind === "env" ? process.env[name] : sources.config(name);
  if (value) return value;
  throw new Failure(
    kind === "env"
      ? `the environment variable ${name} is not set`
      : `the stack's config has no ${name}; run \`pulumi config set --secret ${name}\``,
  );
}

/** Puts each secret in the place of its tag. Without `sources` it reads none, and uses placeholders. */
export function withSecretsRead(input: unknown, folder: string, problems: Problem[], sources?: SecretSources): unknown {
  const visit = (value: unknown, path: Path): unknown => {
    if (Array.isArray(value)) return value.map((item, index) => visit(item, [...path, index]));
    if (isTree(value)) return mapValues(value, (inner, key) => visit(inner, [...path, key]));
    if (!(value instanceof Source)) return value;
    try {
      if (!SECRET_KEYS.has(String(path.at(-1))) && ![isProxy, isChartValue, isFileContent].some((is) => is(path)))
        throw new Failure(
          `!${value.kind} is for passwords, keys, proxies, the content of a file and the values of a chart`,
        );
      if (value.name === "") throw new Failure(`!${value.kind} needs a name after it`);
      if (!sources || (sources.loginsOnly && (isChartValue(path) || isFileContent(path)))) return standIn(path);
      const text = read(value, path, folder, sources);
      sources.secrets.add(text);
      return text;
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      problems.push({ path, message: [error.what, error.reason].filter(Boolean).join(": ") });
      return standIn(path);
    }
  };
  return isTooDeep(input) ? input : visit(input, []);
}
