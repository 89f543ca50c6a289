import { KUBELET } from "../render/runtime";
import { sh } from "../render/shell";
import { Failure, lastLines } from "../spec/failure";
import { STATIC_PODS } from "../spec/names";
import type { Connection } from "../ssh/connection";
import { FIND_ENDED_RUN } from "./pod-logs";

const LOOK_MS = 3000;
/** A program that exits this often in a row will not come up by waiting. */
const CRASHES = 2;
/** Exits that only follow from another program being away for a while. */
const SECOND_HAND =
  /leaderelection|leader election|lost lease|creating leases|127\.0\.0\.1:2379|context deadline|:6443.*refused/i;

/** What a line of a log means, and its remedy. */
const CAUSES: [RegExp, what: string, fix: string][] = [
  [/address already in use/, "a port is in use", "find the program with `ss -ltnp`, and stop it"],
  [
    /cgroup driver.* is different|cgroupsPath to be of format|invalid slice name/i,
    "the cgroup drivers differ",
    "set the runtime's and the kubelet's to systemd",
  ],
  [
    /expired or is not yet valid/,
    "a certificate is not valid at this time",
    "set the node's clock, or renew the certificate",
  ],
  [
    /certificate is valid for|cannot validate certificate for/,
    "a certificate lacks the name that was dialled",
    "add that name to apiServer.certSANs",
  ],
  [
    /certificate signed by unknown/,
    "a certificate comes from another CA",
    "check that the endpoint leads to this cluster, and that no load balancer ends TLS",
  ],
  [
    /ErrImageNeverPull|ImagePullBackOff|failed to get sandbox image/,
    "an image cannot be pulled",
    "check that the mirror is on and holds it, and that the node can reach it",
  ],
  [
    /unknown flag|flag provided but not defined|invalid (argument|value) \S+ for (flag |\\?")-/,
    "a flag is wrong",
    "correct extraArgs or kubeletArgs",
  ],
];

export function explain(line: string): { what: string; fix: string } | undefined {
  const [, what, fix] = CAUSES.find(([pattern]) => pattern.test(line)) ?? [];
  return what && fix ? { what, fix } : undefined;
}

/** Looks, beside a wait, for a cause that waiting will not mend. It counts only what happens after its first look. */
export class Watch {
  private lookedAt = 0;
  private since?: string;
  private readonly firstCounts = new Map<string, number>();

  constructor(private readonly connection: Connection) {}

  async check(): Promise<void> {
    if (Date.now() - this.lookedAt < LOOK_MS) return;
    this.lookedAt = Date.now();
    const { stdout } = await this.connection.attempt(sh`set +e; date +%s; printf '\0'
journalctl --no-pager -q -o cat -n 300 --since ${this.since ?? "now"} -u ${KUBELET}; printf '\0'
for name in ${STATIC_PODS}; do for folder in /var/log/pods/kube-system_"$name"-*/*/; do
  ${FIND_ENDED_RUN}
  [ -f "$ended" ] || continue
  printf '%s %s %s\n' "$name" "$folder" "$restarts"
  tail -n 4 "$ended" 2>/dev/null | cut -d ' ' -f 4-; printf '\0'
done; done`);
    const [now = "", journal = "", ...pods] = stdout.split("\0");
    const isFirst = this.since === undefined;
    this.since ??= `@${now.trim()}`;
    const failure =
      pods.map((pod) => this.crashOf(pod, isFirst)).find(Boolean) ?? this.kubeletFault(journal.split("\n"));
    if (failure) throw failure;
  }

  private crashOf(pod: string, isFirst: boolean): Failure | undefined {
    const [, name, folder = "", count, log = ""] = /^(\S+) (\S+) (\d+)\n(.*)$/s.exec(pod) ?? [];
    if (!this.firstCounts.has(folder)) this.firstCounts.set(folder, isFirst ? Number(count) : 0);
    const crashes = Number(count) - (this.firstCounts.get(folder) ?? 0);
    if (!(crashes >= CRASHES) || log.trim() === "" || (SECOND_HAND.test(log) && !explain(log))) return undefined;
    return this.failure(`${name} keeps exiting`, lastLines(log, 4), `see ${folder} there`);
  }

  private kubeletFault(lines: string[]): Failure | undefined {
    const exits = lines.filter((line) =>
      /"command failed"|"Failed to listen and serve"|"Failed to start ContainerManager"|^(Error|panic):/.test(line),
    );
    if (exits.length >= CRASHES)
      return this.failure("the kubelet keeps exiting", exits.at(-1) ?? "", `see \`journalctl -u kubelet\` there`);
    // A workload's trouble is no reason to fail a run.
    const isOurs = /^[EF]\d{4} .*(pod="kube-system\/(etcd|kube-(api|contr|sched))|Unable to register node)/;
    const faults = lines.filter((line) => isOurs.test(line) && explain(line));
    return faults.length >= CRASHES ? this.failure("the node cannot come up", faults.at(-1) ?? "", "") : undefined;
  }

  private failure(what: string, cause: string, where: string): Failure {
    const known = explain(cause);
    const fix = [known?.fix ?? "correct that", "then run pulumi up again", where].filter(Boolean).join("; ");
    return new Failure(
      `${this.connection.name}: ${what}${known ? `, as ${known.what}` : ""}`,
      cause.slice(0, 1500),
      fix,
    );
  }
}
