import { stringify as toToml } from "smol-toml";
import { stringify as toYaml } from "yaml";
import type { Tree } from "../base";

/** How a file is parsed, so that drift is found per setting. */
export type Format = "toml" | "yaml" | "json" | "flags" | "ini" | "text";

interface Placement {
  path: string;
  /** Octal, as `stat` prints it. */
  mode: string;
  /** Both are root by default. */
  owner?: string;
  group?: string;
  /** Users other than its owner and its group must be able to read it. */
  isPublic?: boolean;
  /** The units that read the file only when they start. */
  restarts?: string[];
}

export interface TextFile extends Placement {
  format: Format;
  text: string;
  /** For someone else's file, in whatever encoding: `text` has one character for each of its bytes. */
  encoding?: "latin1";
  /** Any other byte, and any other mode, is a difference. */
  exact?: boolean;
  /** The whole content is a secret. */
  secret?: boolean;
  /** Settings that `text` lacks are someone else's and stay, unless they match a pattern in `forbids`. */
  shared?: boolean;
  /** Regular expressions over `setting=value`. */
  forbids?: string[];
  /** Keys at the top of a JSON file under which the host keeps its own value, or its own items of a list. */
  defers?: string[];
  /** How the files that others may add override this one. */
  dropIns?: "systemd" | "sysctl" | "containerd-1" | "containerd-2" | "crio";
  /** What containerd imports where the file does not say. */
  defaultImports?: string[];
}

/** A program at its place on a host. */
export interface Binary {
  path: string;
  digest: string;
}

export type BinaryFile = Placement & Binary;
export type ManagedFile = TextFile | BinaryFile;

/** What one resource wants on a host. */
export interface HostConfig {
  files: ManagedFile[];
  /** Enabled and running. */
  units: string[];
  /** Folders that are ours alone, so that any other file in them is drift. */
  ownedFolders?: string[];
  /** Folders that others use too. Only a file that we once wrote and no longer want is removed. */
  sharedFolders?: string[];
}

type Options = Partial<Omit<TextFile, "path" | "format" | "text">>;

export const NOTICE = "# Managed by Airlock. Edits show as drift in pulumi preview, and pulumi up reverts them.\n";

export function isText(file: ManagedFile): file is TextFile {
  return "text" in file;
}

export function textFile(path: string, text: string, options: Options = {}): TextFile {
  return { path, mode: "644", format: "text", text, ...options };
}

export function linesFile(path: string, lines: string[], options?: Options): TextFile {
  return { ...textFile(path, `${NOTICE}${lines.join("\n")}\n`, options), format: "ini" };
}

export function scriptFile(path: string, script: string, options?: Options): TextFile {
  return textFile(path, `${NOTICE}${script.trim()}\n`, options);
}

export function tomlFile(path: string, data: Tree, options?: Options): TextFile {
  return { ...textFile(path, `${NOTICE}${toToml(data).trimEnd()}\n`, options), format: "toml" };
}

/** Kubernetes reads a mix of YAML 1.1 and 1.2, so text is quoted where either would take it for something else: `no`, `0o17`. */
export function yamlText(documents: unknown[]): string {
  const options = {
    version: "1.1",
    compat: "core",
    blockQuote: false,
    lineWidth: 0,
    aliasDuplicateObjects: false,
  } as const;
  return documents.map((document) => toYaml(document, options)).join("---\n");
}

export function yamlFile(path: string, documents: unknown[], options?: Options): TextFile {
  return { ...textFile(path, `${NOTICE}${yamlText(documents)}`, options), format: "yaml" };
}

export function jsonFile(path: string, data: unknown, options?: Options): TextFile {
  return { ...textFile(path, `${JSON.stringify(data, null, 2)}\n`, options), format: "json" };
}
