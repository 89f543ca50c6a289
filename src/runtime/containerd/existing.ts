import { posix } from "node:path";
import { compareVersions } from "../../base";
import { type FoundFiles, parsed } from "../../files/found";
import { textFile } from "../../files/managed";
import { settingsOf, show } from "../../files/settings";
import type { RuntimeProblem } from "../driver";
import { CONTAINERD_CONFIG, defaultImportsOf, HOSTS_FOLDER } from "./config";
import { importedBy, inVersion3 } from "./imports";

/** A setting's value, and the file that sets it last. */
type Sourced = { value: string; path: string };

function importsOn(version: string, files: FoundFiles): string[] {
  const config = textFile(CONTAINERD_CONFIG, "", { defaultImports: defaultImportsOf(version) });
  return [...files.keys()].filter(importedBy({ ...config, format: "toml" }, files)).sort();
}

/** The settings of containerd's config and of its imports. */
function containerdSettings(imports: string[], files: FoundFiles): Map<string, Sourced> | RuntimeProblem {
  const all = new Map<string, Sourced>();
  for (const path of [CONTAINERD_CONFIG, ...imports]) {
    const settings = parsed({ format: "toml" }, files.get(path)?.text ?? "");
    if (!settings) return [`${path} is not valid TOML`, "correct it"];
    for (const [key, value] of settings) all.set(inVersion3(key), { value: show(value) ?? "", path });
  }
  return all;
}

/** Airlock's settings are of one version of the config, so the host's must make sense in it. */
function versionProblems(version: string, text: string): RuntimeProblem[] {
  const settings = settingsOf("toml", text);
  const [has, needs] = [settings.get("version") ?? "1", version.startsWith("1.") ? "2" : "3"];
  const lists = ["disabled_plugins", "required_plugins"].filter((key) => {
    const list = settings.get(key) ?? "";
    // A list that turns the CRI off is taken out whole.
    return /[[,]"(?!io\.containerd\.)/.test(list) && !(key === "disabled_plugins" && /\bcri\b/.test(list));
  });
  const problems = lists.map(
    (key): RuntimeProblem => [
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

export function containerdProblems(version: string, files: FoundFiles): RuntimeProblem[] {
  const imports = importsOn(version, files);
  const settings = containerdSettings(imports, files);
  if (Array.isArray(settings)) return [settings];
  const find = (fits: (key: string) => boolean): (Sourced & { key: string }) | undefined =>
    [...settings].map(([key, found]) => ({ key, ...found })).find(({ key }) => fits(key));
  const ending = (end: string): ReturnType<typeof find> => find((key) => key.endsWith(end));
  const problems = versionProblems(version, files.get(CONTAINERD_CONFIG)?.text ?? "");
  const newer = imports.find((path) => settingsOf("toml", files.get(path)?.text ?? "").get("version") === "4");
  if (newer && compareVersions(version, "2.3.5") < 0)
    problems.push([
      `${newer} is of version 4, which this containerd does not import into Airlock's config of version 3`,
      "write version = 3 in it, or update containerd to 2.3.5 or later",
    ]);
  for (const pattern of [/\.registry\.mirrors\./, /\.registry\.configs\..*\.tls\./]) {
    const { key, path } = find((each) => pattern.test(each)) ?? {};
    if (key)
      problems.push([
        `${key.replace(/^.*?\.(?=registry\.)/, "")} in ${path} cannot be combined with config_path (hosts.toml)`,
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
