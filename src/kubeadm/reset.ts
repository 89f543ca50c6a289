import { Failure, failIfAny, formatBytes, lines, type Progress, type Script, sh } from "../base";
import { compareHost } from "../drift";
import {
  ATTEMPT,
  CHECKPOINT,
  ETCD_DATA,
  GENERATED,
  KUBELET,
  KUBERNETES,
  READDRESS_RECORD,
  REBOOT_RECORD,
  SET_ASIDE,
  STATE,
} from "../files/places";
import { UNITS } from "../files/units";
import { bindRecorded } from "../host/disks/findings";
import { refuseUnmounted } from "../host/disks/refusals";
import { membershipOf } from "../host/membership";
import { closeFirewall } from "../host/os/firewall";
import { REMOVE_CLUSTER_RULES } from "../host/os/iptables";
import { REMOVE_SWAP_GUARD } from "../host/os/swap";
import { endPods } from "../host/processes";
import { placeText } from "../host/records";
import { repairHost, uninstall } from "../host/repair";
import { isUnreadable } from "../host/runtime/existing";
import { readGeneration } from "../host/runtime/generation";
import { removeStamp } from "../host/stamp";
import type { Survey } from "../host/survey/survey";
import { takeSurvey } from "../host/survey/take";
import { KUBEADM_FOLDER } from "../render/kubeadm";
import {
  BRIDGE,
  CNI_CONFIG,
  flushRoutes,
  IPAM_FOLDER,
  NETWORK_UNIT,
  NODE_SCRIPT,
  SERVICE_PROTOCOL,
} from "../render/network";
import { ADDRESS_FILES, ADDRESS_FOLDER } from "../render/virtual-address";
import { criSocket, unitsOf } from "../runtime/drivers";
import { STATIC_PODS } from "../spec/names";
import type { Shell } from "../ssh/shell";
import { runKubeadm } from "./commands/run";
import { SPARE_BYTES } from "./etcd/snapshot";
import { clearPodNetwork } from "./pod-network-reset";
import { REMOVE_TIMERS } from "./timers/install";

const MEMBER = `${ETCD_DATA}/member`;

/** kubeadm leaves firewall rules behind. Those of the cluster go, and all others stay. */
const CLEAR_NETWORK = sh`systemctl stop ${NETWORK_UNIT} 2>/dev/null || true
${REMOVE_CLUSTER_RULES}
${flushRoutes(SERVICE_PROTOCOL)}
if [ -f ${CNI_CONFIG} ]; then ip link delete ${BRIDGE} 2>/dev/null || true; fi
rm -rf ${IPAM_FOLDER}`;

export const REMOVE_ADDRESS = lines(uninstall(ADDRESS_FILES), sh`rm -rf ${ADDRESS_FOLDER}`);

function resetScript(folder: string, { runtime }: Survey): Script {
  return lines(
    // Marked as unfinished, so that a reset which is cut short is completed and never taken for a working node.
    placeText(ATTEMPT, ""),
    sh`(umask 077; mkdir -p ${folder})
[ ! -d ${KUBERNETES} ] || cp -a ${KUBERNETES} ${`${folder}/kubernetes`}
sync -f ${folder}
systemctl disable --quiet ${KUBELET} || true`,
    // With no kubeconfig it asks no API server, and without that phase it leaves etcd's data to be moved.
    sh`kubeadm reset --force --cri-socket ${criSocket(runtime)} --kubeconfig /dev/null/none --skip-phases preflight,remove-etcd-member`,
    // kubeadm only warns of a container that it could not stop, and etcd's files must not move while it writes.
    endPods(STATIC_PODS),
    // From a disk of its own, the data goes only once its copy is safe from a power cut.
    sh`if [ -d ${MEMBER} ]; then
  mkdir ${`${folder}/etcd`}
  if [ "$(stat -c %d ${MEMBER})" = "$(stat -c %d ${folder})" ]; then mv ${MEMBER} ${`${folder}/etcd/`}
  else cp -a ${MEMBER} ${`${folder}/etcd/`} && sync -f ${folder} && rm -r ${MEMBER} || exit 1; fi
fi
rm -rf ${GENERATED} ${CHECKPOINT} ${REBOOT_RECORD} ${READDRESS_RECORD} /var/log/pods/kube-system_*`,
  );
}

/**
 * Where etcd has a disk of its own, setting its data aside copies it to another. `incoming` is the size of a database
 * that is to take its place.
 */
