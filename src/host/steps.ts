import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Failure, type Progress, restAfter, type Script, sh, waitUntilClear } from "../base";
import { RUN } from "../files/places";
import { DISCOVERY_FILE } from "../render/kubeadm";
import { PRELUDE } from "../ssh/connection";
import { fullDisk } from "../ssh/full-disk";
import { Unreachable } from "../ssh/host";
import type { Shell } from "../ssh/shell";

/** systemd runs one unit of a name at a time, so steps never overlap. */
const UNIT = "airlock-step.service";
const LONGEST_STEP_SECONDS = 1800;
const START_TRIES = 5;
const RECONNECT_SECONDS = 120;
/** A poll waits a second for the step to end, and the link may be slow. */
const USUAL_POLL_MS = 3000;
/** The exit code of a step that systemd has stopped. */
const STOPPED = 143;

interface StepResult {
  code: number;
  /** May hold secrets. Show only what `kubeadmFailure` picks from it. */
  log: string;
}

/** Waits for a step that an earlier or a parallel run started. Look at the host again afterwards. */
export async function awaitIdle(connection: Shell, progress: Progress): Promise<void> {
  const busy = await waitUntilClear(progress, LONGEST_STEP_SECONDS, async () => {
    const { code } = await connection.attempt(sh`systemctl is-active --quiet ${UNIT}`);
    return code === 0 ? `a step from another run is still going on ${connection.name}` : undefined;
  });
  if (busy)
    throw new Failure(`${connection.name}: the host is busy`, busy, `look at \`systemctl status ${UNIT}\` there`);
}

/** Only the name of the phase: kubeadm's own lines can hold tokens. */
const phaseIn = (line: string = ""): string | undefined => /^\[([a-z/-]+)\]/.exec(line)?.[1];

/** Retries, because a backup takes no lock and may start its own step just after `awaitIdle`. */
async function startStep(
  connection: Shell,
  title: string,
  folder: string,
  { text }: Script,
  progress: Progress,
): Promise<void> {
  for (let tries = START_TRIES; tries > 0; tries--) {
    await awaitIdle(connection, progress);
    progress.status(title);
    const mayRetry = tries > 1 ? sh`systemctl is-active --quiet ${UNIT}` : sh`false`;
    const output = await connection.run(
      `start ${title}`,
      sh`mkdir -p ${folder}
printf %s ${text} > ${folder}/script
systemd-run --quiet --collect --unit ${UNIT} -p ${`RuntimeMaxSec=${LONGEST_STEP_SECONDS}`} /bin/sh ${folder}/script || { rm -rf ${folder}; ${mayRetry} || exit 1; echo busy; }`,
    );
    if (output.trim() !== "busy") return;
  }
}

/**
 * Runs a script detached, one at a time on a host, so that a lost connection neither kills nor repeats it.
 * systemd ends it at its deadline, even if this run has gone by then.
 */
export async function runStep(
  connection: Shell,
  title: string,
  script: Script,
  progress: Progress,
  /** Throw from this to stop a step that cannot succeed. */
  watch?: (lastLine: string) => Promise<void>,
): Promise<StepResult> {
  const folder = `${RUN}/steps/${randomUUID()}`;
  const detached = sh`exec > ${folder}/log 2>&1
trap 'echo $? > ${folder}/exit; rm -f ${folder}/script' EXIT
trap 'exit ${STOPPED}' TERM
${PRELUDE}
umask 022
${script}`;
  await startStep(connection, title, folder, detached, progress);

  // The unit's name passes to the next step, so the exit code is asked for first.
  const poll = sh`for _ in 1 2 3 4 5 6 7 8 9 10; do [ -s ${folder}/exit ] && break; sleep 0.1; done
state=$(systemctl is-active ${UNIT}) || true
if [ -s ${folder}/exit ]; then cat ${folder}/exit; tail -c 65536 ${folder}/log
elif [ -d ${folder} ] && { [ "$state" = active ] || [ "$state" = deactivating ]; }; then echo running; tail -n 1 ${folder}/log 2>/dev/null || true
else echo ended; fi`;
  const started = Date.now();
  let phase: string | undefined;
  const late = (): Failure =>
    new Failure(
      `${connection.name}: ${title} did not end within ${LONGEST_STEP_SECONDS / 60} minutes`,
      `it hung${phase ? ` in the phase ${phase}` : ""}, and was stopped`,
      `look for a hung disk or process in \`journalctl -e\` on ${connection.name}, then try again`,
    );
  let answered = Date.now();
  for (;;) {
    progress.signal.throwIfAborted();
    const asked = Date.now();
    let output: string;
    try {
      output = await connection.run(`follow ${title}`, poll, { seconds: 30 });
    } catch (error) {
      if (!(error instanceof Unreachable && error.retryable) || Date.now() - answered > RECONNECT_SECONDS * 1000)
        throw error;
      progress.status(`${title}: reconnecting`);
      await sleep(1000, undefined, { signal: progress.signal });
      continue;
    }
    const [state = "", ...log] = output.split("\n");
    const isLate = Date.now() - started >= (LONGEST_STEP_SECONDS - 1) * 1000;
    if (state === "ended" || state === String(STOPPED)) {
      if (isLate) throw late();
      throw new Failure(
        `${connection.name}: ${title} was cut short`,
        "the host restarted, or the step was killed",
        "run pulumi up again",
      );
    }
    if (state !== "running") {
      await connection.attempt(sh`rm -rf ${folder}`);
      const result = { code: Number(state), log: log.join("\n") };
      const disk = result.code === 0 ? undefined : await fullDisk(connection, result.log);
      if (disk) throw new Failure(`${connection.name}: ${title} failed`, disk.reason, `${disk.fix}, then try again`);
      return result;
    }
    const rest = restAfter(asked, USUAL_POLL_MS);
    // Not even systemd can end a process that waits for a dead disk.
    if (Date.now() - started > (LONGEST_STEP_SECONDS + RECONNECT_SECONDS) * 1000) throw late();
    await watch?.(log[0] ?? "").catch(async (error: unknown) => {
      if (error instanceof Unreachable) return;
      await connection.attempt(sh`systemctl stop ${UNIT}; rm -rf ${folder} ${DISCOVERY_FILE}`);
      throw error;
    });
    phase = phaseIn(log[0]) ?? phase;
    progress.status(`${title}${phase ? `: ${phase}` : ""}`);
    if (rest > 0) await sleep(rest, undefined, { signal: progress.signal });
    answered = Date.now();
  }
}
