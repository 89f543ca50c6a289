import { posix } from "node:path";
import { jsonIn, valueAt } from "../../base";
import { parsed } from "../../files/found";
import { DATA_KINDS, ETCD_DATA, GENERATIONS, KUBELET_DATA } from "../../files/places";
import { mountUnit } from "../../files/units";
import type { DataDisks, DataFolder } from "../../render/disks";
import { RUNTIMES, type RuntimeSettings } from "../../runtime/drivers";
import { diskState } from "../os/disks";
import { readRecord } from "../records";
import { hostUnits } from "../runtime/existing";
import type { Survey } from "../survey/survey";

// Which folders of a node lie on which disks: as the spec wants it, and as the node has it.

export type DiskSettings = Pick<RuntimeSettings, "kind" | "version" | "settings" | "adopted"> & {
  dataDisks?: DataDisks;
};

/** So that a reset, and a run whose spec has lost a disk, know where the data is. */
export const DISKS_RECORD = `${GENERATIONS}/disks.json`;

export const recordedFolders = (survey: Survey): DataFolder[] =>
  readRecord<{ folders: DataFolder[] }>(survey, DISKS_RECORD)?.folders ?? [];

/** A survey that has no answer counts as mounted. */
export const isMounted = (path: string, survey: Survey): boolean => diskState.of(survey)?.mounts.includes(path) ?? true;
/** Whether `fstab` or a unit's file brings the mount back. A survey that has no answer counts as yes. */
export const isMountedAtBoot = (disk: string, survey: Survey): boolean =>
  diskState.of(survey)?.mountUnits.includes(mountUnit(disk)) ?? true;
export const disksLostAtBoot = (survey: Survey): string[] =>
  recordedFolders(survey).flatMap(({ disk }) => (isMountedAtBoot(disk, survey) ? [] : disk));
export const isUsed = (folder: string, survey: Survey): boolean => diskState.of(survey)?.used.includes(folder) ?? false;
export const resolvedPath = (folder: string, survey: Survey): string =>
  diskState.of(survey)?.resolved.get(folder) ?? folder;

/** Where the runtime keeps its images. One that is the host's own may have its own setting for that. */
export function runtimeFolder(settings: DiskSettings, { files }: Survey): string {
  const driver = RUNTIMES[settings.kind];
  const { folder, folderSetting } = driver.storage;
  const config = hostUnits(settings).length > 0 ? parsed(driver, files.get(driver.config)?.text) : undefined;
  const stated = valueAt(settings.settings, folderSetting.split(".")) ?? jsonIn(config?.get(folderSetting));
  return typeof stated === "string" && stated.startsWith("/") ? posix.resolve(stated) : folder;
}

export function wantedFolders(settings: DiskSettings, survey: Survey): DataFolder[] {
  return DATA_KINDS.flatMap((kind) => {
    const disk = settings.dataDisks?.[kind];
    if (!disk) return [];
    const folder =
      kind === "runtime" ? runtimeFolder(settings, survey) : { etcd: ETCD_DATA, kubelet: KUBELET_DATA }[kind];
    const isOnDisk = `${resolvedPath(folder, survey)}/`.startsWith(`${disk}/`);
    const name = kind === "runtime" ? settings.kind : kind;
    return { kind, folder, disk, ...(!isOnDisk && { source: `${disk}/${name}` }) };
  });
}

export const isAmong = (each: DataFolder, all: DataFolder[]): boolean =>
  all.some(({ folder, disk, source }) => folder === each.folder && disk === each.disk && source === each.source);
