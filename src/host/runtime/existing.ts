import { posix } from "node:path";
import { Failure } from "../../base/failure";
import { compareVersions } from "../../base/versions";
import { parsed } from "../../files/found";
import { type TextFile, textFile, UNITS } from "../../files/managed";
import { KUBELET } from "../../files/places";
import { settingsOf, show } from "../../files/settings";
import { CONTAINERD_CONFIG, defaultImportsOf, HOSTS_FOLDER } from "../../runtime/containerd/config";
import { importedBy, inVersion3 } from "../../runtime/containerd/imports";
import type { RuntimeSettings } from "../../runtime/driver";
import { CONTAINERD, CRI_DOCKER, RUNTIMES } from "../../runtime/drivers";
import { dropInName } from "../../runtime/unit-files";
import type { RuntimeKind } from "../../spec/schema/cluster";
import { membershipOf } from "../membership";
import { readStamp } from "../stamp";
import type { Survey } from "../survey/survey";

// A runtime that the machine had before Airlock came. Docker itself always is one.

export type RuntimeChoice = Pick<RuntimeSettings, "kind" | "version" | "adopted"> & {
  /** Whether a node of a plain kubeadm cluster may be taken over. */
  adoptsCluster?: boolean;
};
type Problem = [cause: string, fix: string];

const AGAIN = "remove the node with one pulumi up, and add it with the next";

/** The units that stay when Airlock leaves. */
export function hostUnits({ kind, adopted }: RuntimeChoice): string[] {
  return RUNTIMES[kind].units.filter((unit) => adopted || (kind === "docker" && unit !== CRI_DOCKER));
}

function importsOn(version: string, { files }: Survey): string[] {
  const config = textFile(CONTAINERD_CONFIG, "", { defaultImports: defaultImportsOf(version) });
  return [...files.keys()].filter(importedBy({ ...config, format: "toml" }, files)).sort();
}

/** The settings of containerd's config and of its imports, each with the file that has the last word on it. */
function containerdSettings(
  imports: string[],
  { files }: Survey,
): Map<string, { value: string; path: string }> | Problem {
  const all = new Map<string, { value: string; path: string }>();
  for (const path of [CONTAINERD_CONFIG, ...imports]) {
    const settings = parsed({ ...textFile(path, ""), format: "toml" }, files.get(path)?.text ?? "");
    if (!settings) return [`${path} is not valid TOML`, "correct it"];
    for (const [key, value] of settings) all.set(inVersion3(key), { value: show(value) ?? "", path });
  }
  return all;
}

