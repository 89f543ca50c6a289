import { posix } from "node:path";
import { lastLines, lines, type Script, sh } from "../../base";
import { ETCD_DATA, STATE } from "../../files/places";
import { pidsOf } from "../../host/processes";
import { flagsOf } from "../../host/survey/kubeadm-files";
import type { Survey } from "../../host/survey/survey";
import { DEFAULT_ETCD_PREFIX } from "../../spec/names";
import { ETCD_LOGIN, etcdUrl, loopbackFor } from "./etcdctl";

// etcd's database: taking it, and proving that it restores. etcd's own binaries do both, copied out of its image
// into a scratch folder, where they run on the host and need no pod.

export const ETCD_PROGRAMS = ["etcd", "etcdctl", "etcdutl"];
export const ETCD_BIN = "/usr/local/bin";
/** For the binaries, and for the log that etcd allocates ahead. */
export const SPARE_BYTES = 256 * 2 ** 20;
const START_SECONDS = 600;
/** etcd commits ten times a second while anything is written. */
const QUIET_SECONDS = 3;
/** Beside Airlock's other binaries, since `/var` may be mounted `noexec`. A host runs one step at a time. */
const PROGRAMS = "/usr/local/lib/airlock-etcd";
export const MARK = "airlock:";

export const METHODS = {
  snapshot: "It is a snapshot by etcd, with every write that was acknowledged before it",
  "snapshot-without-quorum": "It is a snapshot by an etcd that had no quorum, so it may lack the last writes",
  "file-copy": "It is a copy of the file of an etcd that was not writing, so it may lack the last writes",
};
export type Method = keyof typeof METHODS;

/** What an etcd that was started on a snapshot held. */
export interface Contents {
  keys: number;
  /** Of the namespace `kube-system`, which is how a cluster's data is known. Absent if that is encrypted. */
  uid?: string;
  /** Of two members of one etcd, the one with the higher has the later data. */
  revision?: number;
}

/** Where the API server keeps its objects in etcd. */
export const prefixOn = (survey: Survey): string =>
  flagsOf(survey, "kube-apiserver").get("etcd-prefix") ?? DEFAULT_ETCD_PREFIX;
export const inPrefix = (prefix: string, key: string): string => posix.join("/", prefix, key);

/** What a script has reported among the output of its commands. */
export const reported = (log: string, name: string): string | undefined =>
  new RegExp(`^${MARK} ${name} (.+)$`, "m").exec(log)?.[1];

export function contentsIn(log: string): Contents | undefined {
  const keys = Number(reported(log, "keys"));
  const revision = Number(reported(log, "revision")) || undefined;
  return keys > 0 ? { keys, uid: reported(log, "uid"), revision } : undefined;
}

/**
 * Works in `$scratch`, which goes at the script's end, with the binaries that its `bin` holds already, or else with those
 * of the etcd that runs. `fail` ends the script with a cause. `can_restore` fails for an etcd 3.6 with no `etcdutl`.
 */
export function inScratch(folder: string, work: Script, programs: string = PROGRAMS): Script {
  return sh`(umask 077; scratch=${folder}; server=; mkdir -p "$scratch/bin"; cd "$scratch"
trap '[ -z "$server" ] || kill -9 "$server" 2>/dev/null || true; cd /; rm -rf "$scratch" ${programs}' EXIT; trap 'exit 143' TERM
rm -rf ${programs}; mkdir -p ${posix.dirname(programs)}; mv -T bin ${programs}; ln -s ${programs} bin
fail() { echo ${MARK} cause "$*"; exit 1; }
running=$(${pidsOf(["etcd"])} | head -n 1)
if [ ! -f bin/etcd ] && [ -n "$running" ]; then
  for program in ${ETCD_PROGRAMS}; do
    file=/proc/$running/root${ETCD_BIN}/$program; [ ! -f "$file" ] || cp "$file" bin/
  done
fi
[ ! -f bin/etcd ] || bin/etcdctl version > log 2>&1 || fail "etcd's binaries do not run on the host: $(${GIST})"
offline=bin/etcdutl; [ -f "$offline" ] || offline=bin/etcdctl
can_restore() { "$offline" snapshot --help 2>&1 | grep -qE '^\s*(snapshot )?restore\b'; }
${work}
)`;
}

/** Fails before a disk is filled, since etcd's own data may lie on it. */
function requireRoom(file: string, copies: number): Script {
  return sh`need=$(($(stat -c %s ${file}) * ${copies} + ${SPARE_BYTES})); free=$(($(stat -f -c '%a * %S' .)))
[ "$free" -ge "$need" ] || fail "there is too little room: it takes $((need / 1048576)) MiB in" ${STATE}", and $((free / 1048576)) MiB are free"`;
}

