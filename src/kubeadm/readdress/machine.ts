import { Failure, hostPort, lines, type Progress, Script, sh } from "../../base";
import * as at from "../../files/places";
import { endPods, pidsOf } from "../../host/processes";
import type { ReaddressRecord } from "../../host/readdress-record";
import { placeText } from "../../host/records";
import { readStamp, writeStamp } from "../../host/stamp";
import { runStep } from "../../host/steps";
import { hasEtcd } from "../../host/survey/kubeadm-files";
import type { Survey } from "../../host/survey/survey";
import { INIT_CONFIG, JOIN_CONFIG } from "../../render/kubeadm";
import { ADDRESS_FOLDER, ADDRESS_UNIT } from "../../render/virtual-address";
import { HOSTS_FOLDER } from "../../runtime/containerd/config";
import type { Shell } from "../../ssh/shell";
import { runKubeadm } from "../commands/run";
import { CHECKSUMS, ETCD_SNAPSHOT } from "../etcd/backup-format";
import { restoreAhead } from "../etcd/restore";
import { causeIn, inScratch } from "../etcd/snapshot";
import { rewriteFile } from "./rewrite";

// What `airlock readdress` does on one machine. Each step starts from the files as they were before, so it can be repeated.

/** Holds the machine's files and its etcd data as they were. */
export const asideOf = ({ id }: ReaddressRecord): string => `${at.SET_ASIDE}/${id}-readdress`;

const ofNode = [INIT_CONFIG, JOIN_CONFIG, at.KUBELET_FLAGS, `${at.KUBERNETES}/*.conf`, `${at.MANIFESTS}/*.yaml`];
const ofCopies = ["yaml", "env", "conf"].map((kind) => `${at.GENERATED}/*/*.${kind}`);
/** Airlock's own patterns, which the shell must expand, below the current folder. */
const FILES = new Script(
  [...ofNode, ...ofCopies, `${ADDRESS_FOLDER}/*`, `${HOSTS_FOLDER}/*/hosts.toml`].map((path) => `.${path}`).join(" "),
);
const STOP_SECONDS = 30;

/** It stays off past a reboot. */
export async function stopKubelet(connection: Shell): Promise<void> {
  const others = endPods(["kube-apiserver", "kube-controller-manager", "kube-scheduler"]);
  const address = sh`[ ! -d ${ADDRESS_FOLDER} ] || systemctl stop ${ADDRESS_UNIT}`;
  await connection.run("stop its kubelet", lines(sh`systemctl disable --quiet --now ${at.KUBELET}`, address, others));
}

/** Once no API server writes, so that etcd's file then has every write. */
export async function stopEtcd(connection: Shell): Promise<void> {
  await connection.run("stop its etcd", lines(endPods(["etcd"], STOP_SECONDS), sh`[ -z "$(${pidsOf(["etcd"])})" ]`));
}

export async function startKubelet(connection: Shell): Promise<void> {
  const address = sh`[ ! -d ${ADDRESS_FOLDER} ] || systemctl start ${ADDRESS_UNIT}`;
  await connection.run("start its kubelet", lines(address, sh`systemctl enable --quiet --now ${at.KUBELET}`));
}

async function readOriginals(
  connection: Shell,
  record: ReaddressRecord,
): Promise<[path: string, mode: string, text: string][]> {
  const folder = `${asideOf(record)}/files`;
  const script = sh`if [ ! -d ${folder} ]; then
  rm -rf ${folder}.new; (umask 077; mkdir -p ${folder}.new); cd /
  for file in ${FILES} .${at.PKI}; do [ ! -e "$file" ] || cp -a --parents "$file" ${folder}.new; done
  sync -f ${folder}.new; mv -T ${folder}.new ${folder}
fi
cd ${folder}; for file in ${FILES}; do [ ! -f "$file" ] || { printf '%s\0' "\${file#.}" "$(stat -c %a "$file")"; cat "$file"; printf '\0'; }; done`;
  const listed = await connection.run("keep a copy of its files", script);
  return [...listed.matchAll(/([^\0]+)\0([^\0]+)\0([^\0]*)\0/g)].map(([, path = "", mode = "", text = ""]) => [
    path,
    mode,
    text,
  ]);
}

