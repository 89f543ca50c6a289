import { Failure, failIfAny, fingerprint, lines, onFailure, sh, valueAt } from "../../base";
import { changeOf, isDisruptive, placeOf, unheld } from "../../drift";
import { isJoined } from "../../host/membership";
import {
  armRollback,
  disarmRollback,
  isChangeUnfinished,
  type OsChange,
  ROLL_BACK,
} from "../../host/os/settings/checkpoint";
import { compareOs, type OsFinding, recordFor, unitsEnding } from "../../host/os/settings/compare";
import { FORGET_OS, readOsRecord, writeOsRecord } from "../../host/os/settings/record";
import { refuseOs } from "../../host/os/settings/refusals";
import { osState, type Watched } from "../../host/os/settings/state";
import { allWatched, wantedOs, watchedFor } from "../../host/os/settings/wanted";
import { restartPods } from "../../host/processes";
import { filesToWrite, REPAIR_SECONDS, repairHost, unitFailure } from "../../host/repair";
import { type HostRole, readStamp } from "../../host/stamp";
import type { Survey } from "../../host/survey/survey";
import { takeSurvey } from "../../host/survey/take";
import { NO_OS, type OsSettings } from "../../spec/file/os";
import { START_SECONDS } from "../../spec/names";
import type { Connection } from "../../ssh/connection";
import { Unreachable } from "../../ssh/host";
import type { Step } from "../resource-type";
import { type InTurn, inTurn } from "../runtime/turn";
import { watchHealth } from "./health";
import { lookAt, manages, type OsRequest, ownerFor } from "./request";

/** Beside the wait for the node, for writing, restarting and checking. */
const SPARE_SECONDS = 90;

/** One machine's change, from the survey that was taken just before it. */
interface Task {
  connection: Connection;
  step: Step;
  owner: HostRole;
  os: OsSettings;
  before: Survey;
  watched: Watched[];
}

const findingsOf = ({ connection, step, owner, os }: Task, survey: Survey): OsFinding[] =>
  step.applyPolicy(compareOs(connection.name, owner, os, survey));
const lookAgain = async ({ connection, watched }: Task): Promise<Survey> =>
  lookAt(connection, watched, await takeSurvey(connection));

async function taskFor(connection: Connection, request: OsRequest, step: Step): Promise<Task> {
  let survey = await takeSurvey(connection);
  if (isChangeUnfinished(survey)) {
    step.warn(`${connection.name}: an earlier change to its os was cut short, and is rolled back first.`);
    await connection.run("roll back the earlier change to its os", ROLL_BACK, { seconds: REPAIR_SECONDS });
    survey = await takeSurvey(connection);
  }
  const os = request.os ?? NO_OS;
  const watched = allWatched(os, survey);
  return { connection, step, os, watched, owner: ownerFor(request), before: await lookAt(connection, watched, survey) };
}

function changeFor(task: Task): OsChange {
  const { owner, os, before } = task;
  const findings = findingsOf(task, before);
  const due: OsFinding[] = unheld(findings);
  const [had, has] = [readOsRecord(before), recordFor(owner, os, before)].map((each) => Object.keys(each?.files ?? {}));
  const only = (some: string[] = [], others: string[] = []): string[] => some.filter((path) => !others.includes(path));
  const named = (kind: string): string[] =>
    due.flatMap(({ target }) => (target.kind === kind && "name" in target ? target.name : []));
  const files = due.flatMap(({ target, repair }) => (target.kind === "file" && repair ? target.path : []));
  return {
    paths: [...new Set([...files, ...filesToWrite(findings).map(({ path }) => path)])],
    taken: only(has, had),
    released: only(had, has),
    sysctls: named("sysctl"),
    modules: named("kernelModule"),
    units: [...new Set([...named("unit"), ...due.flatMap(({ repair }) => repair?.restart ?? [])])],
    pods: [...new Set(due.flatMap(({ pods = [] }) => pods))],
    changesTrust: due.some(({ repair }) => repair?.finally),
  };
}

async function write(task: Task, { paths, pods }: OsChange): Promise<void> {
  const { connection, owner, os, before } = task;
  const record = (survey: Survey): Promise<string> =>
    connection.run("record its os", writeOsRecord(recordFor(owner, os, survey), watchedFor(os, survey)));
  const findings = findingsOf(task, before);
  const loads = findings.filter(({ target, essential }) => target.kind === "kernelModule" && !essential);
  await record(before);
  if (unheld(loads).length > 0) {
    await repairHost(connection, loads, owner);
    // The parameters of those modules can be seen only now.
    const loaded = await lookAgain(task);
    failIfAny(refuseOs(connection.name, os, loaded, false));
    await record(loaded);
  }
  await repairHost(
    connection,
    findings.filter((each) => !loads.includes(each)),
    owner,
  );
  await connection.run(
    "finish its os",
    lines(
      // A new file has the label of its folder, and some have one of their own.
      paths.length > 0 && sh`! command -v restorecon > /dev/null || restorecon -i ${paths}`,
      pods.length > 0 && restartPods(pods),
    ),
    { seconds: REPAIR_SECONDS },
  );
}

async function readBack(task: Task, touched: OsChange): Promise<void> {
  const { connection } = task;
  const after = await lookAgain(task);
  const [first, ...more] = unheld(findingsOf(task, after));
  if (first?.target.kind === "unit") throw await unitFailure(connection, first.target.name, "does not run");
  if (first) {
    const cause = [first, ...more].map((each) => `${placeOf(each)} is ${changeOf(each).replace(" => ", ", and not ")}`);
    const fix = "write each value as the machine shows it, and stop whatever else changes it";
    throw new Failure(`${connection.name}: its os is not as it was just set`, cause.join("\n"), fix);
  }
  warnOfKernel(task, touched, after);
}

