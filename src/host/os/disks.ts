import { sh } from "../../base";
import type { FoundFiles } from "../../files/found";
import { ETCD_DATA, KUBELET_DATA } from "../../files/places";
import { bindUnitPath, UNITS } from "../../files/units";
import { DRIVERS } from "../../runtime/drivers";
import { probe } from "../survey/probe";

/** The folders that Airlock can bind-mount from a data disk. */
export const DATA_FOLDERS = [ETCD_DATA, KUBELET_DATA, ...DRIVERS.map(({ storage }) => storage.folder)];

export interface DiskState {
  /** Mount points, less those of pods. */
  mounts: string[];
  /** The data folders that hold anything. */
  used: string[];
  /** Where each data folder is, once links are followed. */
  resolved: Map<string, string>;
  /** The names of the mount units that have a file, as a line in `fstab` gives them. */
  mountUnits: string[];
  /** The files of the data folders' own mount units. */
  files: FoundFiles;
}

// An automount point that nothing has touched yet is no mount.
const SCRIPT = sh`sed -nE '/ - autofs /d; s/^([^ ]+ ){4}([^ ]+) .*/mount \2/; \#^mount (/proc|/sys|/dev|/run|.*/kubelet/(pods|plugins))/#d; p' /proc/self/mountinfo
readlink -m ${DATA_FOLDERS} | while read -r line; do printf 'resolved %s\n' "$line"; done
for folder in ${DATA_FOLDERS}; do
  for file in "$folder"/* "$folder"/.[!.]*; do if [ -e "$file" ] || [ -L "$file" ]; then echo "used $folder"; break; fi; done
done
for file in ${UNITS}/*.mount /run/systemd/generator/*.mount /usr/lib/systemd/system/*.mount; do printf 'unit %s\n' "\${file##*/}"; done
for file in ${DATA_FOLDERS.map(bindUnitPath)}; do
  [ ! -f "$file" ] || echo "file $file $("\${mask-cat}" < "$file" | base64 -w 0) $(stat -L -c '%a %U:%G' "$file")"
done`;

function parseDisks(text: string): DiskState | undefined {
  const rows = (word: string): string[] =>
    text.split("\n").flatMap((line) => (line.startsWith(`${word} `) ? line.slice(word.length + 1) : []));
  const [mounts, resolved] = [rows("mount"), rows("resolved")];
  if (mounts.length === 0) return undefined;
  const files: FoundFiles = new Map();
  for (const [path = "", content = "", mode = "", ...owner] of rows("file").map((row) => row.split(" ")))
    files.set(path, { mode, owner: owner.join(" "), text: Buffer.from(content, "base64").toString() });
  return {
    mounts,
    used: rows("used"),
    resolved: new Map(DATA_FOLDERS.map((folder, index) => [folder, resolved[index] ?? folder])),
    mountUnits: rows("unit"),
    files,
  };
}

export const diskState = probe("disks", SCRIPT, parseDisks);