/** kubeadm writes a certificate only where there is none. They are signed by the CAs that the machine has. */
function reissue(survey: Survey): Script {
  const names = ["apiserver", ...(hasEtcd(survey) ? ["etcd/server", "etcd/peer"] : [])];
  return lines(
    names.map(
      (name) => sh`rm -f ${["crt", "key"].map((kind) => `${at.PKI}/${name}.${kind}`)}
kubeadm init phase certs ${name.replace("/", "-")} --config ${INIT_CONFIG}`,
    ),
    sh`sync -f ${at.PKI}`,
  );
}

export async function rewriteFiles(
  connection: Shell,
  survey: Survey,
  record: ReaddressRecord,
  progress: Progress,
): Promise<void> {
  const isStopped = record.stopped.includes(connection.name);
  const writes = (await readOriginals(connection, record)).flatMap(([path, mode, text]) => {
    const wanted = rewriteFile(connection.name, path, text, record.changes);
    // Also one that stays as it was, since an earlier attempt may have had other addresses.
    return isStopped || path.startsWith(HOSTS_FOLDER) ? placeText(path, wanted, mode) : [];
  });
  const sums = sh`for sums in ${at.GENERATED}/*/SHA256SUMS; do
  cut -c 67- "$sums" | xargs sha256sum > "$sums.new"; sync "$sums.new"; mv "$sums.new" "$sums"
done`;
  await connection.run("put the new addresses into its files", lines(writes, isStopped && sums));
  if (isStopped && readStamp(survey, "member")?.role === "control-plane")
    await runKubeadm(connection, "issuing certificates for its new address", reissue(survey), progress);
}

/** Members that started from different data would never notice. */
const checkBackup = ({ backup }: ReaddressRecord): Script =>
  sh`(cd ${backup?.folder ?? ""} && printf %s ${backup?.checksums ?? ""} | sha256sum --check --quiet && [ -f ${CHECKSUMS} ])`;

export async function hasBackup(connection: Shell, record: ReaddressRecord): Promise<boolean> {
  return record.backup !== undefined && (await connection.attempt(checkBackup(record), { seconds: 1800 })).code === 0;
}

/** Members find each other at the addresses in their data, so each gets the same data again, with the new addresses. */
export async function rebuildEtcd(connection: Shell, record: ReaddressRecord, progress: Progress): Promise<void> {
  const members = record.changes.filter(({ kind }) => kind === "control-plane");
  // A dual-stack node's first address is its etcd's.
  const peers = new Map(members.toReversed().map(({ name, to }) => [name, `https://${hostPort(to, 2380)}`]));
  const [aside, backup, restored] = [asideOf(record), record.backup?.folder ?? "", `${at.ETCD_DATA}/airlock-restored`];
  const script = lines(
    checkBackup(record),
    sh`if [ ! -d ${aside}/etcd ]; then
  rm -rf ${aside}/etcd.new; mkdir ${aside}/etcd.new; cp -a ${at.ETCD_DATA}/member ${aside}/etcd.new/
  sync -f ${aside}; mv -T ${aside}/etcd.new ${aside}/etcd; sync ${aside}
fi`,
    inScratch(`${aside}/scratch`, restoreAhead(`${backup}/${ETCD_SNAPSHOT}`, restored, connection.name, peers)),
    sh`rm -rf ${at.ETCD_DATA}/member; mv ${restored}/member ${at.ETCD_DATA}/; rmdir ${restored}; sync -f ${at.ETCD_DATA}`,
  );
  const { code, log } = await runStep(connection, "giving etcd its new addresses", script, progress);
  if (code !== 0)
    throw new Failure(
      `${connection.name}: cannot give etcd its new addresses`,
      causeIn(log),
      "correct that, and run this command again",
    );
}

/** The stamps tell `pulumi up` that this is the same machine. */
export async function restamp(connection: Shell, survey: Survey, record: ReaddressRecord): Promise<void> {
  const { address } = connection.host;
  const endpoint = record.changes.find(({ kind }) => kind === "endpoint")?.to;
  const stamps = (["registry", "runtime", "member"] as const).flatMap((role) => {
    const stamp = readStamp(survey, role);
    return stamp ? writeStamp(role, { ...stamp, address, fixed: stamp.fixed && { ...stamp.fixed, endpoint } }) : [];
  });
  await connection.run("stamp it", lines(stamps));
}
