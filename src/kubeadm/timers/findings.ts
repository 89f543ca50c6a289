import { lines, type Script, sh } from "../../base";
import { compareHost, differs, type Fact, type Finding, finding, unwanted } from "../../drift";
import { type HostConfig, scriptFile } from "../../files/managed";
import { LAST_BACKUP_RECORD, TIMER_RECORDS } from "../../files/places";
import { readRecord } from "../../host/records";
import { uninstall } from "../../host/repair";
import { scheduledBackups } from "../../host/survey/scheduled-backups";
import type { Survey } from "../../host/survey/survey";
import {
  type ControlPlane,
  filesOfJob,
  JOBS,
  type Job,
  jobUnits,
  schedulesOf,
  scriptOf,
  serviceOf,
  TIMER_FOLDER,
  type TimerSettings,
  timerOf,
} from "../../render/timers";
import { timeOn } from "../certs/expiry";
import { backupScript } from "./backup";
import { type JobRecord, jobScript, recordOfJob } from "./job";
import { defragmentJob, renewalJob } from "./maintenance";

const HOUR_MS = 3_600_000;

export function renderTimers(own: ControlPlane, settings: TimerSettings): HostConfig {
  const { backups, renewWithinDays = 0 } = settings;
  const work: Record<Job, () => Script | undefined> = {
    backup: () => backups && backupScript(own.address, settings, backups),
    "renew-certificates": () => renewalJob(own, settings, renewWithinDays),
    defragment: () => defragmentJob(own, settings),
  };
  const schedules = schedulesOf(settings);
  return {
    files: schedules.flatMap(([job, schedule]) => [
      scriptFile(scriptOf(job), jobScript(job, lines(work[job]())).text),
      ...jobUnits(job, schedule),
    ]),
    units: schedules.map(([job]) => timerOf(job)),
  };
}

/** A job that is running is left to end. Its backups stay. */
const removeJob = (job: Job): Script =>
  lines(
    uninstall(filesOfJob(job)),
    sh`systemctl reset-failed ${serviceOf(job)} 2>/dev/null || true; rm -f ${recordOfJob(job)} ${`/var/lib/systemd/timers/stamp-${timerOf(job)}`}`,
  );

export const REMOVE_TIMERS = sh`if [ -d ${TIMER_FOLDER} ]; then ${lines(JOBS.map(removeJob))}
rm -rf ${TIMER_FOLDER} ${TIMER_RECORDS}; fi`;

export function compareTimers(own: ControlPlane, settings: TimerSettings, survey: Survey): Finding[] {
  const wanted = schedulesOf(settings).map(([job]) => job);
  const left = JOBS.filter((job) => !wanted.includes(job) && survey.files.has(scriptOf(job)));
  return [
    ...compareHost(own.name, renderTimers(own, settings), survey),
    ...left.map((job) => unwanted(own.name, { kind: "unit", name: timerOf(job) }, { run: removeJob(job) })),
  ];
}

export const lastRunOf = (job: Job, survey: Survey): JobRecord | undefined =>
  readRecord<JobRecord>(survey, recordOfJob(job));

/** What the jobs have left undone. Each is repaired by running its job. */
export function compareRuns(node: string, settings: TimerSettings, survey: Survey): [Job, Finding][] {
  const failures = schedulesOf(settings).flatMap(([job]): [Job, Finding][] => {
    const { result, endedAt, said } = lastRunOf(job, survey) ?? {};
    const target = { kind: "timerRun", name: serviceOf(job) } as const;
    const disturbs = job === "renew-certificates" ? "API server restart" : "nothing";
    const found = `failed at ${endedAt}: ${said}`;
    return result === "failed" ? [[job, finding({ node, target, found, wanted: "succeeded", disturbs })]] : [];
  });
  if (!settings.backups) return failures;
  const { maxAgeHours } = settings.backups;
  const takenAt = scheduledBackups.of(survey).at(-1);
  const wanted = `at most ${maxAgeHours} hours old`;
  const isRecent = takenAt && timeOn(survey) - Date.parse(takenAt) <= maxAgeHours * HOUR_MS;
  const found = isRecent ? wanted : takenAt && `taken at ${takenAt}`;
  const old = differs({ node, target: { kind: "lastBackup" }, found, wanted });
  return [...failures, ...old.map((each): [Job, Finding] => ["backup", each])];
}

/** By the clock of the machine that reviews, so that a machine whose clock is off still tells the right age. */
export function backupFacts(node: string, survey: Survey): Fact[] {
  const byHand = readRecord<{ takenAt: string }>(survey, LAST_BACKUP_RECORD)?.takenAt;
  return [scheduledBackups.of(survey).at(-1), byHand]
    .map((time) => Date.parse(time ?? "") - survey.clockOffset * 1000)
    .flatMap((ms) => (Number.isFinite(ms) ? { kind: "backup", node, takenAt: new Date(ms).toISOString() } : []));
}
