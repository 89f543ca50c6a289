import { dirname } from "node:path";
import { type Document, isMap, isNode, isScalar, LineCounter, parseDocument } from "yaml";
import { parseCluster } from "./checks";
import { mapValues } from "./data";
import { Failure, messageOf } from "./failure";
import { readText, rebasePath } from "./paths";
import { type Path, SpecFailure } from "./problems";
import type { ClusterSpec, SshOptions } from "./schema";

export type LocatedSpec = ClusterSpec & { bundle: string; lock: string };

export function withCargo(spec: ClusterSpec): LocatedSpec {
  return { ...spec, bundle: spec.bundle ?? `${spec.name}.bundle`, lock: spec.lock ?? `${spec.name}.lock.json` };
}

/** Reads and checks a `cluster.yaml`, and restates its paths relative to the working folder. */
export function loadClusterFile(file: string): LocatedSpec {
  const lineCounter = new LineCounter();
  const document = parseDocument(readText(file, "the cluster file"), { lineCounter, merge: true, prettyErrors: false });
  const notYaml = (reason: string): Failure =>
    new Failure(`${file} is not valid YAML`, reason, "correct it and try again");
  if (document.errors.length > 0) {
    // The parser's own excerpt is left out: the line may hold a secret.
    const errors = document.errors.slice(0, 20).map(({ pos, code, message }) => {
      const reason = code === "MULTIPLE_DOCS" ? "a second document starts here, and a file holds one cluster" : message;
      return `line ${lineCounter.linePos(pos[0]).line}: ${reason}`;
    });
    throw notYaml(errors.join("\n"));
  }
  let input: unknown;
  try {
    input = document.toJS({ maxAliasCount: 10_000 }) ?? {};
  } catch (error) {
    throw notYaml(messageOf(error));
  }
  const { value, problems } = parseCluster(input);
  if (problems.length === 0) return rebase(withCargo(value), dirname(file));
  throw new SpecFailure(file, problems, (path) => {
    const offset = offsetOf(document, path);
    return offset === undefined ? undefined : lineCounter.linePos(offset).line;
  });
}

/** Where a key stands, or else the nearest thing around it that the file has. */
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
  const login = <T extends { ssh?: SshOptions }>(holder: T): T =>
    holder.ssh ? { ...holder, ssh: paths(holder.ssh, "privateKeyFile", "knownHostsFile") } : holder;
  const { mirror, upstream } = spec;
  return {
    ...login(paths(spec, "bundle", "lock")),
    ...(mirror && { mirror: { ...paths(mirror, "caFile"), ...(mirror.host && { host: login(mirror.host) }) } }),
    controlPlanes: spec.controlPlanes.map(login),
    workers: spec.workers.map(login),
    upstream: { ...upstream, binaries: mapValues(upstream.binaries, (path) => path && rebasePath(path, folder)) },
  };
}
