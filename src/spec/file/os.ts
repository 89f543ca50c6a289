import { isUtf8 } from "node:buffer";
import {
  certificateIn,
  Failure,
  fieldOf,
  formatBytes,
  hasUnknown,
  ifKnown,
  isUnknown,
  mapValues,
  PEM_CERTIFICATE,
  readBytes,
  readCa,
  Secrets,
} from "../../base";
import { mirrorMachines } from "../mirror-machines";
import { isStaticPod } from "../names";
import { type Path, type Problem, under } from "../problems";
import type { ClusterSpec } from "../schema/cluster";
import type { OsSpec } from "../schema/os";

// Reads the files that an `os` names, on the machine that runs Pulumi.

const MAX_FILE_BYTES = 2 ** 20;
/** The stack's state holds a copy for each machine. */
const MAX_TOTAL_BYTES = 4 * 2 ** 20;

export interface OsFile {
  /** One of the two. Text stays text, so that a preview can show its change. */
  content?: string;
  base64?: string;
  /** As `stat` prints it. */
  mode: string;
  owner: string;
  group: string;
  secret?: true;
  /** Whole names of units, and static pods. */
  restarts?: string[];
}

/** What a machine's operating system should have. */
export interface OsSettings {
  /** By path. */
  files: Record<string, OsFile>;
  sysctls: Record<string, string>;
  modules: string[];
  /** One certificate each, in PEM. */
  trustedCas: string[];
  hostsEntries: Record<string, string>;
  timeServers?: string[];
}

export const NO_OS: OsSettings = { files: {}, sysctls: {}, modules: [], trustedCas: [], hostsEntries: {} };

type StatedFile = OsSpec["files"][number];

function bytesOf({ content = "", source }: StatedFile): Buffer {
  const bytes = source === undefined ? Buffer.from(content) : readBytes(source, "the file");
  if (bytes.length <= MAX_FILE_BYTES) return bytes;
  const cause = `it has ${formatBytes(bytes.length)}, and the limit is 1 MiB`;
  throw new Failure("the file is too large", cause, "put it into a package under carry.packages");
}

const wholeName = (name: string): string =>
  isStaticPod(name) || /\.(service|socket|timer|path|mount|target)$/.test(name) ? name : `${name}.service`;

function readFile(file: StatedFile, secrets: Secrets): OsFile {
  const bytes = bytesOf(file);
  const text = bytes.toString();
  const held = isUtf8(bytes) && !bytes.includes(0) ? { content: text } : { base64: bytes.toString("base64") };
  const secret = file.secret || /-----BEGIN [A-Z ]*PRIVATE KEY/.test(text) || secrets.within(text).length > 0;
  if (secret) secrets.add(held);
  const restarts = [...new Set(file.restarts.map(wholeName))];
  return {
    ...held,
    mode: Number.parseInt(file.mode ?? (secret ? "600" : "644"), 8).toString(8),
    owner: file.owner,
    group: file.group,
    ...(secret && { secret }),
    ...(restarts.length > 0 && { restarts }),
  };
}

/** A file may hold a server's whole chain, of which only the CAs are wanted. */
export function readAuthorities(path: string, key: string): string[] {
  const all = (readCa(path, key).match(PEM_CERTIFICATE) ?? []).map((pem) => certificateIn(pem));
  const sound = all.filter((each) => each !== undefined);
  if (sound.length < all.length) throw new Failure(`cannot read the CA file ${path}`, "it is damaged", "copy it again");
  const authorities = sound.filter((each) => each.ca || each.issuer === each.subject);
  if (authorities.length > 0) return authorities.map(String);
  const issuer = sound[0]?.issuer.replaceAll("\n", ", ");
  throw new Failure(`${path} is a server's certificate`, "it is not a CA's", `give that of its issuer, ${issuer}`);
}

