import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { DISCOVERY_FILE } from "../render/kubeadm";
import { type Script, sh } from "../render/shell";
import { Failure } from "../spec/failure";
import { type Connection, PRELUDE } from "../ssh/connection";
import { Unreachable } from "../ssh/host";
import { RUN } from "./places";
import { type Progress, waitUntilClear } from "./progress";

/** systemd runs one unit of a name at a time, which makes the name the host's lock. */
const UNIT = "airlock-step.service";
const LONGEST_STEP_SECONDS = 1800;
const RECONNECT_SECONDS = 120;

export interface StepResult {
  code: number;
  /** May hold secrets. Show only what `diagnose` picks from it. */
  log: string;
}

/** Waits for a step that an earlier or a parallel run started. Look at the host again afterwards. */
export async function awaitIdle(connection: Connection, progress: Progress): Promise<void> {
  const busy = await waitUntilClear(progress, LONGEST_STEP_SECONDS, async () => {
    const { code } = await connection.attempt(sh`systemctl is-active --quiet ${UNIT}`);
    return code === 0 ? `a step from another run is still going on ${connection.name}` : undefined;
  });
  if (busy)
    throw new Failure(`${connection.name}: the host is busy`, busy, `look at \`systemctl status ${UNIT}\` there`);
}

/** Runs a script detached under the host's lock, so that a lost connection neither kills nor repeats it. */
export async function runStep(
  connection: Connection,
  title: string,
  script: Script,
  progress: Progress,
  /** Throws when the step cannot succeed, which then is stopped. */
  watch?: () => Promise<void>,
): Promise<StepResult> {
  progress.signal.throwIfAborted();
  progress.status(title);
  const folder = `${RUN}/steps/${randomUUID()}`;
  const detached = sh`exec > ${folder}/log 2>&1
trap 'echo $? > ${folder}/exit; rm -f ${folder}/script' EXIT
${PRELUDE}
umask 022
${script}`;
  await connection.run(
    `start ${title}`,
    sh`mkdir -p ${folder}
printf %s ${detached.text} > ${folder}/script
systemd-run --quiet --collect --unit ${UNIT} /bin/sh ${folder}/script || { rm -rf ${folder}; exit 1; }`,
  );

  const poll = sh`for _ in 1 2 3 4 5 6 7 8 9 10; do [ -s ${folder}/exit ] && break; sleep 0.1; done
if systemctl is-active --quiet ${UNIT}; then echo running; tail -n 1 ${folder}/log 2>/dev/null || true
elif [ -s ${folder}/exit ]; then cat ${folder}/exit; tail -c 65536 ${folder}/log
else echo ended; fi`;
  let answered = Date.now();
  for (;;) {
    progress.signal.throwIfAborted();
    let output: string;
    try {
      output = await connection.run(`follow ${title}`, poll, { seconds: 30 });
      answered = Date.now();
    } catch (error) {
      if (!(error instanceof Unreachable && error.passing) || Date.now() - answered > RECONNECT_SECONDS * 1000)
        throw error;
      progress.status(`${title}: reconnecting`);
      await sleep(1000, undefined, { signal: progress.signal });
      continue;
    }
    const [state = "", ...log] = output.split("\n");
    if (state === "ended") {
      throw new Failure(
        `${connection.name}: ${title} was cut short`,
        "the host restarted, or the step was killed",
        "run pulumi up again",
      );
    }
    if (state !== "running") {
      await connection.attempt(sh`rm -rf ${folder}`);
      return { code: Number(state), log: log.join("\n") };
    }
    await watch?.().catch(async (error: unknown) => {
      if (error instanceof Unreachable) return;
      await connection.attempt(sh`systemctl stop ${UNIT}; rm -rf ${folder} ${DISCOVERY_FILE}`);
      throw error;
    });
    // Only the name of the phase: kubeadm's own lines can hold tokens.
    const phase = /^\[([a-z/-]+)\]/.exec(log[0] ?? "")?.[1];
    progress.status(`${title}${phase ? `: ${phase}` : ""}`);
  }
}
