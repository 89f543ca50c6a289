import { lines, type Script, sh } from "../../base";
import { RUN, TIMER_RECORDS } from "../../files/places";
import { LOCK_FILE } from "../../host/lock";
import { placeFile } from "../../host/records";
import { LEASE_SECONDS } from "../../kube/lease";
import { kubectl, LEASES } from "../../kube/objects";
import { GATE_LEASE } from "../../render/pool-login";
import type { Job, TimerSettings } from "../../render/timers";
import { PRELUDE } from "../../ssh/connection";
import { MARK } from "../etcd/snapshot";

// What the scripts of all timers share.

export const recordOfJob = (job: Job): string => `${TIMER_RECORDS}/${job}.json`;
/** While this is a copy of the lock's file, the run that has the lock has itself started the job. */
export const STARTED_BY_RUN = `${RUN}/timers-started-by`;
const WAIT_SECONDS = 3600;
/** After a boot, a missed job starts before etcd and the API server do. */
const BOOT_SECONDS = 600;

export interface JobRecord {
  result: "succeeded" | "failed";
  endedAt: string;
  /** What it did, or why it failed. */
  said: string;
}

/** Runs `work`, and records how it ended, which outlasts a reboot and the journal. In it, `fail` ends it with a cause. */
export function jobScript(job: Job, work: Script): Script {
  const log = `${RUN}/${job}.log`;
  const record = sh`printf '{"format":1,"result":"%s","endedAt":"%s","said":"%s"}\n' "$result" "$(date +%FT%TZ)" "$said"`;
  return lines(
    PRELUDE,
    sh`mkdir -p ${RUN}; trap 'echo "it was stopped before its end" >> ${log}' TERM; set +e
( set -e; fail() { echo ${MARK} cause "$*"; exit 1; }
${work}
) > ${log} 2>&1
code=$?; set -e; cat ${log}
result=failed; [ "$code" != 0 ] || result=succeeded
said=$({ tail -n 1 ${log}; sed -n ${`s/^${MARK} cause //p`} ${log}; } | tail -n 1 | tr '"\134' "' " | tr -cd ' -~' | cut -c 1-400)`,
    placeFile(recordOfJob(job), "600", "root", record),
    sh`exit "$code"`,
  );
}

/** Defines `take_lock`, which takes the lock of the machine as a run of Pulumi would, or fails at once. */
const TAKE_LOCK = sh`exec 9>> ${LOCK_FILE}
take_lock() { flock -n 9 || { [ -s ${STARTED_BY_RUN} ] && [ "$(cat ${STARTED_BY_RUN})" = "$(cat ${LOCK_FILE})" ]; }; }
until=$(($(date +%s) + ${WAIT_SECONDS}))
rest() { [ "$(date +%s)" -lt "$until" ] || fail "$*" "for an hour"; sleep 5; }`;

/** For a job that disturbs nothing: it only keeps out of the way of a run that may be restarting etcd. */
export const AWAIT_RUN = lines(
  TAKE_LOCK,
  sh`until take_lock; do rest "another run has held the machine's lock"; done; exec 9>&-`,
);

/** Defines `ask`, which is kubectl at the first API server that answers, and `all_ready`. */
export function apiFunctions(own: string, { controlPlanes }: TimerSettings): Script {
  const addresses = [own, ...controlPlanes.map(({ address }) => address).filter((address) => address !== own)];
  const ready = (address: string): Script => sh`${kubectl(address, 5)} get --raw /readyz > /dev/null 2>&1`;
  return lines(
    sh`ask() {`,
    addresses.map((address) => sh`if ${ready(address)}; then ${kubectl(address, 10)} "$@"; return; fi`),
    sh`return 1; }`,
    sh`own_ready() { ${ready(own)}; }`,
    sh`all_ready() {`,
    controlPlanes.map(({ name, address }) => sh`${ready(address)} || { echo ${name}; return 1; }`),
    sh`}`,
  );
}

/**
 * Defines `take_turn`. It takes the machine's lock and the cluster's Lease, both or neither, so that it never holds one
 * against a run that has the other. As for a run, a holder counts as dead once its Lease has stopped changing.
 * It fails if no API server answers, and then has only the lock. `require_turn` ends the job if the Lease was lost since,
 * and fails if it was never taken or cannot be read.
 */
export function turnFunctions(job: Job, node: string): Script {
  const holder = `airlock-${job}-${node}`;
  const lease = `{"apiVersion":"coordination.k8s.io/v1","kind":"Lease","metadata":{"name":"${GATE_LEASE}","resourceVersion":"%s"},"spec":{"holderIdentity":"%s","leaseDurationSeconds":${LEASE_SECONDS},"renewTime":"%s"}}`;
  return lines(
    TAKE_LOCK,
    sh`read_lease() {
  found=$(ask get lease ${GATE_LEASE} --ignore-not-found -o 'jsonpath={.metadata.resourceVersion} {.spec.holderIdentity}') || return 1
  version=\${found%% *} holder=\${found#* }
}
write_lease() {
  if [ -n "$version" ]; then set -- "$1" replace ${`${LEASES}/${GATE_LEASE}`}; else set -- "$1" create ${LEASES}; fi
  printf ${lease} "$version" "$1" "$(date +%FT%T.000000Z)" | ask "$2" --validate=false --raw "$3" -f - > /dev/null
}
update_lease() { read_lease && [ "$holder" = ${holder} ] && write_lease "$1"; }
require_turn() {
  [ -n "\${beat-}" ] && read_lease || return 1
  [ "$holder" = ${holder} ] || fail "nothing was changed: it lost the Lease" ${`kube-system/${GATE_LEASE}`} "to \${holder:-a run that has ended}"
}
take_turn() {
  seen='' since=0
  while :; do
    if take_lock; then
      read_lease || return 1
      [ "$version" = "$seen" ] || { seen=$version since=$(date +%s); }
      if [ -z "$holder" ] || [ $(($(date +%s) - since)) -ge ${LEASE_SECONDS} ]; then ! write_lease ${holder} || break; fi
      flock -u 9
    fi
    rest "another run or timer has been changing the cluster"
  done
  ! flock -n 9 || printf %s ${`the timer airlock-${job} of ${node}`} > ${LOCK_FILE}
  (while sleep 10; do update_lease ${holder} || true; done) > /dev/null 2>&1 9>&- &
  beat=$!; trap 'kill "$beat"; update_lease "" > /dev/null 2>&1 || update_lease "" > /dev/null 2>&1 || true' EXIT
}`,
  );
}

/** Waits until a command succeeds. It fails at the deadline. */
export const within = (seconds: number, command: Script): Script =>
  sh`(end=$(($(date +%s) + ${seconds})); until ${command}; do [ "$(date +%s)" -lt "$end" ] || exit 1; sleep 2; done)`;

/** Gives a machine that has just booted the time to start its control plane. */
export const afterBoot = (command: Script): Script =>
  sh`while [ "$(cut -d . -f 1 /proc/uptime)" -lt ${BOOT_SECONDS} ] && ! ${command}; do sleep 2; done`;
