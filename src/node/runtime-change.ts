import { BIN } from "../images/packages";
import { CONTAINERD, CONTAINERD_CONFIG } from "../render/containerd";
import { isText, type ManagedFile, textFile } from "../render/files";
import { lines, sh } from "../render/shell";
import { Failure } from "../spec/failure";
import { type Connection, lastLines } from "../ssh/connection";
import type { Finding } from "./finding";
import { due } from "./judgement";
import { storedPath } from "./programs";
import { type Progress, waitUntilClear } from "./progress";
import { filesToWrite, repairHost, unitFailure } from "./repair";
import type { Survey } from "./survey";

/** Beside the real one, so that its imports are found. */
const CANDIDATE = "/etc/containerd/.airlock-candidate.toml";

/** A running unit is not enough: containerd starts even when its CRI plugin fails to load. */
export async function awaitRuntime(connection: Connection, progress: Progress): Promise<void> {
  const obstacle = await waitUntilClear(progress, 30, async () => {
    const { stdout } = await connection.attempt(sh`ctr --connect-timeout 2s plugins list`);
    const state = /^io\.containerd\.grpc\.v1\s+cri\s+\S+\s+(\w+)/m.exec(stdout)?.[1];
    if (stdout && state !== "ok") throw await unitFailure(connection, CONTAINERD, "runs without its CRI plugin");
    return stdout ? undefined : "containerd is starting";
  });
  if (obstacle) throw await unitFailure(connection, CONTAINERD, "does not answer");
}

/** Asks the containerd that is about to run. */
async function checkConfig(connection: Connection, files: ManagedFile[]): Promise<void> {
  const config = files.filter(isText).find(({ path }) => path === CONTAINERD_CONFIG);
  const next = files.find(({ path }) => path === `${BIN}/containerd`);
  // An import that is about to be mended would be judged as it is now.
  if (
    !config ||
    files.some((file) => file !== config && file.path.endsWith(".toml") && !file.path.endsWith("/hosts.toml"))
  )
    return;
  const program = next && !isText(next) ? storedPath("runtime", next.digest) : "containerd";
  const { code, stderr } = await connection.attempt(
    lines(
      sh`trap 'rm -f ${CANDIDATE}' EXIT; cat > ${CANDIDATE}`,
      sh`${program} --config ${CANDIDATE} config dump >/dev/null`,
    ),
    { input: config.text },
  );
  if (code === 0) return;
  const cause = lastLines(stderr, 3).replaceAll(CANDIDATE, CONTAINERD_CONFIG);
  throw new Failure(
    `${connection.name}: containerd refuses its new config, so nothing was changed`,
    cause,
    "correct runtime.settings, or that file",
  );
}

/** Puts back what containerd was running with. */
function undoing(node: string, files: ManagedFile[], survey: Survey): Finding[] {
  const before = new Map([...survey.files, ...(survey.started.get(CONTAINERD) ?? [])]);
  const base = { node, subject: "", found: "", wanted: "", disturbs: "runtime restart" } as const;
  const repairs = files.map(({ path, mode: usual }): Finding["repair"] => {
    const { text, digest } = before.get(path) ?? {};
    const mode = survey.files.get(path)?.mode ?? usual;
    if (text !== undefined) return { write: textFile(path, text, { mode }) };
    if (digest) return survey.files.has(storedPath("runtime", digest)) ? { write: { path, digest, mode } } : undefined;
    return before.has(path) ? undefined : { run: sh`rm -f ${path}` };
  });
  return [...repairs, { start: CONTAINERD, restart: [CONTAINERD] }].map((repair) => ({ ...base, repair }));
}

/** Repairs a node's runtime. A working one is not restarted on a config that it refuses, and is put back if it fails. */
export async function changeRuntime(
  connection: Connection,
  findings: Finding[],
  survey: Survey,
  progress: Progress,
): Promise<void> {
  const files = filesToWrite(findings);
  const atRisk = survey.runtimeAnswers && due(findings).some(({ repair }) => repair?.restart?.includes(CONTAINERD));
  if (atRisk) await checkConfig(connection, files);
  try {
    await repairHost(connection, findings, "runtime");
    await awaitRuntime(connection, progress);
  } catch (error) {
    if (!atRisk || !(error instanceof Failure) || !error.what.includes(CONTAINERD)) throw error;
    await repairHost(connection, undoing(connection.name, files, survey), "runtime");
    throw new Failure(
      `${error.what}, so its earlier config was put back`,
      error.reason,
      `correct runtime.settings; ${error.fix}`,
    );
  }
}
