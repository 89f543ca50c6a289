import { Failure, lastLines, memo, restAfter, sh } from "../../base";
import { KUBELET } from "../../files/places";
import { pidsOf } from "../../host/processes";
import { STATIC_PODS } from "../../spec/names";
import type { Shell } from "../../ssh/shell";
import { askEtcd } from "../etcd/etcdctl";
import { FIND_ENDED_RUN } from "./pod-logs";

const CHECK_MS = 3000;
/** With two seconds for an etcd that does not answer. */
const USUAL_CHECK_MS = 5000;
/** A program that exits this often in a row will not come up by waiting. */
const CRASHES = 2;
/** How long the kubelet may go on saying why a static pod does not start. */
const STUCK_MS = 12_000;
/** An API server gives up on its etcd after 20 s. If etcd was healthy all that time, the fault is its own. */
const ETCD_PATIENCE_MS = 21_000;
/** What the kubelet says of a static pod whenever the API is away, or a slow runtime catches up. */
const TRANSIENT =
  /dial tcp|connection re(fused|set)|mirror pod|CrashLoopBackOff|\bevent\b|status for pod|forbidden|Unauthorized|timeout|context (deadline|canceled)|failed to reserve|not found|NotFound|(unexpected|from server:) EOF/i;
/** Exits that only follow from another program being away for a while. */
const KNOCK_ON =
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
    "a certificate lacks the name that the client connected to",
    "add that name to apiServer.certSANs",
  ],
  [
    /certificate signed by unknown/,
    "a certificate comes from another CA",
    "check that the endpoint leads to this cluster, and that no load balancer terminates TLS",
  ],
  [
    /ErrImageNeverPull|ImagePullBackOff|failed to get sandbox image/,
    "an image cannot be pulled",
    "check that the mirror is on and holds it, and that the node can reach it",
  ],
  [
    // The API server cannot even finish a TLS handshake with itself in 10 s, and exits at time-outs that no flag sets.
    /\[::1\]:6443.*TLS handshake timeout|klog: Flush took longer/,
    "the machine is overloaded",
    "give it more or faster processors, or take other load off it",
  ],
  [/hostPath type check failed/, "a volume is not on the host", "put it there, or correct extraVolumes"],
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

/** Whether a program's last lines only tell of another program being away. */
export const isKnockOn = (log: string): boolean => KNOCK_ON.test(log) && !explain(log);

/** The kernel cuts the names of programs short. */
const isAmong = (running: string[], pod: string): boolean =>
  running.some((program) => program !== "" && pod.startsWith(program));

const linesAbout = (pod: string, journal: string[]): string[] =>
  journal.filter((line) => /^[EF]\d{4} /.test(line) && new RegExp(`(kube-system/|pod \\\\*")${pod}-`).test(line));

/** Checks, during a wait, for a fault that waiting will not fix. It counts only what happens after its first check. */
export class FaultWatch {
  private checkedAt = 0;
  private since?: string;
  private firstRestarts?: number;
  private etcdHealthyAt?: number;
  private readonly firstCounts = new Map<string, number>();
  private readonly lastCounts = new Map<string, number>();
  private readonly stuckAt = new Map<string, number>();

  constructor(private readonly connection: Shell) {}

