import { type Script, sh } from "../../base";

/**
 * For the container whose logs are in `$folder`, sets `$restarts`, and `$ended` to the log of its last run that ended.
 * The kubelet deletes a run's log as soon as the next run ends, so a lone log after a restart is that of an ended run.
 */
export const FIND_ENDED_RUN: Script = sh`restarts=$({ cd "$folder" && printf '%s\n' *; } 2>/dev/null | grep '^[0-9][0-9]*\.log' | sort -n | tail -n 1)
restarts=\${restarts%%.*}; restarts=\${restarts:-0}
ended="$folder$((restarts - 1)).log"; [ -f "$ended" ] || ended="$folder$restarts.log"`;
