import { dirname } from "node:path";
import { type Document, isMap, isNode, isScalar, LineCounter, parseDocument, visit, type YAMLError } from "yaml";
import { Failure, messageOf, readText } from "../../base";
import { repeatedKeys } from "../../files/yaml";
import { parseCluster } from "../checks/cluster";
import { type Path, type Problem, SpecFailure } from "../problems";
import type { ClusterSpec, LocatedSpec } from "../schema/cluster";
import { rebase } from "./rebase";
import { ambiguousScalars } from "./scalars";
import { type SecretSources, SOURCE_TAGS, withSecretsRead } from "./secret-sources";

export function withArtifacts(spec: ClusterSpec): LocatedSpec {
  return { ...spec, bundle: spec.bundle ?? `${spec.name}.bundle`, lock: spec.lock ?? `${spec.name}.lock.json` };
}

/** The parser searches all anchors and aliases to resolve each one. */
const MAX_ALIASES = 10_000;
const QUOTE_IT = "if it is part of a value, put the value in single quotes";
/** The parser's messages for these quote nothing. Others may quote a value, and so a secret. */
const PLAIN_ERRORS = /^(DUPLICATE_KEY|TAB_AS_INDENT|BAD_INDENT|MISSING_CHAR|BLOCK_IN_FLOW|\w+_IMPLICIT_KEY)$/;

function reasonFor({ code, message }: YAMLError, line: string, column: number): string {
  if (code === "MULTIPLE_DOCS") return "a second document starts here, and a file holds one cluster";
  if (line.includes("\u00a0"))
    return "it has a no-break space, as text copied from a web page may; replace it with a plain space";
  return PLAIN_ERRORS.test(code) ? message : `YAML cannot read what starts at column ${column}; ${QUOTE_IT}`;
}

function syntaxErrors(text: string, document: Document, lineCounter: LineCounter): string[] {
  const lines = text.split("\n");
  // An unknown tag is only a warning to the parser, which drops it and so changes the value.
  const tags = document.warnings.filter(({ code }) => code === "TAG_RESOLVE_FAILED");
  const errors = [...(document.errors.length > 0 ? document.errors : repeatedKeys(document)), ...tags].map((error) => {
    const { line, col } = lineCounter.linePos(error.pos[0]);
    return `line ${line}: ${reasonFor(error, lines[line - 1] ?? "", col)}`;
  });
  if (errors.length > 0) return [...new Set(errors)];
  const anchors = new Set<string | undefined>();
  let aliases = 0;
  visit(document, {
    Value: (_key, { anchor }) => void anchors.add(anchor),
    Alias(_key, { source, range }) {
      const { line } = lineCounter.linePos(range?.[0] ?? 0);
      if (++aliases === MAX_ALIASES + 1) errors.push(`line ${line}: a file may hold at most 10,000 aliases`);
      if (!anchors.has(source)) errors.push(`line ${line}: the * refers to no earlier anchor; ${QUOTE_IT}`);
    },
  });
  return errors;
}

/** Reads and checks a `cluster.yaml`, and restates its paths relative to the working folder. Without `sources`, it reads no secret. */
export function loadClusterFile(file: string, sources?: SecretSources): LocatedSpec {
  const text = readText(file, "the cluster file");
  const lineCounter = new LineCounter();
  // The parser's own excerpts and warnings are left out: they may hold a secret.
  const options = { merge: true, resolveKnownTags: false, prettyErrors: false, logLevel: "error" } as const;
  const document = parseDocument(text, { lineCounter, customTags: SOURCE_TAGS, uniqueKeys: false, ...options });
  const notYaml = (reason: string): Failure =>
    new Failure(`${file} is not valid YAML`, reason, "correct it and try again");
  const errors = syntaxErrors(text, document, lineCounter);
  if (errors.length > 0) throw notYaml(errors.slice(0, 20).join("\n"));
  let input: unknown;
  try {
    input = document.toJS({ maxAliasCount: MAX_ALIASES }) ?? {};
  } catch (error) {
    throw notYaml(messageOf(error));
  }
  const unread: Problem[] = [];
  const { value, problems: wrong } = parseCluster(withSecretsRead(input, dirname(file), unread, sources));
  const unless = (told: Problem[], more: Problem[]): Problem[] => {
    const paths = new Set(told.map(({ path }) => `${path}`));
    return [...told, ...more.filter(({ path }) => !paths.has(`${path}`))];
  };
  const problems = unless(unless(unread, wrong), ambiguousScalars(document));
  if (problems.length === 0) return rebase(withArtifacts(value), dirname(file));
  throw new SpecFailure(file, problems, (path) => {
    const offset = offsetOf(document, path);
    return offset === undefined ? undefined : lineCounter.linePos(offset).line;
  });
}

/** The position of a key, or else of its nearest parent that is in the file. */
function offsetOf(document: Document, path: Path): number | undefined {
  if (path.length === 0) return undefined;
  const parent = document.getIn(path.slice(0, -1), true);
  const pair = isMap(parent) ? parent.items.find(({ key }) => isScalar(key) && key.value === path.at(-1)) : undefined;
  const node = pair?.key ?? document.getIn(path, true);
  return isNode(node) ? node.range?.[0] : offsetOf(document, path.slice(0, -1));
}
