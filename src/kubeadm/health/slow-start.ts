import { Failure, sh } from "../../base";
import { pidsOf } from "../../host/processes";
import { START_SECONDS, STATIC_PODS } from "../../spec/names";
import type { Shell } from "../../ssh/shell";
import { recentErrorsOn } from "./diagnosis";

const WAITING = /^\[(api-check|control-plane-check|wait-control-plane)\]/;
/** In an init: the line before the API's first call, and the phases that call it afterwards. */
const STARTING = /^\[kubelet-start\] Starting/;
const CALLING = /^\[(upload-config|upload-certs|mark-control-plane|bootstrap-token)\]/;
/** kubeadm's own limit for a call. */
const CALL_SECONDS = 60;
const SAMPLE_MS = 10_000;
/** Of one processor. A control plane that has nothing to do takes less. */
const BUSY_SHARE = 0.25;
const TICK_MS = 10;

export const SLOW_FIX = "if the machine is only slow, raise startTimeout";

/**
 * Ends kubeadm's wait for a control plane after `startTimeout` without progress. There is progress while kubeadm logs new lines, or
 * the static pods keep a processor busy. Call the returned function with each last line of kubeadm's log.
 * `endpoint` is given for an init, whose calls of the API have no other limit.
 */
export function whileStarting(
  connection: Shell,
  startTimeout: number | undefined,
  endpoint?: string,
): (line: string) => Promise<void> {
  let [said, progressAt, sampledAt, ticks] = ["", Date.now(), Date.now(), 0];
  return async (line) => {
    const isCalling = endpoint !== undefined && CALLING.test(line);
    const isWaiting = WAITING.test(line) || (endpoint !== undefined && STARTING.test(line));
    const seconds = startTimeout ?? (isCalling ? CALL_SECONDS : START_SECONDS);
    if (line !== said || !(isWaiting || isCalling)) [said, progressAt] = [line, Date.now()];
    if (Date.now() - sampledAt < SAMPLE_MS) return;
    const { stdout } = await connection.attempt(
      sh`for pid in $(${pidsOf(STATIC_PODS)}); do cut -d ' ' -f 14,15 "/proc/$pid/stat"; done`,
    );
    const now = stdout.split(/\s+/).reduce((sum, each) => sum + Number(each), 0);
    if ((now - ticks) * TICK_MS >= BUSY_SHARE * (Date.now() - sampledAt)) progressAt = Date.now();
    [ticks, sampledAt] = [now, Date.now()];
    if (Date.now() - progressAt < seconds * 1000) return;
    const [what, fix] = isCalling
      ? [
          `kubeadm init has had no answer from the API`,
          `check that the endpoint ${endpoint} leads to this machine, then`,
        ]
      : ["its control plane is not healthy, and has made no progress", "correct that and"];
    throw new Failure(
      `${connection.name}: ${what} for ${seconds} s`,
      [line, await recentErrorsOn(connection)].filter(Boolean).join("\n"),
      `${fix} run pulumi up again; \`journalctl -u kubelet\` and /var/log/pods there say more; ${SLOW_FIX}`,
    );
  };
}
