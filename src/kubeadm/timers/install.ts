import { lines, type Script, sh } from "../../base";
import { type HostConfig, scriptFile } from "../../files/managed";
import { TIMER_RECORDS } from "../../files/places";
import { uninstall } from "../../host/repair";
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
import { backupScript } from "./backup";
import { jobScript, recordOfJob } from "./job";
import { defragmentJob, renewalJob } from "./maintenance";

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
export const removeJob = (job: Job): Script =>
  lines(
    uninstall(filesOfJob(job)),
    sh`systemctl reset-failed ${serviceOf(job)} 2>/dev/null || true; rm -f ${recordOfJob(job)} ${`/var/lib/systemd/timers/stamp-${timerOf(job)}`}`,
  );

export const REMOVE_TIMERS = sh`if [ -d ${TIMER_FOLDER} ]; then ${lines(JOBS.map(removeJob))}
rm -rf ${TIMER_FOLDER} ${TIMER_RECORDS}; fi`;
