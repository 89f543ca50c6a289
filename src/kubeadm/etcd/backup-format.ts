import { type Failure, refusing, type Tree } from "../../base";
import { ETCD_PKI, RESTORE, SHARED_PKI } from "../../files/places";
import { readRecord } from "../../host/records";
import type { Survey } from "../../host/survey/survey";
import { RESTORE_FIX } from "../../images/versions";
import { encryptionKeyId } from "../../render/control-plane";
import type { EncryptionKey } from "../encryption-keys";
import { type Contents, METHODS, type Method } from "./snapshot";

// A backup is a folder on a control plane. `airlock backup` carries the same files away in a tar.

export const BACKUP_FORMAT = 1;
export const MANIFEST = "backup.json";
export const CHECKSUMS = "SHA256SUMS";
export const ETCD_SNAPSHOT = "etcd.db";
export const KEYS_FILE = "encryption.yaml";
/** Every name that a backup may hold, in the order of the tar. */
export const BACKUP_FILES = [
  ...[MANIFEST, CHECKSUMS, KEYS_FILE],
  ...[...SHARED_PKI, ...ETCD_PKI].map((name) => `pki/${name}`),
  ETCD_SNAPSHOT,
];
/** Beside a backup that waits to be restored: what it held when it was tried. */
export const PROVEN = "contents.json";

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
  /** How etcd's data was taken. Early backups do not say. */
  method?: Method;
  /** Absent if the backup was not verified as it was made. */
  contents?: Contents;
  /** The image of etcd had no program that could restore it. */
  lacksEtcdutl?: true;
}

/** The backup that waits on a host to be restored. */
export const pendingRestore = (survey: Survey): BackupManifest | undefined =>
  readRecord<BackupManifest>(survey, `${RESTORE}/${MANIFEST}`, BACKUP_FORMAT);

/** On the control plane that a backup is meant for, from the first reset until the backup is in place. */
export const BEGUN_RESTORE = `${RESTORE}/begun.json`;

export interface BegunRestore {
  /** The commands that finish it, and that undo it. */
  again: string;
  undo?: string;
}

export const begunRestore = (survey: Survey): BegunRestore | undefined =>
  readRecord<BegunRestore>(survey, BEGUN_RESTORE);

export function describeBackup({ method, contents, lacksEtcdutl }: BackupManifest): string {
  if (!method) return "";
  if (lacksEtcdutl)
    return `${METHODS[method]}. It is NOT verified, and this cluster's image of etcd cannot restore it. Before you need it, ${RESTORE_FIX}.`;
  const proof = contents
    ? `It was verified: restored into a scratch folder, it had ${contents.keys} etcd keys`
    : "It is NOT verified, since etcd is not running and its binaries were not available";
  return `${METHODS[method]}. ${proof}.`;
}

export function refuseBackupKeys(needed: BackupManifest["encryptionKeys"], keys: EncryptionKey[]): Failure[] {
  const listed = keys.map(encryptionKeyId);
  return Object.entries(needed)
    .filter(([, key]) => !listed.includes(key))
    .flatMap(([name]) =>
      refusing(
        "the backup does not fit the spec",
        `its Secrets may be stored with the key ${name}, which ${keys.some((key) => key.name === name) ? "has another value in the spec" : "the spec lacks"}`,
        "put it into apiServer.encryptionKeys; the backup has it in encryption.yaml",
      ),
    );
}
