import { sh } from "../render/shell";
import { Failure } from "../spec/failure";
import { STATIC_PODS } from "../spec/names";
import type { Shell } from "../ssh/shell";
import { troubleOn } from "./diagnosis";
import { pidsOf } from "./processes";

const WAITING = /^\[(api-check|control-plane-check|wait-control-plane)\]/;
const SAMPLE_MS = 10_000;
/** Of one processor. A control plane that has nothing to do takes less. */
const BUSY_SHARE = 0.25;
const TICK_MS = 10;

export const SLOW_FIX = "if the machine is only slow, raise startTimeout";

/**
 * Ends kubeadm's wait for a control plane after `seconds` without progress. There is progress while kubeadm has news, or
 * the static pods keep a processor busy. What this gives is to be called with each last line of kubeadm's log.
 */
export function whileStarting(connection: Shell, seconds: number): (line: string) => Promise<void> {
  let [said, progressAt, sampledAt, ticks] = ["", Date.now(), Date.now(), 0];
  return async (line) => {
    if (line !== said || !WAITING.test(line)) [said, progressAt] = [line, Date.now()];
    if (Date.now() - sampledAt < SAMPLE_MS) return;
    const { stdout } = await connection.attempt(
      sh`for pid in $(${pidsOf(STATIC_PODS)}); do cut -d ' ' -f 14,15 "/proc/$pid/stat"; done`,
    );
    const now = stdout.split(/\s+/).reduce((sum, each) => sum + Number(each), 0);
    if ((now - ticks) * TICK_MS >= BUSY_SHARE * (Date.now() - sampledAt)) progressAt = Date.now();
    [ticks, sampledAt] = [now, Date.now()];
    if (Date.now() - progressAt < seconds * 1000) return;
    throw new Failure(
      `${connection.name}: its control plane is not healthy, and has made no progress for ${seconds} s`,
      [line, await troubleOn(connection)].filter(Boolean).join("\n"),
      `correct that and run pulumi up again; \`journalctl -u kubelet\` and /var/log/pods there say more; ${SLOW_FIX}`,
    );
  };
}
