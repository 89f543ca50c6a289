import { fingerprint, lines, type Script, sh } from "../../base";
import { BACKUPS, PKI, pkiFiles, TIMER_RECORDS } from "../../files/places";
import { ENCRYPTION } from "../../render/control-plane";
import type { BackupSettings, TimerSettings } from "../../render/timers";
import { BACKUP_FILES, BACKUP_FORMAT, CHECKSUMS, ETCD_SNAPSHOT, KEYS_FILE, MANIFEST } from "../etcd/backup-format";
import { inPrefix, inScratch, prove, saveSnapshot } from "../etcd/snapshot";
import { RELEASE_RECORD } from "../release";
import { AWAIT_RUN, afterBoot, apiFunctions } from "./job";

// A scheduled backup is the file that `airlock backup` would write, made by the control plane alone.

export const RECEIVER = "airlock-backup";
export const COPY_KEY = `${TIMER_RECORDS}/copy-key`;
export const COPY_KNOWN_HOSTS = `${TIMER_RECORDS}/known_hosts`;
/** The receiving machine's name in that file. */
export const COPY_ALIAS = "airlock-backups";
/** Apart from that of a snapshot which a command takes at the same time. */
const PROGRAMS = "/usr/local/lib/airlock-etcd-timer";

/**
 * `store FILE FOLDER TIME KEEP` names a backup `$stored_as`, and only then deletes the oldest. They are numbered, since a
 * clock that is set back would make the newest look oldest.
 */
export const STORE_FUNCTION = sh`stored() { find "$1" -maxdepth 1 -type f -name '[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]-*.backup' -printf '%f\n' | sort; }
store() {
  last=$(stored "$2" | tail -n 1 | sed 's/-.*//; s/^0*//')
  stored_as=$(printf '%08d-%s.backup' $((\${last:-0} + 1)) "$3")
  sync "$1"; mv -T "$1" "$2/$stored_as"; sync "$2"
  stored "$2" | head -n "-$4" | while read -r old; do rm -f "$2/$old"; done
}`;

/** As `encryptionKeyId` gives them. They are read from the backup's own copy, since the keys may have changed since `pulumi up`. */
const FINGERPRINTS = sh`[ ! -f ${KEYS_FILE} ] || tr -d "\"' " < ${KEYS_FILE} | sed -nE 's/^(-name|secre[t])://p' | while read -r id && read -r key; do
  printf '"%s":"%.16s"\n' "$id" "$(printf '["%s","%s"]' "$id" "$key" | sha256sum)"
done | paste -sd ,`;

function writeManifest({ identity, fixed, etcdPrefix }: TimerSettings): Script {
  const known = JSON.stringify({ format: BACKUP_FORMAT, identity, fixed, hasEtcd: etcdPrefix !== undefined }).slice(
    0,
    -1,
  );
  return sh`version=$(sed -n 's/.*"version":"\([^"]*\)".*/\1/p' ${RELEASE_RECORD})
[ -n "$version" ] || fail "this control plane has no record of its version"
printf '%s,"takenAt":"%s","kubernetesVersion":"%s","encryptionKeys":{%s}%s}\n' ${known} "$taken" "$version" "$(${FINGERPRINTS})" "$(cat ../proof)" > ${MANIFEST}`;
}

function snapshot(address: string, draft: string, prefix: string): Script {
  const file = `${draft}/files/${ETCD_SNAPSHOT}`;
  const work = lines(
    sh`[ -f bin/etcd ] || fail "etcd is not running"`,
    saveSnapshot(address, file),
    sh`can_restore || fail "the image of etcd has no etcdutl, so nothing can verify or restore a snapshot"`,
    prove(file, prefix),
    // An API server fills an empty etcd with a new cluster, whose backups would push out all of the real one's.
    sh`grep -qaF ${inPrefix(prefix, "configmaps/kube-system/kubeadm-config")} ${file} || fail "etcd has lost the cluster's data, so the earlier backups are kept; restore one"`,
    sh`printf ',"method":"%s","contents":{"keys":%s%s}' "$method" "$keys" "\${uid:+,\"uid\":\"$uid\"}" > ${`${draft}/proof`}`,
  );
  return inScratch(`${draft}/scratch`, work, PROGRAMS);
}

/** Also those that an earlier run could not send. The other machine prints the digest of the file that it has stored. */
function copy({ address, port, folder }: NonNullable<BackupSettings["copyTo"]>, keep: number): Script {
  const options = [
    ...[
      "BatchMode=yes",
      "IdentitiesOnly=yes",
      "StrictHostKeyChecking=yes",
      "ConnectTimeout=20",
      "ServerAliveInterval=15",
    ],
    ...[`UserKnownHostsFile=${COPY_KNOWN_HOSTS}`, "GlobalKnownHostsFile=/dev/null", `HostKeyAlias=${COPY_ALIAS}`],
  ].flatMap((option) => ["-o", option]);
  const sent = `${TIMER_RECORDS}/sent-${fingerprint([address, folder])}`;
  return sh`touch ${sent}
for each in $(stored ${BACKUPS} | grep -vxFf ${sent}); do
  sum=$(sha256sum < ${BACKUPS}/"$each"); sum=\${sum%% *} at=\${each#*-}
  answer=$(ssh -F /dev/null -T -i ${COPY_KEY} ${options} -p ${port} -l ${RECEIVER} ${address} "\${at%.backup} $sum" < ${BACKUPS}/"$each" 2>&1 | tail -n 1)
  [ "$answer" = "stored $sum" ] || fail "the backup was taken, and not copied to" ${address}": $answer"
  names=$(tail -n ${keep} ${sent}; echo "$each"); echo "$names" > ${sent}
done`;
}

export function backupScript(address: string, settings: TimerSettings, backups: BackupSettings): Script {
  const { etcdPrefix } = settings;
  const { recipients, keep, copyTo } = backups;
  const draft = `${BACKUPS}/.new`;
  return lines(
    STORE_FUNCTION,
    apiFunctions(address, settings),
    afterBoot(sh`own_ready`),
    AWAIT_RUN,
    sh`rm -rf ${draft}; mkdir -p ${draft}/files/pki; : > ${draft}/proof; trap 'rm -rf ${draft}' EXIT
taken=$(date +%FT%T.000Z); stamp=$(date -d "$taken" +%Y%m%dT%H%M%SZ)`,
    etcdPrefix !== undefined && snapshot(address, draft, etcdPrefix),
    sh`cd ${PKI}; cp -L --parents ${pkiFiles(etcdPrefix !== undefined)} ${draft}/files/pki; cd ${draft}/files
[ ! -f ${ENCRYPTION} ] || cp ${ENCRYPTION} ${KEYS_FILE}`,
    writeManifest(settings),
    sh`sums=$(find ./* -type f -printf '%p\0' | sed -z 's|^[.]/||' | xargs -0 sha256sum); echo "$sums" > ${CHECKSUMS}
set --; for file in ${BACKUP_FILES}; do [ ! -f "$file" ] || set -- "$@" "$file"; done
tar --create --gzip --hard-dereference --file ../backup "$@"; sync ../backup
tar --compare --gzip --file ../backup || fail "the archive does not read back as it was written"`,
    recipients.length > 0 &&
      sh`age --encrypt ${recipients.flatMap((each) => ["--recipient", each])} --output ../sealed ../backup; mv ../sealed ../backup`,
    sh`store ../backup ${BACKUPS} "$stamp" ${keep}`,
    copyTo && copy(copyTo, keep),
    sh`echo "wrote" ${BACKUPS}/"$stored_as"`,
  );
}
