import { lines, minorOf, type Script, sh } from "../base";
import * as at from "../files/places";
import { endPods } from "../host/processes";
import { readRecord, writeRecord } from "../host/records";
import { readGeneration } from "../host/runtime/generation";
import { manifestPath } from "../host/survey/kubeadm-files";
import { SERVING_CERTIFICATE } from "../host/survey/kubelet-serving";
import type { Survey } from "../host/survey/survey";
import { EXTERNAL_ETCD_FOLDER, encryptionKeyId } from "../render/control-plane";
import { INIT_CONFIG, JOIN_CONFIG, type KubeadmPart, PATCHES } from "../render/kubeadm";
import type { Generation } from "../render/runtime";
import { STATIC_PODS } from "../spec/names";
import type { Shell } from "../ssh/shell";
import { keysOn } from "./encryption-keys";
import { versionOfPod } from "./release";

// Before a node is changed, its working files are copied, so that a failed change can be rolled back.

const RECORD = `${at.CHECKPOINT}/record.json`;
const FILES = `${at.CHECKPOINT}/files`;
/** The first line of each log at the time, which tells later runs of a static pod from earlier ones. */
const LOGS = `${at.CHECKPOINT}/logs`;
const KUBELET_FILES = [
  at.KUBELET_CONFIG,
  at.KUBELET_FLAGS,
  SERVING_CERTIFICATE,
  `${at.GENERATED}/kubeletconfiguration`,
];

interface Checkpoint {
  /** The runtime generation that was active. */
  generation?: Generation;
  /** Of the static pods whose data may not go back to an earlier minor version. */
  versions: Partial<Record<"etcd" | "kube-apiserver", string>>;
  /** Fingerprints of the encryption keys. */
  keys: string[];
}

/** What a static pod has done since the checkpoint. */
interface Activity {
  /** It got past reading its flags, and so may have opened its data. */
  etcd: boolean;
  /** It has served, and so may have written. */
  apiServer: boolean;
}

interface RollbackPlan {
  /** The parts that must stay as they are now, each with the reason. */
  kept: Map<KubeadmPart, string>;
  /** Activity that has not happened so far, and would invalidate this plan. */
  unless: (keyof Activity)[];
  /** Why nothing can be rolled back. */
  impossible?: string;
}

export const readCheckpoint = (survey: Survey): Checkpoint | undefined => readRecord<Checkpoint>(survey, RECORD);
export const DROP_CHECKPOINT = sh`rm -f ${RECORD}; rm -rf ${at.CHECKPOINT}`;

const fingerprintsOn = (survey: Survey): string[] => keysOn(survey).map(encryptionKeyId);

export function checkpointOf(survey: Survey): Checkpoint {
  const versions = { etcd: versionOfPod(survey, "etcd"), "kube-apiserver": versionOfPod(survey, "kube-apiserver") };
  return { generation: readGeneration(survey, "active"), versions, keys: fingerprintsOn(survey) };
}

function pathsOf(part: KubeadmPart): string[] {
  if (part === "kubeletconfiguration") return KUBELET_FILES;
  const own = [at.API_SERVER_FOLDER, `${at.PKI}/apiserver.crt`, `${at.PKI}/apiserver.key`];
  // The manifest comes last, so that no pod starts on half of its files.
  return [...(part === "kube-apiserver" ? own : []), `${at.GENERATED}/${part}`, manifestPath(part)];
}

const PARTS: KubeadmPart[] = [...STATIC_PODS, "kubeletconfiguration"];
const SHARED = [INIT_CONFIG, JOIN_CONFIG, PATCHES, at.KUBELET_EXTRA_FLAGS, EXTERNAL_ETCD_FOLDER];

export async function takeCheckpoint(connection: Shell, survey: Survey): Promise<void> {
  await connection.run(
    "keep a copy of its files",
    lines(
      DROP_CHECKPOINT,
      sh`mkdir -p ${FILES}
for path in ${SHARED} ${at.KUBELET_KUBECONFIG} ${PARTS.flatMap(pathsOf)}; do [ ! -e "$path" ] || cp -a --parents "$path" ${FILES}; done
head -qn 1 /var/log/pods/kube-system_*/*/*.log > ${LOGS} 2>/dev/null || true
find ${at.CHECKPOINT} ! -type l -exec sync {} +`,
      writeRecord(RECORD, checkpointOf(survey)),
    ),
  );
}

/**
 * Prints each key of `Activity` that holds. The kubelet deletes the logs of earlier runs, and an API server that has lost
 * some may have served, unless it exits over its own settings.
 */
