import { ENCRYPTION } from "../render/control-plane";
import { lines, type Script, sh } from "../render/shell";
import { fingerprint, type Tree, valueAt } from "../spec/data";
import { Failure, lastLines } from "../spec/failure";
import type { Connection } from "../ssh/connection";
import { etcdctl, IN_ETCD } from "./etcd";
import { yamlDocuments } from "./formats";
import { manifestPath } from "./generated";
import { identityOf } from "./kubeadm";
import { ETCD_DATA, ETCD_PKI, PKI, RESTORE, SHARED_PKI, SNAPSHOTS } from "./places";
import type { Progress } from "./progress";
import { readRecord, writeRecord } from "./records";
import { releaseOn } from "./release";
import { readStamp } from "./stamp";
import { runStep } from "./steps";
import type { Survey } from "./survey";

// A backup is a folder on a control plane. `airlock backup` carries the same files away in a tar.

export const BACKUP_FORMAT = 1;
export const MANIFEST = "backup.json";
export const CHECKSUMS = "SHA256SUMS";
export const ETCD_SNAPSHOT = "etcd.db";
const KEYS_FILE = "encryption.yaml";
/** Every name that a backup may hold, in the order of the tar. */
export const BACKUP_FILES = [
  ...[MANIFEST, CHECKSUMS, KEYS_FILE],
  ...[...SHARED_PKI, ...ETCD_PKI].map((name) => `pki/${name}`),
  ETCD_SNAPSHOT,
];
const KEPT_BEFORE_UPGRADES = 3;

export type Occasion = "upgrade" | "destroy" | "backup";

export interface BackupManifest {
  takenAt: string;
  identity: string;
  kubernetesVersion?: string;
  /** As in a member's stamp. */
  fixed: Tree;
  /** False where etcd is external. */
  hasEtcd: boolean;
  /** A fingerprint of each key that Secrets may be stored with, by its name. */
  encryptionKeys: Record<string, string>;
}

export const hasEtcd = (survey: Survey): boolean => survey.files.has(manifestPath("etcd"));
export const keyFingerprint = (name: string, secret: string): string => fingerprint([name, secret]);

/** The backup that waits on a host to be restored. */
export const pendingRestore = (survey: Survey): BackupManifest | undefined =>
  readRecord<BackupManifest>(survey, `${RESTORE}/${MANIFEST}`, BACKUP_FORMAT);

function encryptionKeysOn({ files }: Survey): Record<string, string> {
  const [config] = yamlDocuments(files.get(ENCRYPTION)?.text ?? "") as { resources?: { providers: Tree[] }[] }[];
  const keys = valueAt(config?.resources?.[0]?.providers[0], ["secretbox", "keys"]) ?? [];
  return Object.fromEntries(
    (keys as { name: string; secret: string }[]).map(({ name, secret }) => [name, keyFingerprint(name, secret)]),
  );
}

/** An etcd that has started without its quorum answers nobody. It writes nothing either, so its own file will do. */
function snapshotScript(address: string, folder: string): Script {
  // The one folder that both etcd's container and the host see.
  const [file, saved] = [`${ETCD_DATA}/airlock-snapshot.db`, `${folder}/${ETCD_SNAPSHOT}`];
  return lines(
    sh`rm -f ${file} ${`${file}.part`}`,
    sh`if (${lines(IN_ETCD, etcdctl(address, "--command-timeout", "15s", "endpoint", "status"))}); then`,
    [IN_ETCD, etcdctl(address, "snapshot", "save", file), sh`mv ${file} ${saved}`],
    sh`else cp ${`${ETCD_DATA}/member/snap/db`} ${saved}; fi`,
  );
}

/** Leaves a backup on a control plane, and gives its folder. */
export async function takeBackup(
  connection: Connection,
  survey: Survey,
  occasion: Occasion,
  progress: Progress,
): Promise<string> {
  const manifest: BackupManifest = {
    takenAt: new Date().toISOString(),
    identity: identityOf(survey) ?? "",
    kubernetesVersion: releaseOn(survey),
    fixed: readStamp(survey, "member")?.fixed ?? {},
    hasEtcd: hasEtcd(survey),
    encryptionKeys: encryptionKeysOn(survey),
  };
  const folder = `${SNAPSHOTS}/${manifest.takenAt.replace(/[-:]|\.\d+/g, "")}-${occasion}`;
  const draft = `${SNAPSHOTS}/.new`;
  const keys = [...SHARED_PKI, ...(manifest.hasEtcd ? ETCD_PKI : [])];
  const script = lines(
    sh`umask 077; rm -rf ${draft} ${SNAPSHOTS}/*-backup; mkdir -p ${draft}/pki`,
    manifest.hasEtcd && snapshotScript(connection.host.address, draft),
    sh`cd ${PKI}; cp -L --parents ${keys} ${draft}/pki`,
    sh`[ ! -f ${ENCRYPTION} ] || cp ${ENCRYPTION} ${`${draft}/${KEYS_FILE}`}`,
    writeRecord(`${draft}/${MANIFEST}`, manifest, BACKUP_FORMAT),
    sh`cd ${draft}; sums=$(find * -type f -exec sha256sum {} +); echo "$sums" > ${CHECKSUMS}`,
    sh`sync -f .; mv -T ${draft} ${folder}; cd ${SNAPSHOTS}`,
    sh`ls | grep -e '-upgrade$' | head -n ${-KEPT_BEFORE_UPGRADES} | while read -r old; do rm -rf "$old"; done`,
  );
  const { code, log } = await runStep(connection, "taking a snapshot", script, progress);
  if (code === 0) return folder;
  const fix = /No space left/i.test(log) ? "free some disk space there" : "correct that";
  throw new Failure(`${connection.name}: cannot take a snapshot`, lastLines(log, 3), `${fix}, and try again`);
}
