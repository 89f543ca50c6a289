import { Failure } from "../../base";
import { ETCD_DATA, KUBELET_CONFIG, MANIFESTS } from "../../files/places";
import type { DataFolder } from "../../render/disks";
import { RUNTIMES } from "../../runtime/drivers";
import { isJoined, REJOIN } from "../membership";
import { DATA_FOLDERS } from "../os/disks";
import { hostUnits } from "../runtime/existing";
import type { Survey } from "../survey/survey";
import { type DiskSettings, isAmong, isMounted, isUsed, recordedFolders, resolvedPath, wantedFolders } from "./folders";

type Problem = [cause: string, fix: string] | undefined;

const BY_HAND = "or move the data by hand, as the guide to data disks shows";

export const mountFix = (disk: string): string => `mount the disk at ${disk}, and list it in /etc/fstab`;

/** Whether a node of a cluster lacks what it had in this folder. A runtime gets its images again. */
function lacksData({ kind }: DataFolder, survey: Survey): boolean {
  if (!isJoined(survey) || kind === "runtime") return false;
  if (kind === "kubelet") return !survey.files.has(KUBELET_CONFIG);
  return survey.files.has(`${MANIFESTS}/etcd.yaml`) && !survey.present.includes(`${ETCD_DATA}/member`);
}

/** Why a disk that is mounted elsewhere cannot be bind-mounted at the folder. */
function bindProblem({ kind, folder, disk, source }: DataFolder, settings: DiskSettings, survey: Survey): Problem {
  if (kind === "runtime" && (hostUnits(settings).length > 0 || !DATA_FOLDERS.includes(folder)))
    return [
      `${RUNTIMES[settings.kind].name} keeps its data in ${folder}, which is not on ${disk}`,
      `set ${RUNTIMES[settings.kind].storage.folderSetting} in runtime.settings to a folder on that disk, such as ${source}`,
    ];
  const target = resolvedPath(folder, survey);
  if (target !== folder)
    return [`${folder} is a link to ${target}`, "name the mount point of the disk that it leads to"];
  const isOurs = recordedFolders(survey).some((each) => each.folder === folder && each.source);
  if (isMounted(folder, survey))
    return isOurs ? undefined : [`${folder} is a mount point already`, `set dataDisks.${kind} to ${folder}`];
  if (!isUsed(folder, survey)) return undefined;
  return [
    `${folder} holds data, which a mount of ${source} would hide`,
    `move that data to ${source}, as the guide to data disks shows`,
  ];
}

function wantedProblem(each: DataFolder, settings: DiskSettings, survey: Survey): Problem {
  const { kind, folder, disk, source } = each;
  if (!isMounted(disk, survey)) return [`nothing is mounted at ${disk}`, mountFix(disk)];
  const problem = source ? bindProblem(each, settings, survey) : undefined;
  const isInPlace = !source || isMounted(folder, survey);
  if (problem || kind !== "etcd" || !isInPlace || !lacksData(each, survey)) return problem;
  return [
    `the disk at ${disk} has none of etcd's data`,
    `mount the disk that has it; if that is lost, ${REJOIN}, or for the only control plane run airlock restore`,
  ];
}

/** Why a folder cannot leave the disk that it has now. `next` is where it would go, if to another disk. */
function leavingProblem(each: DataFolder, next: DataFolder | undefined, survey: Survey): Problem {
  const { folder, disk, source } = each;
  if (source && isMounted(folder, survey) && isUsed(folder, survey))
    return [
      `the data of ${folder} is in ${source}, and would be left there`,
      `put ${disk} back; or ${REJOIN}; ${BY_HAND}`,
    ];
  if (next?.source || !lacksData(each, survey)) return undefined;
  return [`the data of ${folder} is on ${disk}, and the node would start without it`, `put ${disk} back, and mount it`];
}

export function refuseDisks(node: string, settings: DiskSettings, survey: Survey): Failure[] {
  const wanted = wantedFolders(settings, survey);
  const refusal = (what: string, problem: Problem): Failure[] =>
    problem ? [new Failure(`${node}: ${what}`, ...problem)] : [];
  return [
    ...wanted.flatMap((each) =>
      refusal(`dataDisks.${each.kind} cannot be used`, wantedProblem(each, settings, survey)),
    ),
    ...recordedFolders(survey)
      .filter((each) => !isAmong(each, wanted))
      .flatMap((each) => {
        const next = wanted.find(({ kind }) => kind === each.kind);
        return refusal(`dataDisks.${each.kind} cannot change`, leavingProblem(each, next, survey));
      }),
  ];
}

/** A reset that cannot see a disk would leave keys and data on it, and say that it had removed them. */
export function refuseUnmounted(what: string, survey: Survey): Failure[] {
  const disks = new Set(recordedFolders(survey).map(({ disk }) => disk));
  return [...disks]
    .filter((disk) => !isMounted(disk, survey))
    .map(
      (disk) => new Failure(what, `its data disk is not mounted at ${disk}`, "mount it, or a blank one if it is dead"),
    );
}
