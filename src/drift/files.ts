import { lines, type Script, sh } from "../base";
import type { FoundFiles, FoundHost } from "../files/found";
import { type HostConfig, isText, type ManagedFile, NOTICE } from "../files/managed";
import { KUBELET, KUBELET_KUBECONFIG, MANIFESTS, PENDING_RESTARTS } from "../files/places";
import { withoutLogins } from "../files/redact";
import { MISSING } from "../files/settings";
import { REGISTRY_UNITS } from "../render/registry";
import { RUNTIME_UNITS } from "../runtime/drivers";
import { mirrorOfFile } from "../runtime/mirror-trust";
import { diffContent, type FileDifference } from "./content";
import { diffDropIns } from "./drop-ins";
import { type Disruption, differs, type Finding, finding, unwanted } from "./finding";

const isRunning = (unit: string, { units }: FoundHost): boolean => units.get(unit)?.state === "active";

function disruptionOf(units: string[]): Disruption {
  if (units.some((unit) => RUNTIME_UNITS.includes(unit))) return "runtime restart";
  if (units.includes(KUBELET)) return "kubelet restart";
  return units.some((unit) => REGISTRY_UNITS.includes(unit)) ? "mirror restart" : "nothing";
}

/** For a static pod, by its name or its manifest. */
export function podDisruption(name: string): Disruption {
  return /\b(kube-apiserver|etcd)\b/.test(name) ? "API server restart" : "control plane pod restart";
}

function differencesIn(file: ManagedFile, files: FoundFiles): FileDifference[] {
  const found = files.get(file.path);
  const missing = { path: file.path, setting: "", found: MISSING, wanted: "present", repair: { write: file } };
  return [...(found ? diffContent(file, found) : [missing]), ...(isText(file) ? diffDropIns(file, files) : [])];
}

const keyOf = ({ path, setting }: FileDifference): string => `${path} ${withoutLogins(setting)}`;

/** Restarts a unit only if it started with wrong content. An edit that it never read is undone without a restart. */
function compareContent(node: string, file: ManagedFile, survey: FoundHost): Finding[] {
  const { restarts = [] } = file;
  const onDisk = differencesIn(file, survey.files);
  // A joining kubelet starts before it has its kubeconfig, so that is not among its copies.
  const asStarted = restarts.map((unit) => {
    const files = isRunning(unit, survey) ? survey.started.get(unit) : undefined;
    return { unit, differences: files && file.path !== KUBELET_KUBECONFIG ? differencesIn(file, files) : onDisk };
  });
  const places = new Set(onDisk.map(keyOf));
  const stale = asStarted.map(({ unit, differences }) => ({ unit, keys: new Set(differences.map(keyOf)) }));
  const findingOf = (difference: FileDifference, isOnDisk: boolean): Finding => {
    const { path, found, wanted, setting, repair } = difference;
    const restart = stale.filter(({ keys }) => keys.has(keyOf(difference))).map(({ unit }) => unit);
    const isPod = file.path.startsWith(`${MANIFESTS}/`) && setting !== "";
    return finding({
      node,
      found,
      wanted,
      target: { kind: "file", path, setting, as: isOnDisk ? undefined : "running" },
      disturbs: isPod ? podDisruption(file.path) : disruptionOf(restart.filter((unit) => isRunning(unit, survey))),
      repair: { ...(isOnDisk && repair), restart },
    });
  };
  const running = new Map(asStarted.flatMap(({ differences }) => differences).map((each) => [keyOf(each), each]));
  return [
    ...onDisk.map((each) => findingOf(each, true)),
    ...[...running].filter(([key]) => !places.has(key)).map(([, each]) => findingOf(each, false)),
  ];
}

/** Whether a mode gives no more than `file` does, and still lets all who use the file read and run it. */
export function isHarmlessMode(found: string, file: ManagedFile): boolean {
  if (isText(file) && file.exact) return found === file.mode;
  const [is, wanted] = [Number.parseInt(found, 8), Number.parseInt(file.mode, 8)];
  const needed = wanted & (0o500 | (file.group ? 0o050 : 0) | (file.isPublic ? 0o005 : 0));
  return found !== "" && (is & ~wanted) === 0 && (is & needed) === needed;
}

export function compareFile(node: string, file: ManagedFile, survey: FoundHost): Finding[] {
  const found = survey.files.get(file.path);
  if (!found) return compareContent(node, file, survey);
  const { path, owner = "root", group = "root" } = file;
  // A repair of its content keeps a stricter mode.
  const mode = isHarmlessMode(found.mode, file) ? found.mode : file.mode;
  const compare = (setting: "owner" | "mode", wanted: string, run: Script): Finding[] =>
    differs({ node, target: { kind: "file", path, setting }, found: found[setting], wanted, repair: { run } });
  const chmod = sh`chmod ${mode} ${path}`;
  return [
    ...compareContent(node, mode === file.mode ? file : { ...file, mode }, survey),
    // A new owner takes the setuid bit away.
    ...compare("owner", `${owner}:${group}`, lines(sh`chown ${`${owner}:${group}`} ${path}`, mode.length > 3 && chmod)),
    ...compare("mode", mode, chmod),
  ];
}

function compareUnit(node: string, unit: string, survey: FoundHost): Finding[] {
  const { enablement } = survey.units.get(unit) ?? {};
  // A unit that keeps crashing moves between several states, and a finding must not.
  const running = isRunning(unit, survey) ? "running" : "not running";
  const [target, repair] = [{ kind: "unit", name: unit } as const, { start: unit }];
  const atBoot = { ...target, when: "at boot" } as const;
  return [
    ...differs({ node, target, found: running, wanted: "running", repair }),
    ...differs({ node, target: atBoot, found: enablement || undefined, wanted: "enabled", repair }),
  ];
}

export function strayFiles({ files, ownedFolders = [], sharedFolders = [] }: HostConfig, survey: FoundHost): string[] {
  const wanted = new Set(files.map(({ path }) => path));
  const within = (path: string, folders: string[]): boolean => folders.some((folder) => path.startsWith(`${folder}/`));
  return [...survey.files]
    .filter(
      ([path, { text }]) =>
        within(path, ownedFolders) ||
        (within(path, sharedFolders) && text?.startsWith(NOTICE) && !mirrorOfFile(path, text)),
    )
    .map(([path]) => path)
    .filter((path) => !wanted.has(path));
}

/** Each finding carries its own repair, so what preview shows and what `up` does cannot part ways. */
export function compareHost(node: string, config: HostConfig, survey: FoundHost): Finding[] {
  const readers = new Set([...config.units, ...config.files.flatMap(({ restarts = [] }) => restarts)]);
  // A unit that copies its files at startup is compared with those copies, so it needs no restart marker.
  const stale = [...readers].filter(
    (unit) => survey.files.has(`${PENDING_RESTARTS}/${unit}`) && !survey.started.has(unit),
  );
  return [
    ...config.files.flatMap((file) => compareFile(node, file, survey)),
    ...strayFiles(config, survey).map((path) =>
      unwanted(node, { kind: "file", path }, { run: sh`set_aside ${path}; rm -f ${path}` }),
    ),
    ...config.units.flatMap((unit) => compareUnit(node, unit, survey)),
    ...stale.flatMap((unit) =>
      differs({
        node,
        target: { kind: "unit", name: unit, when: "since its files changed" },
        found: "not restarted",
        wanted: "restarted",
        disturbs: disruptionOf(isRunning(unit, survey) ? [unit] : []),
        repair: { restart: [unit] },
      }),
    ),
  ];
}
