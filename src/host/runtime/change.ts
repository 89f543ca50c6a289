import { posix } from "node:path";
import { Failure, lastLines, type Progress, sh, waitUntilClear } from "../../base";
import { type Finding, finding, unheld } from "../../drift";
import { bytewise } from "../../files/found";
import { isText, type ManagedFile, textFile } from "../../files/managed";
import { BIN, KUBELET, RUN } from "../../files/places";
import { mainUnitOf, RUNTIMES, type RuntimeKind, unitsOf } from "../../runtime/drivers";
import type { Connection } from "../../ssh/connection";
import { fullDisk } from "../../ssh/full-disk";
import { Unreachable } from "../../ssh/host";
import { storedPath } from "../binaries/store";
import { isJoined } from "../membership";
import { filesToWrite, repairHost, unitFailure } from "../repair";
import type { Survey } from "../survey/survey";
import { movesStorage, removePods } from "./storage";

/** Waits until the runtime answers. An active unit is not enough. */
export async function awaitRuntime(connection: Connection, kind: RuntimeKind, progress: Progress): Promise<void> {
  const { name, socket, ping, readiness } = RUNTIMES[kind];
  const obstacle = await waitUntilClear(progress, 30, async () => {
    const { code, stdout } = await connection.attempt(readiness?.script ?? sh`[ -S ${socket} ] && ${ping}`);
    if (code !== 0) return `${name} is starting`;
    const fault = readiness?.fault(stdout);
    if (fault) throw await unitFailure(connection, mainUnitOf(kind), fault);
    return undefined;
  });
  if (obstacle) throw await unitFailure(connection, unitsOf(kind).at(-1) ?? "", "does not answer");
}

/** Validates the new config with the binary that will run it. */
async function checkConfig(connection: Connection, kind: RuntimeKind, files: ManagedFile[]): Promise<void> {
  const { name, config: path, daemons, validation } = RUNTIMES[kind];
  const { candidate, command, dropIns } = validation;
  const program = posix.basename(daemons[0].path);
  const config = files.filter(isText).find((file) => file.path === path);
  const next = files.find((file) => file.path === `${BIN}/${program}`);
  // The validation would read a drop-in as it is now, before its repair.
  if (!config || files.some((file) => file !== config && dropIns?.test(file.path))) return;
  const { code, stderr } = await connection.attempt(
    sh`mkdir -p ${RUN}/candidate; trap 'rm -rf ${candidate} ${RUN}/candidate' EXIT; cat > ${candidate}
{ ${command(next && !isText(next) ? storedPath("runtime", next.digest) : program, candidate)}; } >/dev/null`,
    { input: config.text },
  );
  if (code === 0) return;
  const full = await fullDisk(connection, stderr);
  if (full)
    throw new Failure(
      `${connection.name}: cannot try the new config of ${name}, so nothing was changed`,
      full.reason,
      `${full.fix}, then run pulumi up again`,
    );
  throw new Failure(
    `${connection.name}: ${name} refuses its new config, so nothing was changed`,
    lastLines(stderr, 3).replaceAll(candidate, path),
    "correct runtime.settings, or that file",
  );
}

/** Puts back what the runtime was running with. */
function rollbackFindings(node: string, running: string[], files: ManagedFile[], survey: Survey): Finding[] {
  const before = new Map([...survey.files, ...running.flatMap((unit) => [...(survey.started.get(unit) ?? [])])]);

  const repairs = files.map(({ path, mode: usual }): Finding["repair"] => {
    const found = before.get(path);
    const { text, digest } = found ?? {};
    const mode = survey.files.get(path)?.mode ?? usual;
    if (found && text !== undefined) return { write: textFile(path, bytewise(found), { mode, encoding: "latin1" }) };
    if (digest) return survey.files.has(storedPath("runtime", digest)) ? { write: { path, digest, mode } } : undefined;
    return before.has(path) ? undefined : { run: sh`rm -f ${path}` };
  });
  return [...repairs, ...running.map((unit) => ({ start: unit, restart: [unit] }))].map((repair) =>
    finding({ node, target: { kind: "runtimeGeneration" }, wanted: "as before", disturbs: "runtime restart", repair }),
  );
}

/**
 * Repairs a node's runtime. A working one is not restarted on a config that it refuses, and is put back if it fails.
 * `prove` runs after a restart with a new config, and is told whether the runtime's storage has moved.
 */
export async function changeRuntime(
  connection: Connection,
  kind: RuntimeKind,
  findings: Finding[],
  survey: Survey,
  progress: Progress,
  prove?: (hasMoved: boolean) => Promise<void>,
): Promise<void> {
  const [units, { config, validation }] = [unitsOf(kind), RUNTIMES[kind]];
  const files = filesToWrite(findings);
  const running = units.filter((unit) => survey.units.get(unit)?.state === "active");
  const atRisk = unheld(findings).some(({ repair }) => repair?.restart?.some((unit) => running.includes(unit)));

  if (atRisk || (validation.evenIfStopped && survey.files.has(config))) await checkConfig(connection, kind, files);
  const isMoving = atRisk && movesStorage(kind, files, survey);
  const hasPods = isMoving && isJoined(survey) && survey.runtimeAnswers;
  let hasRestarted = false;
  try {
    if (hasPods) await removePods(connection, kind, progress);
    await repairHost(connection, findings, "runtime");
    await awaitRuntime(connection, kind, progress);
    hasRestarted = true;
    if (atRisk && files.some(({ path }) => path === config)) await prove?.(isMoving);
  } catch (error) {
    const isOwnFault = error instanceof Failure && (hasRestarted || units.some((unit) => error.what.includes(unit)));
    if (!atRisk || !isOwnFault || error instanceof Unreachable) throw error;
    // Where the earlier config fails too, the first failure says more.
    await repairHost(connection, rollbackFindings(connection.name, running, files, survey), "runtime")
      .then(() => awaitRuntime(connection, kind, progress))
      .catch(() => Promise.reject(error));
    throw new Failure(
      `${error.what}, so its earlier config was put back`,
      error.reason,
      `correct runtime.settings; ${error.fix}`,
    );
  } finally {
    if (hasPods) await connection.attempt(sh`systemctl start ${KUBELET}`).catch(() => {});
  }
}