/** Makes a problem at `path` of a file that cannot be read. */
export function problemsReading(path: Path, needs: unknown, read: () => unknown): Problem[] {
  try {
    if (!hasUnknown(needs)) read();
    return [];
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return [{ path, message: [error.summary, error.fix].filter(Boolean).join("; ") }];
  }
}

/** What would keep `readOs` from reading it. */
export function checkOsFiles(os: OsSpec | undefined): Problem[] {
  if (os === undefined || isUnknown(os)) return [];
  let total = 0;
  const problems = [
    ...(isUnknown(os.files) ? [] : os.files).flatMap((file, index) =>
      problemsReading(["files", index, fieldOf(file, "source") ? "source" : "content"], file, () => {
        total += bytesOf(file).length;
      }),
    ),
    ...(isUnknown(os.trustedCaFiles) ? [] : os.trustedCaFiles).flatMap((path, index) =>
      problemsReading(["trustedCaFiles", index], path, () => readAuthorities(path, "the path")),
    ),
  ];
  const message = `they have ${formatBytes(total)} together, and the limit is 4 MiB; put some into a package under carry.packages`;
  return under(["os"], total > MAX_TOTAL_BYTES ? [...problems, { path: ["files"], message }] : problems);
}

export function checkNodesOsFiles(key: string, nodes: { os?: OsSpec }[]): Problem[] {
  return (isUnknown(nodes) ? [] : nodes).flatMap((node, at) => under([key, at], checkOsFiles(fieldOf(node, "os"))));
}

/** Apart from the other checks of a spec, since only what changes a machine needs these files. */
export function checkClusterOsFiles({ os, mirror, controlPlanes, workers }: ClusterSpec): Problem[] {
  return [
    ...checkOsFiles(os),
    ...mirrorMachines(mirror).flatMap(({ path, machine }) =>
      under(["mirror", ...path], checkOsFiles(fieldOf(machine, "os"))),
    ),
    ...checkNodesOsFiles("controlPlanes", controlPlanes),
    ...checkNodesOsFiles("workers", workers),
  ];
}

/** The content of each secret file is added to `secrets`. */
export function readOs(os: OsSpec | undefined, secrets: Secrets = new Secrets()): OsSettings | undefined {
  if (os === undefined) return undefined;
  return ifKnown(os, () => ({
    files: Object.fromEntries(os.files.map((file) => [file.path, readFile(file, secrets)])),
    sysctls: mapValues(os.sysctls, (value) => String(value).replace(/\s+/g, " ")),
    modules: os.modules,
    trustedCas: os.trustedCaFiles.flatMap((path) => readAuthorities(path, "os.trustedCaFiles")),
    hostsEntries: Object.fromEntries(Object.entries(os.hostsEntries).map(([name, ip]) => [name.toLowerCase(), ip])),
    ...(os.timeServers && { timeServers: os.timeServers }),
  }));
}

/** From the widest to the narrowest. Undefined if nothing is wanted, so that a machine with no `os` has no such input. */
export function mergeOs(...levels: (OsSettings | undefined)[]): OsSettings | undefined {
  return ifKnown(levels, () => {
    const all = levels.filter((level) => level !== undefined);
    const byKey = <K extends "files" | "sysctls" | "hostsEntries">(key: K): OsSettings[K] =>
      Object.fromEntries(all.flatMap((level) => Object.entries(level[key]))) as OsSettings[K];
    const timeServers = all.findLast((level) => level.timeServers)?.timeServers ?? [];
    const merged: OsSettings = {
      ...{ files: byKey("files"), sysctls: byKey("sysctls"), hostsEntries: byKey("hostsEntries") },
      modules: [...new Set(all.flatMap(({ modules }) => modules))],
      trustedCas: [...new Set(all.flatMap(({ trustedCas }) => trustedCas))],
      ...(timeServers.length > 0 && { timeServers }),
    };
    return Object.values(merged).some((part) => Object.keys(part).length > 0) ? merged : undefined;
  });
}
