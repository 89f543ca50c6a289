import { posix } from "node:path";
import { isTree, sortedBy, type Tree, valueAt } from "../base";
import { blend, commentOut } from "../files/blend";
import { difference } from "../files/diff";
import { CODECS, type IniEntry, iniEntries } from "../files/formats";
import { bytewise, type FoundFile, type FoundFiles, parsed } from "../files/found";
import { type TextFile, textFile } from "../files/managed";
import { UNIT_FOLDERS } from "../files/on-start";
import { flatten, type Settings, settingsOf, show } from "../files/settings";
import { importedBy, inVersion3 } from "../runtime/containerd/imports";
import { type FileDifference, isForbidden, wholeFile } from "./content";

// Other people's files that override ours. A repair removes only the overriding settings.

type Other = [path: string, found: FoundFile & { text: string }];

export const SYSCTL_FOLDERS = ["/usr/lib/sysctl.d", "/run/sysctl.d", "/etc/sysctl.d"];

function diffOthers(
  files: FoundFiles,
  applies: (path: string) => boolean,
  diff: (other: Other) => FileDifference[],
): FileDifference[] {
  const others = sortedBy(
    [...files].filter(([path]) => applies(path)),
    ([path]) => posix.basename(path),
  );
  return others.flatMap(([path, found]) => {
    const other: Other = [path, { text: "", ...found }];
    return found.text !== undefined
      ? diff(other)
      : wholeFile(path, "larger than 1 MiB", "empty", { write: rewriting(other) });
  });
}

function rewriting([path, { mode, owner }]: Other): TextFile {
  return textFile(path, "", { mode, group: owner.split(":")[1] });
}

function overridingLines(file: TextFile, other: Other): FileDifference[] {
  const [path, { text }] = other;
  const wanted = settingsOf("ini", file.text);
  const entries = iniEntries(text);
  const isList = (key: string): boolean => [...wanted.keys()].some((setting) => setting.startsWith(`${key}[`));
  const overrides = ({ setting, value }: IniEntry): boolean =>
    (wanted.get(setting) ?? value) !== value || (value === "" && isList(setting));
  // An empty assignment only resets the key, so the last one decides.
  const last = [...new Map(entries.map((entry) => [entry.setting, entry])).values()].filter(overrides);
  const write: TextFile = { ...rewriting(other), encoding: "latin1" };
  const mended = (held: string[]): string => {
    const off = last.map(({ setting }) => setting).filter((setting) => !held.includes(setting));
    const spans = entries.filter(({ setting }) => off.includes(setting)).map(({ span }) => span);
    const kept = entries.filter(({ setting }) => !off.includes(setting));
    return commentOut(bytewise(other[1]), spans, kept);
  };
  return last.map(({ setting, value }) => ({
    ...difference(setting, value || "(cleared)", wanted.get(setting) ?? "as Airlock sets it"),
    path,
    repair: { write, setting, mended },
  }));
}

/** In containerd 1 an import replaces a plugin's whole table, so our settings must stand in it too. In 2 it merges. */
function overridingImport(file: TextFile, other: Other): FileDifference[] {
  const [path, { text }] = other;
  const write = rewriting(other);
  const found = parsed(file, text);
  if (!found) {
    const mended = (): string => commentOut(bytewise(other[1]), [[0, Number.POSITIVE_INFINITY]]);
    return wholeFile(path, "not valid TOML", "valid", { write: { ...write, encoding: "latin1" }, mended });
  }
  const { readExactly = CODECS.toml.read, write: toText } = CODECS.toml;
  const replaces = file.dropIns === "containerd-1";
  const ours = (valueAt(readExactly(file.text), ["plugins"]) ?? {}) as Tree;
  const theirs = valueAt(readExactly(text), ["plugins"]);
  const shadowed = Object.entries(ours).filter(([plugin]) => replaces && isTree(theirs) && plugin in theirs);
  const restated = { plugins: Object.fromEntries(shadowed) };
  const wanted: Settings = settingsOf("toml", file.text);
  const wantedAt = (setting: string): string | undefined => wanted.get(replaces ? setting : inVersion3(setting));
  const conflicts = [...found.keys()].filter(
    (setting) =>
      setting !== "version" &&
      setting !== "imports" &&
      ((wantedAt(setting) ?? found.get(setting)) !== found.get(setting) ||
        isForbidden(file, setting, found.get(setting))),
  );
  const erased = shadowed.length > 0 ? [...flatten(restated).keys()].filter((setting) => !found.has(setting)) : [];
  const all = [...conflicts, ...erased];
  const mended = (held: string[]): string => {
    const base = toText(shadowed.length > 0 ? restated : {}, "");
    const keeps = (setting: string): boolean => !all.includes(setting) || held.includes(setting);
    return blend("toml", text, base, keeps).replace(/^#.*\n/, "");
  };
  return all.map((setting) => ({
    ...difference(setting, show(found.get(setting)) ?? "(erased by this import)", show(wantedAt(setting))),
    path,
    repair: { write, setting, mended },
  }));
}

/** What in `files` overrides a setting of `file`. */
export function diffDropIns(file: TextFile, files: FoundFiles): FileDifference[] {
  const name = posix.basename(file.path);
  if (file.dropIns === undefined) return [];
  if (file.dropIns.startsWith("containerd"))
    return diffOthers(files, importedBy(file, files), (other) => overridingImport(file, other));
  if (file.dropIns === "crio") {
    const isLater = (path: string): boolean => posix.dirname(path) === posix.dirname(file.path) && path > file.path;
    return diffOthers(files, isLater, (other) => overridingImport(file, other));
  }
  const applies = (path: string): boolean =>
    file.dropIns === "systemd"
      ? UNIT_FOLDERS.some((folder) => posix.dirname(path) === `${folder}/${name}.d`)
      : SYSCTL_FOLDERS.includes(posix.dirname(path)) && posix.basename(path) > name;
  return diffOthers(files, applies, (other) => overridingLines(file, other));
}