const ACTIVITY = sh`is_new() { [ -s "$1" ] && ! grep -qxF -e "$(head -n 1 "$1")" ${LOGS}; }
for log in /var/log/pods/kube-system_etcd-*/*/*.log; do
  if is_new "$log" && ! grep -qE 'flag provided but not defined|invalid value .* for flag|(verify|verifying) flags' "$log"; then echo etcd; fi
done
for log in /var/log/pods/kube-system_kube-apiserver-*/*/*.log; do
  is_new "$log" || continue
  folder=\${log%/*}
  if grep -q 'Serving securely' "$log"; then echo apiServer
  elif [ ! -f "$folder/0.log" ] || ls "$folder"/*.log.* > /dev/null 2>&1; then
    grep -hE 'Error: |"command failed"' "$folder"/*.log | grep -qvE 'leases|context deadline|2379' || echo apiServer
  fi
done`;

export async function activitySince(connection: Shell): Promise<Activity> {
  const output = await connection.run("read its logs", ACTIVITY);
  return { etcd: output.includes("etcd"), apiServer: output.includes("apiServer") };
}

/** An earlier version may not read what a later one has written, nor an API server what a key that it lacks has encrypted. */
export function planRollback(before: Checkpoint, now: Checkpoint, activity: Activity): RollbackPlan {
  const isNewMinor = (part: keyof Checkpoint["versions"]): boolean =>
    minorOf(before.versions[part] ?? "0.0") !== minorOf(now.versions[part] ?? before.versions[part] ?? "0.0");
  const hasNewKey = now.keys[0] !== undefined && !before.keys.includes(now.keys[0]);
  const matters = { etcd: isNewMinor("etcd"), apiServer: isNewMinor("kube-apiserver") || hasNewKey };
  const unless = (["etcd", "apiServer"] as const).filter((each) => matters[each] && !activity[each]);
  const kept = new Map<KubeadmPart, string>();
  if (activity.apiServer && isNewMinor("kube-apiserver"))
    return {
      kept,
      unless,
      impossible: `kube-apiserver ${now.versions["kube-apiserver"]} has already served, and may have written to etcd`,
    };
  if (activity.etcd && matters.etcd)
    kept.set("etcd", `etcd stays at ${now.versions.etcd}, since that has already opened the data`);
  if (activity.apiServer && hasNewKey)
    kept.set("kube-apiserver", "kube-apiserver keeps its new settings, since Secrets may be stored with its new key");
  return { kept, unless };
}

/** The exit code of a rollback that has changed no file, because a pod started while it was being planned. */
export const OVERTAKEN = 75;

const HOLD = "airlock-start-kubelet";
export const RELEASE_KUBELET = sh`systemctl start ${at.KUBELET}; systemctl stop ${HOLD}.timer 2>/dev/null || true`;

/**
 * The pods of the failed change are ended at once, since an API server may take a minute to stop by itself. The
 * kubelet is stopped meanwhile, which clears its back-off for restarting pods. A folder stays
 * in place, since a pod that runs on may have it mounted.
 *
 * A runtime that is restarted while it starts a pod may leave that pod stuck. So with `holdsKubelet`, the kubelet stays
 * stopped until `RELEASE_KUBELET`, or until a timer starts it, should this run be gone by then.
 */
export function restoreCheckpoint({ kept, unless }: RollbackPlan, holdsKubelet: boolean): Script {
  const parts = PARTS.filter((part) => !kept.has(part));
  const end = (pod: KubeadmPart): Script => {
    // An API server keeps what it has cached from another etcd.
    const pods: KubeadmPart[] = pod === "kube-apiserver" && !kept.has("etcd") ? [pod, "etcd"] : [pod];
    const paths = pods.map(manifestPath);
    return sh`if [ "$(cat ${paths} 2>/dev/null)" != "$(cat ${paths.map((path) => FILES + path)} 2>/dev/null)" ]; then ${endPods([pod], 3)}; fi`;
  };
  return lines(
    sh`[ -f ${RECORD} ]; systemctl stop ${at.KUBELET}; (trap 'systemctl start ${at.KUBELET}' EXIT`,
    parts
      .filter((part) => part !== "kubeletconfiguration")
      .reverse()
      .map(end),
    unless.map((each) => sh`if { ${ACTIVITY}; } | grep -q ${each}; then exit ${OVERTAKEN}; fi`),
    sh`for path in ${SHARED} ${parts.flatMap(pathsOf)}; do
  if [ -d ${FILES}"$path" ] && [ -d "$path" ]; then find "$path" -mindepth 1 -delete; else rm -rf "$path"; fi
  [ ! -e ${FILES}"$path" ] || { cp -aT ${FILES}"$path" "$path"; find "$path" ! -type l -exec sync {} +; }
done`,
    // Unlike the other files, the kubeconfig is not deleted if the checkpoint lacks it.
    sh`[ ! -f ${FILES + at.KUBELET_KUBECONFIG} ] || cp -p ${FILES + at.KUBELET_KUBECONFIG} ${at.KUBELET_KUBECONFIG}`,
    holdsKubelet &&
      sh`systemctl stop ${HOLD}.timer 2>/dev/null || true
systemd-run --quiet --collect --unit ${HOLD} --on-active=30 --timer-property=AccuracySec=1 systemctl start ${at.KUBELET}; trap - EXIT`,
    sh`)`,
  );
}
