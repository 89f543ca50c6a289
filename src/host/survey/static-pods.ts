import { type Script, sh } from "../../base";
import { KUBERNETES, MANIFESTS } from "../../files/places";
import type { Container } from "../../kube/objects";
import { STATIC_PODS } from "../../spec/names";
import { pidsOf } from "../processes";

// The static pods as they run, read from the kernel, so that neither a kubelet nor an API is needed.

export interface StaticPod {
  /** Absent if it does not run. */
  command?: string[];
  /** Of one that does not run: the end of its last log. */
  lastLines: string;
}

/** Prints a survey's section for each static pod that has a manifest or a process. */
export const STATIC_POD_SECTIONS: Script = sh`if [ -d ${KUBERNETES} ]; then
  pids=$(${pidsOf(STATIC_PODS)})
  for pod in ${STATIC_PODS}; do
    found=; for pid in $pids; do read -r name < "/proc/$pid/comm" && case $pod in "$name"*) found=$pid ;; esac; done
    [ -n "$found" ] || [ -f ${MANIFESTS}/"$pod.yaml" ] || continue
    printf 'pod %s\0' "$pod"
    if [ -n "$found" ]; then "\${mask-cat}" < "/proc/$found/cmdline" | base64 -w 0
    else echo; tail -qn 4 "$(ls -t /var/log/pods/kube-system_"$pod"-*/*/*.log | head -n 1)" | tr -d '\0'; fi
    printf '\0'
  done
fi 2>/dev/null`;

export function parseStaticPod(section: string): StaticPod {
  const [encoded = "", ...log] = section.split("\n");
  const command = Buffer.from(encoded, "base64").toString().split("\0").slice(0, -1);
  return { ...(command.length > 0 && { command }), lastLines: log.join("\n") };
}

export function flagsIn(command: string[]): Map<string, string> {
  const pairs = command.flatMap((word) => [...word.matchAll(/^--([^=]+)=?(.*)$/gs)]);
  return new Map(pairs.map(([, name = "", value = ""]) => [name, value]));
}

export function flagsOfContainer({ command = [], args = [] }: Partial<Container> = {}): Map<string, string> {
  return flagsIn([...command, ...args]);
}