/** A read through the quorum comes first, so that this member has applied all that the others have acknowledged. */
export function saveSnapshot(address: string, file: string): Script {
  const live = `${ETCD_DATA}/member/snap/db`;
  const etcdctl = sh`bin/etcdctl ${ETCD_LOGIN} --endpoints ${etcdUrl(loopbackFor(address))}`;
  return sh`${requireRoom(live, 2)}
method='file-copy'
if [ -f bin/etcdctl ]; then
  if ${etcdctl} --command-timeout 15s get health; then method=snapshot
  elif ${etcdctl} --command-timeout 5s endpoint status; then method=snapshot-without-quorum; fi
fi
if [ "$method" = file-copy ]; then
  before=$(sha256sum < ${live}); cp ${live} ${file}; sleep ${QUIET_SECONDS}
  [ "$(sha256sum < ${file})" = "$before" ] && [ "$(sha256sum < ${live})" = "$before" ] ||
    fail "etcd does not answer at" ${etcdUrl(loopbackFor(address))}", and it is writing, so a copy of its file would be torn"
else ${etcdctl} snapshot save ${file}; fi
echo ${MARK} method "$method"`;
}

/** A copy of etcd's own file is whole pages, with no hash at its end. `peers` has each member's URL, and `"$@"` are further flags. */
export function restoreInto(file: string, folder: string, name: string, peers: Map<string, string>): Script {
  const cluster = [...peers].map((each) => each.join("=")).join();
  const member = ["--name", name, "--initial-cluster", cluster, "--initial-advertise-peer-urls", peers.get(name) ?? ""];
  return sh`[ $(($(stat -c %s ${file}) % 512)) -ne 0 ] || set -- "$@" --skip-hash-check
rm -rf ${folder}
"$offline" snapshot restore ${file} --data-dir ${folder} ${member} "$@" > log 2>&1 || fail "etcd cannot restore it: $(${GIST})"`;
}

/** A panic says its cause first, and any other failure last. */
const GIST = sh`{ grep -m 1 -E '^(panic|fatal error|unexpected fault)' log || tail -n 1 log; } | cut -c 1-400`;

/**
 * Starts etcd on a restored folder, with sockets that only this script can reach, and reports what it holds. A snapshot
 * of a full etcd has its alarm, which would refuse every write. `secretsFile` gets the keys and values of the Secrets.
 */
export function readContents(folder: string, prefix: string, secretsFile?: string): Script {
  const ask = sh`bin/etcdctl --endpoints unix://client:1 --command-timeout 120s`;
  const namespace = inPrefix(prefix, "namespaces/kube-system");
  return sh`bin/etcd --data-dir ${folder} --listen-client-urls unix://client:1 --advertise-client-urls unix://client:1 \
  --listen-peer-urls unix://peer:2 --heartbeat-interval 20 --election-timeout 200 --quota-backend-bytes ${2 ** 36} > log 2>&1 &
server=$!; until=$(($(date +%s) + ${START_SECONDS}))
until [ -S client:1 ] && ${ask} --command-timeout 2s get health > /dev/null 2>&1; do
  kill -0 "$server" 2>/dev/null || fail "etcd does not start on it: $(${GIST})"
  [ "$(date +%s)" -lt "$until" ] || fail "etcd did not start on it within" ${START_SECONDS} "s: $(${GIST})"
  sleep 0.2
done
keys=$(${ask} get --prefix ${inPrefix(prefix, "/")} --limit 1 --keys-only -w fields | sed -n 's/^"Count" : //p')
${ask} get ${namespace} --print-value-only > namespace
[ -s namespace ] || fail "it holds no cluster: the namespace kube-system is not among its \${keys:-0} keys"
revision=$(${ask} get health -w fields | sed -n 's/^"Revision" : //p'); echo ${MARK} revision "$revision"
if [ -n "$(${ask} alarm list)" ]; then
  ${ask} compact --physical "$revision" || true
  ${ask} --command-timeout ${`${START_SECONDS}s`} defrag; ${ask} alarm disarm
fi
{ ${ask} put airlock-check 1 && ${ask} del airlock-check; } > log 2>&1 || fail "etcd takes no write on it: $(${GIST})"
${secretsFile ? sh`${ask} get --prefix ${inPrefix(prefix, "secrets/")} -w json > ${secretsFile}` : sh``}
echo ${MARK} bytes "$(stat -c %s ${`${folder}/member/snap/db`})"
kill "$server"; wait "$server" || true; server=
echo ${MARK} keys "$keys"
uid=$(grep -aoE '[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}' namespace | head -n 1); echo ${MARK} uid "$uid"`;
}

/** Walks every page of a snapshot, restores it, and starts etcd on the result. */
export function prove(file: string, prefix: string, secretsFile?: string): Script {
  return lines(
    requireRoom(file, 1),
    sh`"$offline" snapshot status ${file} > log 2>&1 || fail "its database is damaged: $(${GIST})"; set --`,
    restoreInto(file, "data", "default", new Map([["default", "unix://peer:2"]])),
    readContents("data", prefix, secretsFile),
  );
}

export const causeIn = (log: string): string => reported(log, "cause") ?? lastLines(log, 3);
