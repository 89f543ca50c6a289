import { type Script, sh } from "../base";
import { KUBERNETES } from "../files/places";

/** The kernel keeps this much of a program's name. */
const NAME_LENGTH = 15;

/** Longer than a static pod gets to stop. */
export const STOP_SECONDS = 45;

/**
 * Prints the process ids of some static pods, on any runtime and with no API. A workload may run a program of
 * the same name, but not both on the host's network and with kubeadm's files.
 */
export function pidsOf(names: readonly string[]): Script {
  const wanted = ` ${names.map((name) => name.slice(0, NAME_LENGTH)).join(" ")} `;
  return sh`for each in /proc/[0-9]*; do
  read -r name 2>/dev/null < "$each/comm" && [ "$each/ns/net" -ef /proc/1/ns/net ] || continue
  case ${wanted} in (*" $name "*) ! grep -qsa ${`=${KUBERNETES}/`} "$each/cmdline" || echo "\${each#/proc/}" ;; esac
done`;
}

/** Ends the processes of some static pods. A kubelet that runs starts them again. */
export function endPods(names: readonly string[], graceSeconds: number = 10): Script {
  return sh`for signal in TERM KILL; do
  pids=$(${pidsOf(names)}); [ -z "$pids" ] || kill -s "$signal" $pids 2>/dev/null || true
  for _ in $(seq ${graceSeconds}); do [ -n "$(${pidsOf(names)})" ] || break; sleep 1; done
done`;
}

/** Like `endPods`, but waits only for the processes that ran at first, as the kubelet may start new ones at once. */
export function restartPods(names: readonly string[], graceSeconds: number = STOP_SECONDS): Script {
  return sh`pids=$(${pidsOf(names)}); left=${graceSeconds}
for pid in $pids; do kill "$pid" 2>/dev/null || true; done
for pid in $pids; do
  while [ -d "/proc/$pid" ] && [ "$left" -gt 0 ]; do sleep 1; left=$((left - 1)); done
  [ ! -d "/proc/$pid" ] || kill -s KILL "$pid" 2>/dev/null || true
done`;
}
