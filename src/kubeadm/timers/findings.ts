import { compareHost, differs, type Fact, type Finding, finding, unwanted } from "../../drift";
import { LAST_BACKUP_RECORD } from "../../files/places";
import { readRecord } from "../../host/records";
import { scheduledBackups } from "../../host/survey/scheduled-backups";
import type { Survey } from "../../host/survey/survey";
import {
  type ControlPlane,
  JOBS,
  type Job,
  schedulesOf,
  scriptOf,
  serviceOf,
  type TimerSettings,
  timerOf,
} from "../../render/timers";
import { timeOn } from "../certs/expiry";
import { removeJob, renderTimers } from "./install";
import { type JobRecord, recordOfJob } from "./job";

const HOUR_MS = 3_600_000;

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
