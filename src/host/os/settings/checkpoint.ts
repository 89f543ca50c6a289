import { lines, type Script, sh } from "../../../base";
import { OS, OS_RECORD, OS_UNDO, OS_WATCHED, PENDING_RESTARTS } from "../../../files/places";
import { PRELUDE } from "../../../ssh/connection";
import { restartPods } from "../../processes";
import { placeText } from "../../records";
import type { Survey } from "../../survey/survey";
import { refreshTrust, setSysctl } from "./compare";
import { COPY_FUNCTIONS, copyIn, OS_ORIGINALS } from "./record";
import { osState } from "./state";

// A setting can cut the machine off, so the machine holds the script that undoes it, and a timer runs that unless the run
// comes back in time to say that all is well.

const CHECKPOINT = `${OS}/checkpoint`;
const TIMER = "airlock-os-rollback";
/** The timer and the run may both come at the last moment. */
const LOCK = sh`mkdir -p /run/airlock; exec 8> /run/airlock/os.lock; flock -w 600 8`;
const CLEAR = sh`rm -f ${OS_UNDO}; sync ${OS}; rm -rf ${CHECKPOINT}; remove_made
systemctl stop ${TIMER}.timer 2> /dev/null || true
[ -f ${OS_RECORD} ] || rm -rf ${OS}`;

/** All that a change touches. */
export interface OsChange {
  paths: string[];
  /** Those of `paths` that are new to Airlock, and those that it gives back. */
  taken: string[];
  released: string[];
  sysctls: string[];
  modules: string[];
  /** Restarted, started or stopped. */
  units: string[];
  pods: string[];
  changesTrust: boolean;
}

const copies = (paths: string[]): string[] => paths.map((path) => copyIn(OS_ORIGINALS, path));
const pathsOf = ({ paths }: OsChange): string[] => [...paths, OS_WATCHED, OS_RECORD];

/** It goes on past a step that fails, and its result is read back afterwards. */
function undoScript(change: OsChange, before: Survey): Script {
  const state = osState.of(before);
  const unitBack = (name: string): Script => {
    const { state: activity, enablement } = state.unit(name) ?? before.units.get(name) ?? {};
    return lines(
      (enablement === "enabled" || enablement === "disabled") &&
        sh`systemctl --quiet ${enablement.slice(0, -1)} ${name}`,
      sh`systemctl reset-failed ${name}; systemctl ${activity === "active" ? "restart" : "stop"} ${name}`,
      sh`rm -f ${`${PENDING_RESTARTS}/${name}`}`,
    );
  };
  return lines(
    PRELUDE,
    LOCK,
    sh`set +e; failed=; [ -f ${OS_UNDO} ] || exit 0`,
    COPY_FUNCTIONS,
    pathsOf(change).map((path) => sh`put_back ${copyIn(CHECKPOINT, path)} ${path} || failed=yes`),
    change.modules.map((name) => sh`modprobe ${state.answer(`module ${name}`) === "loaded" ? [] : "-r"} ${name}`),
    change.sysctls.flatMap((name) =>
      [state.sysctl(name)].flatMap((was) => (typeof was === "string" ? setSysctl(name, was) : [])),
    ),
    change.changesTrust && refreshTrust(before),
    sh`systemctl daemon-reload`,
    change.units.map(unitBack),
    change.pods.length > 0 && restartPods(change.pods, 3),
    // The copies stay for another try.
    sh`[ -z "$failed" ] || exit 1; rm -rf ${copies(change.taken)}`,
    CLEAR,
  );
}

/** Keeps what a change overwrites, for good where it is new to Airlock, and starts the timer. */
export function armRollback(change: OsChange, before: Survey, seconds: number): Script {
  return lines(
    COPY_FUNCTIONS,
    sh`rm -rf ${CHECKPOINT}; mkdir -p ${CHECKPOINT} ${OS_ORIGINALS}`,
    pathsOf(change).map((path) => sh`keep ${copyIn(CHECKPOINT, path)} ${path}`),
    placeText(OS_UNDO, `${undoScript(change, before).text}\n`),
    change.taken.map((path) => sh`keep ${copyIn(OS_ORIGINALS, path)} ${path}`),
    sh`systemctl stop ${TIMER}.timer 2> /dev/null || true
systemd-run --quiet --collect --unit ${TIMER} --on-active=${seconds} --timer-property=AccuracySec=1 /bin/sh ${OS_UNDO}`,
  );
}

export const isChangeUnfinished = ({ files }: Survey): boolean => files.has(OS_UNDO);
export const ROLL_BACK = sh`[ ! -f ${OS_UNDO} ] || /bin/sh ${OS_UNDO}`;

/** Ends a change that has gone well. */
export function disarmRollback({ released }: OsChange, isLast: boolean): Script {
  return lines(
    LOCK,
    sh`[ -f ${OS_UNDO} ] || { echo 'the change took so long that the machine has rolled it back' >&2; exit 1; }`,
    COPY_FUNCTIONS,
    sh`rm -f ${OS_UNDO} ${isLast ? OS_RECORD : []}; rm -rf ${copies(released)}`,
    CLEAR,
  );
}