/** Airlock's settings are of one version of the config, so the host's must make sense in it. */
function versionProblems(version: string, text: string): Problem[] {
  const settings = settingsOf("toml", text);
  const [has, needs] = [settings.get("version") ?? "1", version.startsWith("1.") ? "2" : "3"];
  const lists = ["disabled_plugins", "required_plugins"].filter((key) => {
    const list = settings.get(key) ?? "";
    // A list that turns the CRI off is taken out whole.
    return /[[,]"(?!io\.containerd\.)/.test(list) && !(key === "disabled_plugins" && /\bcri\b/.test(list));
  });
  const problems = lists.map(
    (key): Problem => [
      `${key} in ${CONTAINERD_CONFIG} has short names, which containerd refuses in a config of version ${needs}`,
      "write each in full, as `ctr plugins list` has its type and id, such as io.containerd.snapshotter.v1.zfs",
    ],
  );
  // Version 4 has only added plugins, whose tables containerd reads in version 3 too.
  const fits = has === needs || (has === "4" && compareVersions(version, "2.3") >= 0);
  if (!fits && [...settings.keys()].some((key) => key.startsWith("plugins.")))
    problems.push([
      `${CONTAINERD_CONFIG} is of version ${has}, and its settings would be lost in version ${needs}`,
      needs === "3" && has < needs
        ? "replace it with the output of `containerd config migrate`"
        : `rewrite it in version ${needs}`,
    ]);
  return problems;
}

function containerdProblems(version: string, survey: Survey): Problem[] {
  const imports = importsOn(version, survey);
  const settings = containerdSettings(imports, survey);
  if (Array.isArray(settings)) return [settings];
  const find = (fits: (key: string) => boolean): { key: string; value: string; path: string } | undefined =>
    [...settings].map(([key, found]) => ({ key, ...found })).find(({ key }) => fits(key));
  const ending = (end: string): ReturnType<typeof find> => find((key) => key.endsWith(end));
  const problems = versionProblems(version, survey.files.get(CONTAINERD_CONFIG)?.text ?? "");
  const newer = imports.find((path) => settingsOf("toml", survey.files.get(path)?.text ?? "").get("version") === "4");
  if (newer && compareVersions(version, "2.3.5") < 0)
    problems.push([
      `${newer} is of version 4, which this containerd does not import into Airlock's config of version 3`,
      "write version = 3 in it, or update containerd to 2.3.5 or later",
    ]);
  for (const pattern of [/\.registry\.mirrors\./, /\.registry\.configs\..*\.tls\./]) {
    const { key, path } = find((each) => pattern.test(each)) ?? {};
    if (key)
      problems.push([
        `${key.replace(/^.*?\.(?=registry\.)/, "")} in ${path} cannot stand beside a folder of hosts`,
        `move it to ${HOSTS_FOLDER}/REGISTRY/hosts.toml`,
      ]);
  }
  const folders = ending(".registry.config_path")?.value.replace('""', "");
  if (folders && !folders.split(":").some((folder) => posix.resolve("/", folder) === HOSTS_FOLDER))
    problems.push([
      `its registries are set up in ${folders}`,
      `move them to ${HOSTS_FOLDER}, and take config_path out`,
    ]);
  const { value: usual = "runc", path } = ending(".default_runtime_name") ?? {};
  if (usual !== "runc" && ending(`.runtimes.${usual}.options.SystemdCgroup`)?.value !== "true")
    problems.push([
      `its default runtime ${usual} does not use the systemd cgroup driver`,
      `set SystemdCgroup = true in its options, in ${path}`,
    ]);
  return problems;
}

/** Airlock's drop-in is read last, and would hide these. */
function crioProblems({ files }: Survey): Problem[] {
  const fixes = {
    pinned_images: "move the list to runtime.settings",
    global_auth_file: "move those logins to /var/lib/kubelet/config.json or to image pull secrets",
  };
  return [...files].flatMap(([path, { text = "" }]) =>
    Object.entries(path.startsWith("/etc/crio/") ? fixes : {})
      .filter(([key]) => new RegExp(`^\\s*${key}\\s*=(?!\\s*(""|\\[\\s*\\]))`, "m").test(text))
      .map(([key, fix]): Problem => [`${path} sets ${key}, which Airlock sets too`, fix]),
  );
}

function foreignParts(choice: RuntimeChoice, survey: Survey): string[] {
  const { units, config } = RUNTIMES[choice.kind];
  const theirs = hostUnits(choice);
  const isAdopted = choice.adoptsCluster && membershipOf(survey) === "joined";
  return [
    ...[...units, ...(isAdopted ? [] : [KUBELET])].filter(
      (unit) => !theirs.includes(unit) && survey.units.get(unit)?.exists,
    ),
    ...(theirs.length === 0 && survey.files.has(config) ? [config] : []),
    ...(membershipOf(survey) === "empty" || isAdopted
      ? []
      : ["files of a cluster in /etc/kubernetes or /var/lib/etcd"]),
  ];
}

function changeProblem({ kind, adopted }: RuntimeChoice, { runtime, files }: Survey): Problem | undefined {
  if (runtime !== kind)
    return [`it was set up with ${RUNTIMES[runtime].name}, and the spec says ${kind}`, `put that back, or ${AGAIN}`];
  const unit = RUNTIMES[kind].units.at(-1) ?? "";
  const [isOurs, isTheirs] = [
    files.get(`${UNITS}/${unit}`)?.text?.includes("Airlock"),
    files.has(`${UNITS}/${dropInName(unit)}`),
  ];
  return (adopted ? isOurs : isTheirs) ? ["runtime.source has changed", `put it back, or ${AGAIN}`] : undefined;
}

/** Whether the machine's runtime is what the spec says of it. `mayCome` says that the bundle's packages may bring it. */
export function runtimeProblems(choice: RuntimeChoice, survey: Survey, mayCome: boolean): Problem[] {
  const { kind, version, adopted } = choice;
  const { name } = RUNTIMES[kind];
  const isNew = !readStamp(survey, "runtime");
  const changed = !isNew && changeProblem(choice, survey);
  if (changed) return [changed];
  const foreign = isNew ? foreignParts(choice, survey).join(", ") : "";
  if (foreign)
    return [
      [
        `it has ${foreign}, which Airlock did not install`,
        "check the address, or remove those; for a runtime, set runtime.source: host; for a cluster, set adopt: true",
      ],
    ];
  if (hostUnits(choice).length === 0) return [];
  const { [kind]: own, "cri-dockerd": adapter } = survey.facts.own;
  const lacking = !own ? name : kind === "docker" && adopted && !adapter && "cri-dockerd";
  const other = lacking === "Docker" ? "" : ", or set runtime.source: bundle";
  if (lacking)
    return mayCome
      ? []
      : [[`it has no ${lacking} of its own`, `install it, or list its packages under carry.packages${other}`]];
  const minor = (each = ""): string => each.split(".").slice(0, 2).join(".");
  if (version && /^\d/.test(own ?? "") && minor(own) !== minor(version))
    return [[`its ${name} is ${own}, and the spec wants ${version}`, `set runtime.version: ${own}`]];
  if (!isNew || kind === "docker") return [];
  return kind === "cri-o" ? crioProblems(survey) : containerdProblems(version, survey);
}

export function refuseRuntime(name: string, choice: RuntimeChoice, survey: Survey, mayCome: boolean): Failure[] {
  return runtimeProblems(choice, survey, mayCome).map(
    ([cause, fix]) => new Failure(`${name}: Airlock cannot set up its runtime`, cause, fix),
  );
}

/** The config of a runtime that is the host's own holds settings that Airlock could not put back. */
export function isUnreadable({ path }: { path: string }, { files }: Survey): boolean {
  const isDocker = path === RUNTIMES.docker.config;
  const isHostsOwn = isDocker || (path === CONTAINERD_CONFIG && files.has(`${UNITS}/${dropInName(CONTAINERD)}`));
  const file: TextFile = { ...textFile(path, ""), format: isDocker ? "json" : "toml" };
  return isHostsOwn && files.has(path) && !parsed(file, files.get(path)?.text);
}

export function refuseUnreadable(name: string, kind: RuntimeKind, survey: Survey): Failure[] {
  const { config: path } = RUNTIMES[kind];
  if (!isUnreadable({ path }, survey)) return [];
  return [
    new Failure(
      `${name}: ${path} is not rewritten, as the host's own settings in it would be lost`,
      `it is not valid ${kind === "docker" ? "JSON" : "TOML"}, or is larger than 1 MiB`,
      "correct it or move it away, then run pulumi up again",
    ),
  ];
}
