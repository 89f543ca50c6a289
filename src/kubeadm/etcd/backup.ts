import { randomUUID } from "node:crypto";
import { Failure, lastLines, lines, type Progress, type Script, sh } from "../../base";
import { PKI, pkiFiles, SNAPSHOTS } from "../../files/places";
import { writeRecord } from "../../host/records";
import { readStamp } from "../../host/stamp";
import { runStep } from "../../host/steps";
import { hasEtcd, identityOf } from "../../host/survey/kubeadm-files";
import type { Survey } from "../../host/survey/survey";
import { ENCRYPTION, encryptionKeyId } from "../../render/control-plane";
import type { Shell } from "../../ssh/shell";
import { timeOn } from "../certs/expiry";
import { keysOn } from "../encryption-keys";
import { releaseOn } from "../release";
import { BACKUP_FORMAT, type BackupManifest, CHECKSUMS, ETCD_SNAPSHOT, KEYS_FILE, MANIFEST } from "./backup-format";
import { causeIn, contentsIn, inScratch, MARK, type Method, prefixOn, prove, reported, saveSnapshot } from "./snapshot";

const KEPT_BEFORE_UPGRADES = 3;
/** After this long, the leftovers of a killed command are no longer in use. */
const LEFTOVER_MINUTES = 120;

type BackupReason = "upgrade" | "destroy" | "backup" | "restore" | "readdress";

export interface BackupOptions {
  occasion: BackupReason;
  /** Puts etcd's binaries into a folder of the host, for an etcd that may not be running. */
  supply?(folder: string): Promise<unknown>;
  /** If etcd's binaries are not available, a copy marked as unverified is better than none. */
  mayBeUnverified?: boolean;
}

async function runOrFail(connection: Shell, title: string, script: Script, progress: Progress): Promise<string> {
  const { code, log } = await runStep(connection, title, script, progress);
  if (code === 0) return log;
  const cause = causeIn(log);
  const fixes: [RegExp, string][] = [
    [/too little room/, "free some disk space there"],
    [/would be torn/, "let this host reach that address, or stop etcd"],
    [/not running/, "start etcd"],
  ];
  const fix = fixes.find(([pattern]) => pattern.test(cause))?.[1] ?? "correct that";
  throw new Failure(`${connection.name}: cannot take a snapshot`, cause, `${fix}, and try again`);
}

async function saveEtcd(
  connection: Shell,
  survey: Survey,
  draft: string,
  { supply, mayBeUnverified }: BackupOptions,
  progress: Progress,
): Promise<Pick<BackupManifest, "method" | "contents" | "lacksEtcdutl">> {
  const [file, scratch] = [`${draft}/${ETCD_SNAPSHOT}`, `${draft}/scratch`];
  await supply?.(`${scratch}/bin`);
  const work = lines(
    !mayBeUnverified && sh`[ -f bin/etcd ] || fail "etcd is not running, so nothing could verify it"`,
    saveSnapshot(connection.host.address, file),
    sh`if [ ! -f bin/etcd ]; then :; elif can_restore; then ${prove(file, prefixOn(survey))}; else echo ${MARK} lacks etcdutl; fi`,
  );
  const log = await runOrFail(connection, "taking a snapshot", inScratch(scratch, work), progress);
  const [method, contents] = [reported(log, "method") as Method | undefined, contentsIn(log)];
  if (method && reported(log, "lacks")) return { method, lacksEtcdutl: true };
  if (method && (contents || mayBeUnverified)) return { method, contents };
  throw new Failure(`${connection.name}: its snapshot was not verified`, lastLines(log, 3), "try again");
}

/** Leaves a backup on a control plane. It gets its name only once it is verified and on the disk. */
export async function takeBackup(
  connection: Shell,
  survey: Survey,
  options: BackupOptions,
  progress: Progress,
): Promise<{ folder: string; manifest: BackupManifest }> {
  const takenAt = new Date(timeOn(survey)).toISOString();
  // Two of `airlock backup`, which takes no lock, can start in the same second. So do those that a change of addresses
  // takes on each control plane, of which one is then copied to the others.
  const unique = ["backup", "readdress"].includes(options.occasion) ? `-${randomUUID().slice(0, 8)}` : "";
  const name = `${takenAt.replace(/[-:]|\.\d+/g, "")}${unique}-${options.occasion}`;
  const [folder, draft] = [`${SNAPSHOTS}/${name}`, `${SNAPSHOTS}/.new-${randomUUID()}`];
  await connection.run(
    "make a folder for a snapshot",
    sh`mkdir -p ${draft}/pki; find ${SNAPSHOTS} -maxdepth 1 '(' -name '.new*' -o -name '*-backup' ')' -mmin +${LEFTOVER_MINUTES} -exec rm -rf {} +`,
  );
  try {
    const manifest: BackupManifest = {
      takenAt,
      identity: identityOf(survey) ?? "",
      kubernetesVersion: releaseOn(survey),
      fixed: readStamp(survey, "member")?.fixed ?? {},
      hasEtcd: hasEtcd(survey),
      encryptionKeys: Object.fromEntries(keysOn(survey).map((key) => [key.name, encryptionKeyId(key)])),
      ...(hasEtcd(survey) && (await saveEtcd(connection, survey, draft, options, progress))),
    };
    const keys = pkiFiles(manifest.hasEtcd);
    const script = lines(
      sh`umask 077; cd ${PKI}; cp -L --parents ${keys} ${draft}/pki`,
      sh`[ ! -f ${ENCRYPTION} ] || cp ${ENCRYPTION} ${`${draft}/${KEYS_FILE}`}`,
      writeRecord(`${draft}/${MANIFEST}`, manifest, BACKUP_FORMAT),
      sh`cd ${draft}; sums=$(find * -type f -exec sha256sum {} +); echo "$sums" > ${CHECKSUMS}`,
      sh`sync -f .; mv -T ${draft} ${folder}; cd ${SNAPSHOTS}; sync .`,
      // The new one stays, though a clock that was set back would make it the oldest. So does the first of this version,
      // since a later one may be from after an attempt that changed etcd's data.
      options.occasion === "upgrade" &&
        sh`first=$(grep -lF ${`"kubernetesVersion":"${manifest.kubernetesVersion}"`} ./*-upgrade/${MANIFEST} | head -n 1)
printf '%s\n' * | grep -e '-upgrade$' | grep -vx ${name} | head -n ${1 - KEPT_BEFORE_UPGRADES} | while read -r old; do
  [ "$first" = "./$old/"${MANIFEST} ] || rm -rf "$old"
done`,
    );
    await runOrFail(connection, "storing the snapshot", script, progress);
    return { folder, manifest };
  } catch (error) {
    await connection.attempt(sh`rm -rf ${draft}`).catch(() => {});
    throw error;
  }
}