  async check(): Promise<void> {
    if (Date.now() - this.checkedAt < CHECK_MS) return;
    const start = Date.now();
    this.checkedAt = start;
    const { stdout } = await this.connection.attempt(sh`set +e; date +%s; printf '\0'
journalctl --no-pager -q -o cat -n 600 --since ${this.since ?? "now"} -u ${KUBELET}; printf '\0'
systemctl show --value -p NRestarts ${KUBELET}; printf '\0'
for pid in $(${pidsOf(STATIC_PODS)}); do cat "/proc/$pid/comm"; done; printf '\0'
(${askEtcd(this.connection, "--command-timeout", "1s", "--dial-timeout", "1s", "get", "health")}) > /dev/null 2>&1 && echo healthy; printf '\0'
for name in ${STATIC_PODS}; do for folder in /var/log/pods/kube-system_"$name"-*/*/; do
  ${FIND_ENDED_RUN}
  [ -f "$ended" ] || continue
  printf '%s %s %s\n' "$name" "$folder" "$restarts"
  tail -n 4 "$ended" 2>/dev/null | cut -d ' ' -f 4-; printf '\0'
done; done`);
    this.checkedAt += restAfter(start, USUAL_CHECK_MS);
    const [now = "", journal = "", restarts = "", running = "", etcd = "", ...pods] = stdout.split("\0");
    const isFirst = this.since === undefined;
    this.since ??= `@${now.trim()}`;
    this.etcdHealthyAt = etcd === "" ? undefined : (this.etcdHealthyAt ?? Date.now());
    const failure =
      pods.map((pod) => this.crashOf(pod, isFirst, running.split("\n"))).find(Boolean) ??
      this.kubeletFault(journal.split("\n"), Number(restarts)) ??
      STATIC_PODS.map((name) => this.stuck(name, running.split("\n"), journal.split("\n"))).find(Boolean);
    if (failure) throw failure;
  }

  private crashOf(pod: string, isFirst: boolean, running: string[]): Failure | undefined {
    const [, name, folder = "", count, log = ""] = /^(\S+) (\S+) (\d+)\n(.*)$/s.exec(pod) ?? [];
    if (!this.firstCounts.has(folder)) this.firstCounts.set(folder, isFirst ? Number(count) : 0);
    // A kubelet that has just been restarted may start a pod while the one before it is still stopping.
    if (/address already in use/.test(log) && isAmong(running, name ?? "")) this.firstCounts.set(folder, Number(count));
    const crashes = Number(count) - (this.firstCounts.get(folder) ?? 0);
    const hasJustExited = Number(count) > (this.lastCounts.get(folder) ?? Number(count));
    this.lastCounts.set(folder, Number(count));
    const hadEtcd = Date.now() - (this.etcdHealthyAt ?? Date.now()) >= ETCD_PATIENCE_MS;
    const isOwnFault = isKnockOn(log) ? name === "kube-apiserver" && hasJustExited && hadEtcd : crashes >= CRASHES;
    if (!isOwnFault || log.trim() === "") return undefined;
    return this.failure(`${name} keeps exiting`, lastLines(log, 4), `see ${folder} there`);
  }

  private kubeletFault(lines: string[], restarts: number): Failure | undefined {
    const exits = lines.filter((line) =>
      /"command failed"|"Failed to listen and serve"|"Failed to start ContainerManager"|^(Error|panic):/.test(line),
    );
    // systemd counts from zero again after each start by hand.
    this.firstRestarts = Math.min(this.firstRestarts ?? restarts, restarts);
    if (exits.length >= CRASHES || restarts - this.firstRestarts >= CRASHES) {
      const last = lines.filter((line) => !/^I\d{4} |^Flag |kubelet\.service|^$/.test(line)).slice(-3);
      const cause = exits.at(-1) ?? last.join("\n");
      return this.failure("the kubelet keeps exiting", cause, "see `journalctl -u kubelet` there");
    }
    // A workload's trouble is no reason to fail a run.
    const isOurs = /^[EF]\d{4} .*(pod="kube-system\/(etcd|kube-(api|contr|sched))|Unable to register node)/;
    const faults = lines.filter((line) => isOurs.test(line) && explain(line));
    return faults.length >= CRASHES ? this.failure("the node cannot come up", faults.at(-1) ?? "", "") : undefined;
  }

  /** The general case: a pod has no process, and the kubelet keeps saying why, whatever it says. */
  private stuck(name: string, running: string[], journal: string[]): Failure | undefined {
    const said = linesAbout(name, journal).filter((line) => !TRANSIENT.test(line) || /not found in \$PATH/.test(line));
    if (said.length === 0 || isAmong(running, name)) {
      this.stuckAt.delete(name);
      return undefined;
    }
    const since = memo(this.stuckAt, name, Date.now);
    if (said.length < CRASHES || Date.now() - since < STUCK_MS) return undefined;
    return this.failure(`${name} does not start`, said.at(-1) ?? "", "see `journalctl -u kubelet` there");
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
