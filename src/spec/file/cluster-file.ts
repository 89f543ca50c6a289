import { dirname } from "node:path";
import { type Document, isMap, isNode, isScalar, LineCounter, parseDocument, visit, type YAMLError } from "yaml";
import { Failure, mapValues, messageOf, readText, rebasePath } from "../../base";
import { repeatedKeys } from "../../files/yaml";
import { parseCluster } from "../checks/cluster";
import { type Path, type Problem, SpecFailure } from "../problems";
import type { ClusterSpec, SshOptions } from "../schema/cluster";
import type { OsSpec } from "../schema/os";
import { rebaseIssuers } from "./issuers";
import { rebaseOs } from "./os";
import { ambiguousScalars } from "./scalars";
import { type SecretSources, SOURCE_TAGS, withSecretsRead } from "./secret-sources";

export type LocatedSpec = ClusterSpec & { bundle: string; lock: string };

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

function rebase(spec: LocatedSpec, folder: string): LocatedSpec {
  const paths = <T extends object>(holder: T, ...keys: (keyof T)[]): T =>
    mapValues(holder as Record<string, unknown>, (value, key) =>
      keys.includes(key as keyof T) ? rebasePath(String(value), folder) : value,
    ) as T;
  const sshPaths = ({ jump, ...ssh }: SshOptions): SshOptions => ({
    ...paths(ssh, "privateKeyFile", "knownHostsFile", ...(ssh.configFile === "none" ? [] : ["configFile" as const])),
    ...(jump && {
      jump: jump.map((hop) => (typeof hop === "string" ? hop : paths(hop, "privateKeyFile", "knownHostsFile"))),
    }),
  });
  const login = <T extends { ssh?: SshOptions }>(holder: T): T =>
    holder.ssh ? { ...holder, ssh: sshPaths(holder.ssh) } : holder;
  const machine = <T extends { ssh?: SshOptions; os?: OsSpec }>(holder: T): T => login(rebaseOs(holder, folder));
  const all = (list: string[]): string[] => list.map((path) => rebasePath(path, folder));
  const { mirror, upstream, images, carry, signatures } = spec;
  const { operator } = carry;
  return {
    ...machine(paths(spec, "bundle", "lock", "publicKeyFile")),
    ...(mirror && {
      mirror: {
        ...paths(mirror, "caFile"),
        ...(mirror.host && { host: machine(mirror.host) }),
        ...(mirror.hosts && { hosts: mirror.hosts.map(machine) }),
        ...(mirror.container && { container: paths(mirror.container, "from") }),
        ...(mirror.via && { via: login(mirror.via) }),
      },
    }),
    ...(signatures && {
      signatures: {
        ...signatures,
        require: signatures.require.map((each) => ({ ...each, publicKeyFiles: all(each.publicKeyFiles) })),
      },
    }),
    ...(spec.externalEtcd && { externalEtcd: paths(spec.externalEtcd, "caFile", "certFile", "keyFile") }),
    ...(spec.backups?.copyTo && { backups: { ...spec.backups, copyTo: login(spec.backups.copyTo) } }),
    apiServer: rebaseIssuers(spec.apiServer, folder),
    images: {
      ...images,
      overrides: mapValues(images.overrides, (override) => override && paths(override, "from")),
      extra: images.extra.map((extra) => (typeof extra === "string" ? extra : paths(extra, "from"))),
      fromDocker: images.fromDocker.map((each) => (each.host ? { ...each, host: login(each.host) } : each)),
    },
    addons: spec.addons.map((addon) => ({
      ...paths(addon, "manifest", "kustomize", "chart"),
      valuesFiles: all(addon.valuesFiles),
    })),
    carry: {
      ...carry,
      ...{ manifests: all(carry.manifests), charts: all(carry.charts), packages: all(carry.packages) },
      ...(operator && {
        operator: {
          ...operator,
          ...{ node: paths(operator.node, "from"), pulumi: paths(operator.pulumi, "from") },
          plugins: operator.plugins.map((plugin) => paths(plugin, "from")),
          files: all(operator.files),
        },
      }),
    },
    controlPlanes: spec.controlPlanes.map(machine),
    workers: spec.workers.map(machine),
    upstream: {
      ...upstream,
      archives: all(upstream.archives),
      binaries: mapValues(upstream.binaries, (path) => path && rebasePath(path, folder)),
    },
  };
}
