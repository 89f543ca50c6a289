import type { TextFile } from "../files/managed";
import { UNITS, unitFile } from "../files/units";

// The systemd timers of a control plane. Each starts a script that ends, so nothing of Airlock's keeps running.

export const TIMER_FOLDER = "/etc/airlock/timers";
export const JOBS = ["backup", "renew-certificates", "defragment"] as const;
export type Job = (typeof JOBS)[number];

export const serviceOf = (job: Job): string => `airlock-${job}.service`;
export const timerOf = (job: Job): string => `airlock-${job}.timer`;
export const scriptOf = (job: Job): string => `${TIMER_FOLDER}/${job}.sh`;
export const TIMER_UNITS = JOBS.flatMap((job) => [timerOf(job), serviceOf(job)]);

/** It may wait an hour for a run of Pulumi to end. */
const JOB_SECONDS = 2 * 3600;

export interface BackupSettings {
  schedule: string;
  keep: number;
  recipients: string[];
  maxAgeHours: number;
  copyTo?: { address: string; port: number; folder: string };
}

export interface ControlPlane {
  name: string;
  address: string;
}

export interface TimerSettings {
  cluster: string;
  identity: string;
  controlPlanes: ControlPlane[];
  /** Where the API server keeps its objects in etcd. Absent if etcd is external. */
  etcdPrefix?: string;
  /** As in a member's stamp. */
  fixed: Record<string, unknown>;
  backups?: BackupSettings;
  /** Certificates are renewed this long before they expire. */
  renewWithinDays?: number;
  /** The schedule. */
  defragment?: string;
}

/** Twice the longest time between two runs, and an hour more. */
export function maxAgeHoursOf(schedule: string): number {
  const periods: [RegExp, number][] = [
    [/^(minutely|hourly)$|^(\*-\*-\* )?\*:/i, 1],
    [/^daily$|^(\*-\*-\* )?[^ a-z-]+:|^\*-\*-\*$/i, 24],
    [/^weekly$|^(mon|tue|wed|thu|fri|sat|sun)(?!thly)\S*( \*-\*-\*)?( [^ -]+:.*)?$/i, 7 * 24],
    [/^monthly$|(^| )\*-\*[-~]/i, 31 * 24],
  ];
  return 2 * (periods.find(([pattern]) => pattern.test(schedule))?.[1] ?? 366 * 24) + 1;
}

/** A week before `pulumi up` would renew them, so that a review finds nothing due. A new certificate must not be due at once. */
export const timerRenewalDays = (renewWithinDays: number, days: number = 365): number =>
  Math.min(renewWithinDays + 7, Math.floor((renewWithinDays + days) / 2));

export function schedulesOf({ backups, renewWithinDays, defragment }: TimerSettings): [Job, string][] {
  const all: Record<Job, string | undefined> = {
    backup: backups?.schedule,
    // Not at midnight, when most backups are taken.
    "renew-certificates": renewWithinDays === undefined ? undefined : "03:00",
    defragment,
  };
  return JOBS.flatMap((job): [Job, string][] => (all[job] ? [[job, all[job]]] : []));
}

export function jobUnits(job: Job, schedule: string): TextFile[] {
  const Description = `Airlock's job ${job}`;
  // The others would disturb the etcd from which a backup is being taken.
  const After = ["kubelet.service time-sync.target", ...JOBS.slice(0, JOBS.indexOf(job)).map(serviceOf)].join(" ");
  const service = unitFile(serviceOf(job), {
    Unit: { Description, After },
    Service: { Type: "oneshot", ExecStart: `/bin/sh ${scriptOf(job)}`, TimeoutStartSec: String(JOB_SECONDS) },
  });
  const timer = unitFile(timerOf(job), {
    Unit: { Description },
    Timer: { OnCalendar: schedule, Persistent: "yes" },
    Install: { WantedBy: "timers.target" },
  });
  return [{ ...service, restarts: [] }, timer];
}

/** For removing a job. */
export const filesOfJob = (job: Job): { files: { path: string }[]; units: string[] } => ({
  files: [scriptOf(job), `${UNITS}/${serviceOf(job)}`, `${UNITS}/${timerOf(job)}`].map((path) => ({ path })),
  units: [timerOf(job)],
});
