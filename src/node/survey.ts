import type { Connection } from "../ssh/connection";
import type { KubeObject, NodeObject } from "./kubectl";
import { MAX_FILE_BYTES, surveyScript } from "./survey-script";

export const PIN_LABEL = "io.cri-containerd.pinned=pinned";

export interface FoundFile {
  mode: string;
  owner: string;
  /** Of a text file, unless it is past the size limit. */
  text?: string;
  /** Of a program. */
  digest?: string;
}

export interface FoundUnit {
  exists: boolean;
  state: string;
  enablement: string;
}

export interface ClusterView {
  nodes: NodeObject[];
  /** By `Kind/name`. */
  objects: Map<string, KubeObject>;
}

/** All that a run needs to know about a host, from one round trip. */
export interface Survey {
  machineId: string;
  architecture: string;
  tools: string[];
  /** Of the few paths whose presence alone matters. */
  present: string[];
  addresses: string[];
  routes: string[];
  firewallRules: string[];
  swaps: string[];
  modules: string[];
  sysctls: Map<string, string>;
  units: Map<string, FoundUnit>;
  files: Map<string, FoundFile>;
  runtimeAnswers: boolean;
  /** By name. Absent when the runtime did not list them. */
  images?: Map<string, { digest: string; pinned: boolean }>;
  /** Absent unless this is a control plane whose API server answers. */
  cluster?: ClusterView;
}

const ARCHITECTURES: Record<string, string> = { x86_64: "amd64", aarch64: "arm64" };

function parseUnits(text: string): Map<string, FoundUnit> {
  return new Map(
    text.split("\n\n").map((block) => {
      const field = (name: string): string => new RegExp(`^${name}=(.*)$`, "m").exec(block)?.[1] ?? "";
      return [
        field("Id"),
        { exists: field("LoadState") !== "not-found", state: field("ActiveState"), enablement: field("UnitFileState") },
      ];
    }),
  );
}

function parseImages(rows: string[]): Survey["images"] {
  if (!rows[0]?.startsWith("REF")) return undefined;
  return new Map(
    rows.slice(1).map((row) => {
      const columns = row.split(/\s+/);
      return [columns[0] ?? "", { digest: columns[2] ?? "", pinned: row.includes(PIN_LABEL) }];
    }),
  );
}

function parseCluster(nodes: string, objects: string): ClusterView | undefined {
  try {
    const items = (JSON.parse(objects) as { items: KubeObject[] }).items;
    return {
      nodes: (JSON.parse(nodes) as { items: NodeObject[] }).items,
      objects: new Map(items.map((object) => [`${object.kind}/${object.metadata.name}`, object])),
    };
  } catch {
    return undefined;
  }
}

export function parseSurvey(output: string): Survey {
  const fields = output.split("\0");
  const sections = new Map<string, string>();
  for (let index = 0; index + 1 < fields.length; index += 2) sections.set(fields[index] ?? "", fields[index + 1] ?? "");
  const text = (name: string): string => sections.get(name)?.trim() ?? "";
  const rows = (name: string): string[] =>
    text(name)
      .split("\n")
      .map((row) => row.trim())
      .filter(Boolean);
  const named = (kind: string): string[] =>
    [...sections.keys()].filter((key) => key.startsWith(`${kind} `)).map((key) => key.slice(kind.length + 1));

  const files = named("stat").map((path): [string, FoundFile] => {
    const [mode = "", user, group, size] = text(`stat ${path}`).split(" ");
    const readable = sections.has(`text ${path}`) && Number(size) <= MAX_FILE_BYTES;
    const content = readable ? Buffer.from(text(`text ${path}`), "base64").toString() : undefined;
    return [path, { mode, owner: `${user}:${group}`, text: content, digest: text(`digest ${path}`) || undefined }];
  });
  return {
    machineId: text("machine-id"),
    architecture: ARCHITECTURES[text("architecture")] ?? text("architecture"),
    tools: rows("tools"),
    present: rows("present"),
    addresses: rows("addresses").flatMap((row) => / inet ([\d.]+)/.exec(row)?.[1] ?? []),
    routes: rows("routes"),
    firewallRules: rows("rules"),
    swaps: rows("swaps").map((row) => row.split(/\s+/)[0] ?? ""),
    modules: rows("modules"),
    sysctls: new Map(named("sysctl").map((key) => [key, text(`sysctl ${key}`)])),
    units: parseUnits(text("units")),
    files: new Map(files),
    runtimeAnswers: text("runtime") !== "",
    images: parseImages(rows("images")),
    cluster: parseCluster(text("nodes"), text("objects")),
  };
}

export async function takeSurvey(connection: Connection, withApi: boolean): Promise<Survey> {
  return parseSurvey(
    await connection.run("look at the host", surveyScript(connection.host.address, withApi), { seconds: 30 }),
  );
}
