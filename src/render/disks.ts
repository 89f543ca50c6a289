import type { TextFile } from "../files/managed";
import { ATTEMPT, type DataKind, ETCD_DATA, KUBELET, MANIFESTS } from "../files/places";
import { dropInFile, mountUnit, unitFile } from "../files/units";
import { type RuntimeKind, unitsOf } from "../runtime/drivers";

/** By what they hold, the mount points of a node's data disks. */
export type DataDisks = Partial<Record<DataKind, string>>;

/** One folder, and the disk that it lies on. */
export interface DataFolder {
  kind: DataKind;
  folder: string;
  /** The disk's mount point. Mounting it is the administrator's job. */
  disk: string;
  /** Where the disk is mounted elsewhere: the folder on it that Airlock bind-mounts at `folder`. */
  source?: string;
}

export const DISKS_DROP_IN = "90-airlock-disks.conf";

/** Unlike `RequiresMountsFor`, this also holds where `fstab` has lost the disk, and stops the unit if the mount goes. */
function needing(paths: string[]): Record<string, string> {
  const units = [...new Set(paths)].map(mountUnit).join(" ");
  return { BindsTo: units, After: units };
}

const mountsOf = ({ disk, folder, source }: DataFolder): string[] => (source ? [disk, folder] : [disk]);

function bindUnit(folder: string, disk: string, source: string): TextFile {
  const unit = unitFile(mountUnit(folder), {
    // The assertion keeps the mount from hiding data.
    Unit: {
      Description: `${folder} on ${disk}, installed by Airlock`,
      ...needing([disk]),
      AssertDirectoryNotEmpty: `!${folder}`,
    },
    Mount: { What: source, Where: folder, Type: "none", Options: "bind" },
  });
  return { ...unit, restarts: [], shared: false, dropIns: undefined };
}

/** On a blank disk, a lone etcd would start a new, empty cluster. Only an init, a join or a restore may start with no data. */
const REQUIRE_ETCD_DATA = `/bin/sh -c "[ ! -e ${MANIFESTS}/etcd.yaml ] || [ -e ${ATTEMPT} ] || [ -d ${ETCD_DATA}/member ] || { echo ${ETCD_DATA} has no data of etcd, so the kubelet is not started; exit 1; }"`;

/** The kubelet starts etcd and every other pod, so it waits for all disks. None of these files needs a restart. */
export function diskFiles(runtime: RuntimeKind, folders: DataFolder[]): TextFile[] {
  if (folders.length === 0) return [];
  const hasEtcd = folders.some(({ kind }) => kind === "etcd");
  return [
    ...folders.flatMap(({ folder, disk, source }) => (source ? bindUnit(folder, disk, source) : [])),
    ...folders
      .filter(({ kind }) => kind === "runtime")
      .flatMap((each) =>
        unitsOf(runtime).map((unit) => dropInFile(`${unit}.d/${DISKS_DROP_IN}`, { Unit: needing(mountsOf(each)) })),
      ),
    dropInFile(`${KUBELET}.d/${DISKS_DROP_IN}`, {
      Unit: needing(folders.flatMap(mountsOf)),
      ...(hasEtcd && { Service: { ExecStartPre: REQUIRE_ETCD_DATA } }),
    }),
  ];
}
