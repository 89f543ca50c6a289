import { Failure, lastLines, sh, sortedBy } from "../../base";
import { KUBELET } from "../../files/places";
import { pidsOf } from "../../host/processes";
import type { KubeClient } from "../../kube/client";
import { type KubeObject, kubectl } from "../../kube/objects";
import type { Shell } from "../../ssh/shell";
import { FIND_ENDED_RUN } from "./pod-logs";

/** What the failing system pods last said, and the kubelet's errors about them, or else its latest. */
export async function recentErrorsOn(connection: Shell): Promise<string> {
  const ready = sh`${kubectl(connection.host.address, 3)} get --raw /readyz`;
  const { stdout, stderr } = await connection.attempt(sh`set +e
for folder in /var/log/pods/kube-system_*/*/; do
  ${FIND_ENDED_RUN}
  [ "$restarts" -gt 0 ] && [ -n "$(find "$ended" -mmin -6 2>/dev/null)" ] || continue
  echo "$(basename "$folder") was restarted, and last said:"; tail -n 3 "$ended" | cut -d ' ' -f 4-
done
if [ -n "$(${pidsOf(["kube-apiserver"])})" ] && ! said=$(${ready} 2>&1); then
  echo "kube-apiserver runs and is not ready: $({ printf %s "$said" | grep -o '\[-\][^\\]*' || printf %s "$said"; } | tr '\n' ' ')"
  grep -hE ' [EWF][0-9]{4} ' "$(ls -t /var/log/pods/kube-system_kube-apiserver-*/*/*.log | head -n 1)" | tail -n 3 | cut -d ' ' -f 4-
fi 2>/dev/null
errors=$(journalctl --no-pager -q -o cat --since -4min -u ${KUBELET} | grep -E '^[EF][0-9]{4} ')
{ printf '%s\n' "$errors" | grep -E 'kube-system/|pod \\*"(etcd|kube)-' | grep -Ev 'dial tcp|mirror pod' || printf %s "$errors"; } | tail -n 3 >&2`);
  const kubelet = stderr.trim() && `the kubelet's last errors:\n${lastLines(stderr, 3)}`;
  return [lastLines(stdout, 16), kubelet].filter(Boolean).join("\n");
}

/** The latest warnings among a pod's events, or nothing if they cannot be read. */
export async function eventsOf(api: KubeClient, pod: string): Promise<string> {
  type Event = KubeObject & { reason?: string; message?: string; lastTimestamp?: string };
  const path = `/api/v1/namespaces/kube-system/events?fieldSelector=type=Warning,involvedObject.name=${pod}`;
  const events = await api.list<Event>(path).catch((): Event[] => []);
  const latest = sortedBy(events, ({ lastTimestamp }) => lastTimestamp ?? "").slice(-3);
  return latest.map(({ reason, message }) => lastLines(`event of ${pod}: ${reason}: ${message}`, 2)).join("\n");
}

/** Turns the log of a failed kubeadm run into its cause. */
export async function kubeadmFailure(connection: Shell, title: string, log: string): Promise<Failure> {
  const what = `${connection.name}: ${title} failed`;
  const checks = [...log.matchAll(/\[ERROR ([^\]]+)\]: *(.*)/g)];
  if (checks.length > 0) {
    const causes = checks.map(([, name, message]) => `preflight check ${name}: ${message}`).join("\n");
    return new Failure(
      what,
      lastLines(causes, 20),
      "correct that and run pulumi up again, or waive a check by name in ignorePreflightErrors",
    );
  }
  const told = log.split("\n").filter((line) => !/^To see the stack trace|^\s*$/.test(line));
  const from = told.findIndex((line) => /^error\b/i.test(line));
  const error = lastLines((from < 0 ? told : told.slice(from, from + 6)).join("\n"), 6);
  const fix = `correct that and run pulumi up again; \`journalctl -u kubelet\` and /var/log/pods on ${connection.name} say more`;
  return new Failure(what, [error, await recentErrorsOn(connection)].filter(Boolean).join("\n"), fix);
}
