import { lines, type Script, sh } from "../../base";
import { compareFile, differs, type Finding, finding, type Notice, notice, unwanted } from "../../drift";
import { bindUnitPath, mountUnit, UNITS } from "../../files/units";
import { type DataFolder, DISKS_DROP_IN, diskFiles } from "../../render/disks";
import { diskState } from "../os/disks";
import { writeRecord } from "../records";
import type { Survey } from "../survey/survey";
import {
  DISKS_RECORD,
  type DiskSettings,
  isAmong,
  isMounted,
  isMountedAtBoot,
  isUsed,
  recordedFolders,
  wantedFolders,
} from "./folders";
import { mountFix } from "./refusals";

/** As etcd, the runtimes and the kubelet make their own folders. */
const MODES = { etcd: "700", runtime: "711", kubelet: "750" };
const RELOAD = sh`systemctl daemon-reload`;

/** Without SELinux's label of the usual folder, no container could use it. */
function bind({ kind, folder, source = "" }: DataFolder): Script {
  return sh`[ -d ${source} ] || mkdir -m ${MODES[kind]} ${source}
${RELOAD}
systemctl start ${mountUnit(folder)}
[ ${folder} -ef ${source} ] || { echo ${`${source} is not mounted at ${folder}`} >&2; exit 1; }
! command -v restorecon > /dev/null || restorecon ${folder}`;
}

/** Mounts what a stopped node has not mounted, for work that must see its data. */
export function bindRecorded(survey: Survey): Script[] {
  return recordedFolders(survey)
    .filter(({ folder, source }) => source && !isMounted(folder, survey) && !isUsed(folder, survey))
    .map(bind);
}

const dropInsOn = ({ files }: Survey): string[] =>
  [...files.keys()].filter((path) => path.startsWith(`${UNITS}/`) && path.endsWith(`/${DISKS_DROP_IN}`));

/** The drop-ins must be gone first, or systemd would stop their units with the mount. The data stays on the disk. */
function unmount({ folder }: DataFolder): Script {
  const unit = mountUnit(folder);
  return sh`${RELOAD}
if systemctl is-active --quiet ${unit}; then systemctl stop ${unit}; fi
systemctl reset-failed ${unit} 2>/dev/null || true`;
}

const removeUnit = ({ folder }: DataFolder): Script => sh`rm -f ${bindUnitPath(folder)}`;

/** Takes out all that Airlock added for data disks, once the kubelet and the runtime have stopped. */
export function releaseDisks(survey: Survey): Script | false {
  const [dropIns, recorded] = [dropInsOn(survey), recordedFolders(survey)];
  if (dropIns.length + recorded.length === 0) return false;
  const bound = recorded.filter(({ source }) => source);
  return lines(sh`rm -f ${dropIns}`, bound.map(unmount), bound.map(removeUnit), RELOAD);
}

const describe = (folders: DataFolder[]): string =>
  folders.map(({ folder, disk }) => `${folder} on ${disk}`).join(", ") || "no data disks";

/** Files are written first, and then the other repairs run in this order. */
export function compareDisks(node: string, settings: DiskSettings, survey: Survey): Finding[] {
  const [wanted, recorded] = [wantedFolders(settings, survey), recordedFolders(survey)];
  const files = diskFiles(settings.kind, wanted);
  const host = { ...survey, files: new Map([...survey.files, ...(diskState.of(survey)?.files ?? [])]) };
  const isBound = (folder: string): boolean => wanted.some((each) => each.folder === folder && each.source);
  const leaving = recorded.filter((each) => each.source && !isAmong(each, wanted));
  const mount = ({ folder }: DataFolder, found: string, wanted: string, run: Script): Finding =>
    finding({ node, target: { kind: "mount", name: folder }, found, wanted, repair: { run }, essential: true });
  const findings = [
    ...files.flatMap((file) => compareFile(node, file, host)),
    ...dropInsOn(survey)
      .filter((path) => !files.some((file) => file.path === path))
      .map((path) => unwanted(node, { kind: "file", path }, { run: sh`rm -f ${path}` })),
    ...leaving.map((each) =>
      mount(
        each,
        `a bind mount of ${each.source}`,
        "none",
        lines(unmount(each), !isBound(each.folder) && removeUnit(each)),
      ),
    ),
    ...differs({
      node,
      target: { kind: "file", path: DISKS_RECORD },
      found: describe(recorded),
      wanted: describe(wanted),
      essential: true,
      repair: { run: wanted.length > 0 ? writeRecord(DISKS_RECORD, { folders: wanted }) : sh`rm ${DISKS_RECORD}` },
    }),
    ...wanted
      .filter(({ source, disk }) => source && isMounted(disk, survey))
      .filter(({ folder }) => !isMounted(folder, survey) || leaving.some((each) => each.folder === folder))
      .map((each) => mount(each, "not mounted", `a bind mount of ${each.source}`, bind(each))),
  ];
  return findings.map((each) => ({ ...each, repair: { ...each.repair, finally: RELOAD } }));
}

export function noticeDisks(node: string, settings: DiskSettings, survey: Survey): Notice[] {
  return wantedFolders(settings, survey).flatMap(({ folder, disk }) => {
    const about = { node, target: { kind: "mount", name: folder }, wanted: `mounted at ${disk}` } as const;
    if (!isMounted(disk, survey)) return notice({ ...about, found: "not mounted", fix: mountFix(disk) });
    if (isMountedAtBoot(disk, survey)) return [];
    const fix = `list ${disk} in /etc/fstab and run systemctl daemon-reload, or the node will not start after a reboot`;
    return notice({ ...about, found: "mounted until the next boot", fix });
  });
}
