import { CONTAINERD } from "../render/containerd";
import { type HostConfig, isText, type ManagedFile, NOTICE } from "../render/files";
import { REGISTRY_UNITS } from "../render/registry";
import { KUBELET } from "../render/runtime";
import { sh } from "../render/shell";
import { type Disturbance, differs, type Finding, HIDDEN, MISSING } from "./finding";
import { MANIFESTS, PENDING_RESTARTS } from "./places";
import { type Difference, diffText } from "./settings";
import type { FoundFile, Survey } from "./survey";

const MAX_PER_FILE = 20;

export function disturbanceOf(units: string[] = []): Disturbance {
  if (units.includes(CONTAINERD)) return "runtime restart";
  if (units.includes(KUBELET)) return "kubelet restart";
  return units.some((unit) => REGISTRY_UNITS.includes(unit)) ? "mirror restart" : "nothing";
}

function diffContent(file: ManagedFile, found: FoundFile): Difference[] {
  const whole = (is: string | undefined, wanted: string): Difference[] =>
    is === wanted ? [] : [{ setting: "content", found: is ?? MISSING, wanted }];
  if (!isText(file)) return whole(found.digest, file.digest);
  if (found.text === undefined) return whole("larger than 1 MiB", "as Airlock writes it");
  if (file.secret) return found.text === file.text ? [] : whole("(another secret)", HIDDEN);
  const differences = diffText(file.format, found.text, file.text);
  if (differences.length <= MAX_PER_FILE) return differences;
  return [
    ...differences.slice(0, MAX_PER_FILE),
    ...whole(`${differences.length - MAX_PER_FILE} more settings differ`, "none"),
  ];
}

export function compareFile(node: string, file: ManagedFile, survey: Survey): Finding[] {
  const { path, mode, group = "root", restarts } = file;
  const found = survey.files.get(path);
  const disturbs = path.startsWith(`${MANIFESTS}/`) ? "control plane restart" : disturbanceOf(restarts);
  const rewrite = { node, disturbs, repair: { write: file, restart: restarts } } as const;
  if (!found) return [{ ...rewrite, subject: path, found: MISSING, wanted: "present" }];
  const owner = `root:${group}`;
  return [
    ...diffContent(file, found).map(({ setting, ...values }) => ({
      ...rewrite,
      subject: `${path} ${setting}`,
      ...values,
    })),
    ...differs({
      node,
      subject: `${path} owner`,
      found: found.owner,
      wanted: owner,
      repair: { run: sh`chown ${owner} ${path}` },
    }),
    ...differs({
      node,
      subject: `${path} mode`,
      found: found.mode,
      wanted: mode,
      repair: { run: sh`chmod ${mode} ${path}` },
    }),
  ];
}

function compareUnit(node: string, unit: string, survey: Survey): Finding[] {
  const { state, enablement } = survey.units.get(unit) ?? {};
  // A unit that keeps crashing moves between several states, and a finding must not.
  const running = state === "active" ? "running" : "not running";
  return [
    ...differs({ node, subject: unit, found: running, wanted: "running", repair: { start: unit } }),
    ...differs({
      node,
      subject: `${unit} at boot`,
      found: enablement || undefined,
      wanted: "enabled",
      repair: { start: unit },
    }),
  ];
}

export function strayFiles({ files, ownedFolders = [], sharedFolders = [] }: HostConfig, survey: Survey): string[] {
  const wanted = new Set(files.map(({ path }) => path));
  const within = (path: string, folders: string[]): boolean => folders.some((folder) => path.startsWith(`${folder}/`));
  return [...survey.files]
    .filter(
      ([path, { text }]) => within(path, ownedFolders) || (within(path, sharedFolders) && text?.startsWith(NOTICE)),
    )
    .map(([path]) => path)
    .filter((path) => !wanted.has(path));
}

/** Each finding carries its own repair, so what preview shows and what `up` does cannot part ways. */
export function compareHost(node: string, config: HostConfig, survey: Survey): Finding[] {
  const readers = new Set([...config.units, ...config.files.flatMap(({ restarts = [] }) => restarts)]);
  const stale = [...readers].filter((unit) => survey.files.has(`${PENDING_RESTARTS}/${unit}`));
  return [
    ...config.files.flatMap((file) => compareFile(node, file, survey)),
    ...strayFiles(config, survey).flatMap((path) =>
      differs({
        node,
        subject: path,
        found: "present",
        wanted: "absent",
        repair: { run: sh`set_aside ${path}; rm -f ${path}` },
      }),
    ),
    ...config.units.flatMap((unit) => compareUnit(node, unit, survey)),
    ...stale.flatMap((unit) =>
      differs({
        node,
        subject: `${unit} since its files changed`,
        found: "not restarted",
        wanted: "restarted",
        disturbs: disturbanceOf([unit]),
        repair: { restart: [unit] },
      }),
    ),
  ];
}
