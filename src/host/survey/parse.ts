import { isUtf8 } from "node:buffer";
import { posix } from "node:path";
import { cached } from "../../base";
import type { FoundFile, FoundUnit } from "../../files/found";
import { AS_STARTED } from "../../files/on-start";
import { parseCluster } from "../../kube/cluster-view";
import { RUNTIME_KINDS, RUNTIMES } from "../../runtime/drivers";
import { MAX_FILE_BYTES, UNIT_PROGRAMS } from "./script";
import { parseStaticPod } from "./static-pods";
import type { Survey } from "./survey";

const ARCHITECTURES: Record<string, string> = { x86_64: "amd64", aarch64: "arm64" };

/** The sections that a survey holds as its `files`, and not a second time. */
const OF_FILES = /^((masked )?texts$|(text|program|signature|instead) )/;

function parseUnits(text: string): Map<string, FoundUnit> {
  return new Map(
    text.split("\n\n").map((block) => {
      const fields = new Map([...block.matchAll(/^(\w+)=(.*)$/gm)].map(([, name, value]) => [name, value]));
      const field = (name: string): string => fields.get(name) ?? "";
      const exists = field("LoadState") !== "not-found";
      return [field("Id"), { exists, state: field("ActiveState"), enablement: field("UnitFileState") }];
    }),
  );
}

/** Hosts with the same file share one copy of it, since a run keeps every survey. */
const shared = cached((text): string => text);

const contentOf = (bytes: Buffer): Pick<FoundFile, "text" | "bytes"> => ({
  text: shared(bytes.toString()),
  ...(!isUtf8(bytes) && { bytes }),
});

/** A signature ends in the ctime, which unlike the modification time cannot be set back. */
const changeDateIn = (signature: string = ""): string | undefined => /(\S+) \S+ \S+$/.exec(signature)?.[1];

/** Returns undefined if a file changed size while it was read. */
function parseFiles(entries: [string, string][]): Map<string, FoundFile> | undefined {
  const bytes = Buffer.from(entries.find(([name]) => name === "texts")?.[1] ?? "", "base64");
  const files = new Map<string, FoundFile>();
  const signatures = new Map(entries.map(([name, text]) => [/^signature (.*)$/s.exec(name)?.[1], text]));
  let at = 0;
  for (const [name, facts] of entries) {
    const [, kind, path = ""] = /^(text|program) (.*)$/s.exec(name) ?? [];
    // The name of a user or a group may hold spaces.
    const [, mode = "", owner = "", last = ""] = /^(\d+) (.*) (\S+)$/.exec(facts.trim()) ?? [];
    const found = { mode, owner };
    if (kind === "program") files.set(path, { ...found, digest: last, changedOn: changeDateIn(signatures.get(path)) });
    if (kind !== "text") continue;
    const size = Math.min(Number(last), MAX_FILE_BYTES);
    files.set(posix.normalize(path), {
      ...found,
      ...(size === Number(last) && contentOf(bytes.subarray(at, at + size))),
    });
    at += size;
  }
  return at === bytes.length ? files : undefined;
}

function parseStarted(files: Map<string, FoundFile>, hashOf: (unit: string) => string): Survey["started"] {
  const started: Survey["started"] = new Map();
  for (const [unit, program] of Object.entries(UNIT_PROGRAMS)) {
    const folder = `${AS_STARTED}/${unit}`;
    const own = [...files].filter(([path]) => path.startsWith(`${folder}/`));
    if (own.length === 0) continue;
    const digest = hashOf(unit) ? `sha256:${hashOf(unit).slice(0, 64)}` : files.get(program)?.digest;
    const copies = own.map(([path, found]): [string, FoundFile] => [path.slice(folder.length), found]);
    started.set(unit, new Map([...copies, [program, { mode: "", owner: "", digest }]]));
  }
  return started;
}

export function sectionsIn(output: string): [name: string, text: string][] {
  // Copies, since any part of a string keeps the whole of it in memory.
  const fields = structuredClone(output.split("\0"));
  const entries: [string, string][] = [];
  for (let index = 0; index + 1 < fields.length; index += 2)
    entries.push([fields[index] ?? "", fields[index + 1] ?? ""]);
  return entries;
}

export function parseSurvey(output: string): Survey | undefined {
  const entries = sectionsIn(output);
  const sections = new Map(entries.filter(([name]) => !OF_FILES.test(name)));
  const text = (name: string): string => sections.get(name)?.trim() ?? "";
  const rows = (name: string): string[] =>
    text(name)
      .split("\n")
      .map((row) => row.trim())
      .filter(Boolean);
  const named = (kind: string): string[] =>
    [...sections.keys()].filter((key) => key.startsWith(`${kind} `)).map((key) => key.slice(kind.length + 1));

  const files = parseFiles(entries);
  if (!files) return undefined;
  const runtime = RUNTIME_KINDS.find((kind) => kind === text("kind")) ?? "containerd";
  return {
    machineId: text("machine-id"),
    architecture: ARCHITECTURES[text("architecture")] ?? text("architecture"),
    section: text,
    clockOffset: Number(text("clock")) - Math.floor(Date.now() / 1000),
    tools: rows("tools"),
    present: rows("present"),
    addresses: rows("addresses").flatMap((row) => / inet6? ([\da-f.:]+)/.exec(row)?.[1] ?? []),
    routes: rows("routes"),
    firewallRules: rows("rules"),
    swaps: rows("swaps").slice(1),
    modules: rows("modules"),
    sysctls: new Map(named("sysctl").map((key) => [key, text(`sysctl ${key}`)])),
    units: parseUnits(text("units")),
    files,
    started: parseStarted(files, (unit) => text(`running ${unit}`)),
    staticPods: new Map(named("pod").map((name) => [name, parseStaticPod(sections.get(`pod ${name}`) ?? "")])),
    kubeletCertificate: text("kubelet-certificate"),
    runtimeAnswers: text("runtime") !== "",
    runtime,
    ...RUNTIMES[runtime].images.parse(text("images")),
    cluster: parseCluster(text("nodes"), text("objects"), text("containers"), text("requests")),
  };
}