async function requireRoom(connection: Shell, incoming: number = 0): Promise<void> {
  const output = await connection.run(
    "measure its disks",
    sh`for path in ${STATE} ${ETCD_DATA}; do [ -d "$path" ] || path=/var/lib; stat -c %d "$path"; echo $(($(stat -f -c '%a * %S' "$path"))); done
du -sB1 ${MEMBER} 2>/dev/null || true`,
  );
  const [stateDisk, stateFree = 0, etcdDisk, etcdFree = 0, held = 0] = output
    .split("\n")
    .map((line) => Number.parseInt(line, 10) || 0);
  const moved = stateDisk === etcdDisk ? 0 : held;
  const needs = [
    [STATE, moved, stateFree],
    [ETCD_DATA, incoming && incoming + SPARE_BYTES, etcdFree + moved],
  ] as const;
  for (const [path, need, free] of needs)
    if (need > free)
      throw new Failure(
        `${connection.name}: not reset, as its disk would fill`,
        `etcd's data takes ${formatBytes(need)} in ${path}, and ${formatBytes(free)} are free`,
        "free some disk space there, and try again",
      );
}

export const refuseReset = (name: string, survey: Survey): Failure[] => refuseUnmounted(`${name}: not reset`, survey);

/** The checks of a reset, for a dry run. */
export async function requireRoomForReset(connection: Shell, incoming: number = 0): Promise<void> {
  failIfAny(refuseReset(connection.name, await takeSurvey(connection)));
  await requireRoom(connection, incoming);
}

/** Empties a node, and returns the folder in which its keys and etcd data were set aside. */
async function reset(
  connection: Shell,
  progress: Progress,
  afterwards?: (survey: Survey, folder: string) => Script,
): Promise<string> {
  const folder = `${SET_ASIDE}/${new Date().toISOString().replace(/[-:]/g, "")}`;
  const survey = await takeSurvey(connection);
  failIfAny(refuseReset(connection.name, survey));
  const binding = bindRecorded(survey);
  if (binding.length > 0) await connection.run("mount its data folders", lines(binding));
  await requireRoom(connection);
  // kubeadm removes the pods through the runtime, so a broken one is repaired first.
  const files = (readGeneration(survey, "active")?.files ?? []).filter((file) => !isUnreadable(file, survey));
  const findings = compareHost(connection.name, { files, units: unitsOf(survey.runtime) }, survey);
  await repairHost(connection, findings, "runtime");
  const script = lines(resetScript(folder, survey), afterwards?.(survey, folder), sh`rm ${ATTEMPT}`);
  await runKubeadm(connection, "kubeadm reset", script, progress);
  const after = await takeSurvey(connection);
  const running = [...after.staticPods].flatMap(([name, { command }]) => (command ? name : []));
  if (membershipOf(after) === "empty" && running.length === 0) return folder;
  await connection.run("mark the reset as unfinished", placeText(ATTEMPT, ""));
  throw new Failure(
    `${connection.name}: kubeadm reset did not empty it`,
    running.length > 0
      ? `${running.join(", ")} still runs`
      : `files of the cluster are still in ${KUBERNETES} or ${ETCD_DATA}`,
    `see \`journalctl -e\` there, and try again; what it held is in ${folder}`,
  );
}

/** Clears any init or join of our own that did not finish, so that it can be tried again. */
export async function resetAttempt(connection: Shell, survey: Survey, progress: Progress): Promise<void> {
  if (membershipOf(survey) !== "partial") return;
  progress.info(
    `${connection.name}: cleared an unfinished attempt; what it held is in ${await reset(connection, progress)}`,
  );
}

/** Hands the virtual address, if it has one, to another control plane. */
export async function releaseAddress(connection: Shell): Promise<void> {
  await connection.run("release the virtual address", sh`if [ -d ${ADDRESS_FOLDER} ]; then ${REMOVE_ADDRESS}; fi`);
}

/** Resets a member, and removes everything that was installed to make it one. */
export async function resetMember(connection: Shell, progress: Progress, isWipedNext: boolean = false): Promise<void> {
  const files = [CNI_CONFIG, NODE_SCRIPT, `${UNITS}/${NETWORK_UNIT}`].map((path) => ({ path }));
  await releaseAddress(connection);
  await connection.run("remove its timers", REMOVE_TIMERS);
  const leave = (survey: Survey, folder: string): Script =>
    lines(
      CLEAR_NETWORK,
      clearPodNetwork(survey, folder),
      closeFirewall("node", survey),
      REMOVE_SWAP_GUARD,
      uninstall({ files, units: [NETWORK_UNIT] }),
      sh`rm -rf ${KUBEADM_FOLDER}`,
    );
  const folder = await reset(connection, progress, leave);
  await connection.run("remove its stamp", removeStamp("member"));
  if (!isWipedNext) progress.info(`${connection.name}: reset; its keys and any etcd data are in ${folder}`);
}