function warnOfKernel({ connection, step, os, before }: Task, { sysctls, modules }: OsChange, after: Survey): void {
  const [state, record] = [osState.of(after), readOsRecord(before)];
  const stuck = [
    ...sysctls.filter(
      (name) => !(name in os.sysctls) && (state.sysctl(name) ?? record?.sysctls[name]) !== record?.sysctls[name],
    ),
    ...modules.filter((name) => !os.modules.includes(name) && state.answer(`module ${name}`) === "loaded"),
  ];
  if (stuck.length > 0) step.warn(`${connection.name}: the kernel keeps ${stuck.join(", ")} until the next boot.`);
}

/** What a rollback has not brought back. */
function unrestored({ paths, sysctls }: OsChange, ...surveys: [Survey, Survey]): string[] {
  const [was, is] = surveys.map(osState.of);
  return [
    ...paths.filter((path) => fingerprint([was?.path(path)]) !== fingerprint([is?.path(path)])),
    ...sysctls.filter((name) => was?.sysctl(name) && was.sysctl(name) !== is?.sysctl(name)),
  ];
}

async function change(task: Task, turn?: InTurn): Promise<void> {
  const { connection, step, os, before } = task;
  const touched = changeFor(task);
  const [record, wanted] = [readOsRecord(before), wantedOs(os, before)];
  const leaving = [
    ...Object.keys(record?.units ?? {}).filter((unit) => !wanted.units.includes(unit)),
    ...unitsEnding(record, wanted),
  ];
  const units = touched.units.filter((unit) => !leaving.includes(unit));
  const confirm = await watchHealth(connection, before, { ...touched, units }, turn, step);
  const seconds = (step.startTimeout ?? START_SECONDS) + SPARE_SECONDS;
  const byItself = `The machine rolls the change back by itself, ${seconds} s after it began`;
  const rollBack = async ({ what, reason, fix }: Failure): Promise<Failure> => {
    step.status("rolling back");
    try {
      await connection.run("roll back", ROLL_BACK, { seconds: REPAIR_SECONDS });
      const left = unrestored(touched, before, await lookAgain(task));
      if (left.length > 0) throw new Failure(`${left.join(", ")} could not be put back`);
      await confirm();
      return new Failure(`${what}. The change to its os was rolled back, and it is healthy again`, reason, fix);
    } catch (error) {
      if (error instanceof Unreachable) return new Failure(`${what}. ${byItself}`, reason, `wait for that; ${fix}`);
      if (!(error instanceof Failure)) throw error;
      return new Failure(
        `${what}. A rollback did not make it healthy either`,
        `${reason}\nafter the rollback, ${error.summary}`,
        fix,
      );
    }
  };
  step.status("setting its os");
  await connection.run("keep a copy of what its os replaces", armRollback(touched, before, seconds));
  try {
    await write(task, touched);
    await confirm();
    await readBack(task, touched);
    await connection.run("keep the change to its os", disarmRollback(touched, os === NO_OS));
  } catch (error) {
    if (error instanceof Failure && !step.signal.aborted) throw await rollBack(error);
    step.warn(`${connection.name}: the change to its os was cut short. ${byItself}.`);
    throw error;
  }
}

/**
 * Brings a machine to its `os`, and says whether that took anything. Any new setting may break a node, so it waits for
 * the node's turn like a restart.
 */
export async function applyOs(
  connection: Connection,
  request: OsRequest,
  survey: Survey,
  step: Step,
): Promise<boolean> {
  if (!manages(request, survey)) return false;
  const task = await taskFor(connection, request, step);
  if (!request.os && !readOsRecord(task.before)) return true;
  failIfAny(refuseOs(connection.name, task.os, task.before, false));
  const findings = findingsOf(task, task.before);
  const isNew = fingerprint([valueAt(step.old?.inputs, ["os"])]) !== fingerprint([request.os]);
  if (unheld(findings).length === 0 && !isNew) return isChangeUnfinished(survey);
  // The machine is looked at again, as the wait may have been long.
  const changeNow = async (turn?: InTurn): Promise<void> => change(await taskFor(connection, request, step), turn);
  const isRisky = isDisruptive(findings) || (isNew && unheld(findings).some(({ repair }) => repair));
  if (!isRisky || !isJoined(task.before)) await change(task);
  else if (readStamp(task.before, "member")) await inTurn(connection, findings, task.before, step, changeNow, true);
  // One that is being adopted serves a cluster that Airlock cannot ask yet.
  else await step.run.gate("").oneByOne(connection.name, changeNow);
  return true;
}

/** Puts back all that `os` has set, on a machine that leaves. A service that then fails does not hold a destroy up. */
export async function removeOs(connection: Connection, role: HostRole, survey: Survey, step: Step): Promise<void> {
  if (!manages({ role }, survey)) return;
  const task = await taskFor(connection, { role }, step);
  if (!readOsRecord(task.before)) return;
  const touched = changeFor(task);
  const findings = findingsOf(task, task.before);
  const quiet = findings.map((each) => ({ ...each, repair: { ...each.repair, restart: [] } }));
  await repairHost(connection, quiet, role);
  await repairHost(
    connection,
    findings.map((each) => ({ ...each, repair: { restart: each.repair?.restart } })),
    role,
  ).catch(
    onFailure((failure) => (failure instanceof Unreachable ? Promise.reject(failure) : step.warn(failure.message))),
  );
  await connection.run("forget its os", FORGET_OS);
  warnOfKernel(task, touched, await lookAgain(task));
}
