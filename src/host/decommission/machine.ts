import { posix } from "node:path";
import { lines, oneLine, type Progress, sh } from "../../base";
import { FSTAB, REBOOT_RECORD, REVIEWER_HOME, STAMPS, STATE, SWAP_MASK } from "../../files/places";
import { REGISTRY_USER } from "../../render/registry";
import type { Shell } from "../../ssh/shell";
import { ETCD_USER, ETCD_USER_COMMENT } from "../os/permissions";
import { readRecord } from "../records";
import { REVIEWER } from "../reviewer/account";
import type { HostRole, Stamp } from "../stamp";
import type { Survey } from "../survey/survey";
import { removeUser } from "../users";
import { wipe, wipeIn } from "./wipe";

// What all roles of a machine share goes with the last of them.

const CONFIG = "/etc/airlock";
const PROGRAMS = posix.dirname(REVIEWER_HOME);
/** Not the snapshots: on a machine that is only a mirror, they would be some other cluster's. */
const RECORDS = ["stamps", "store", "digests", "restart", "replaced", posix.basename(REBOOT_RECORD)];

/** The stacks that have the machine in another role. */
export function otherUsers(hostRole: HostRole, survey: Survey): string[] {
  return [...survey.files.keys()]
    .filter((path) => path.startsWith(`${STAMPS}/`) && path !== `${STAMPS}/${hostRole}.json`)
    .map((path) => readRecord<Stamp>(survey, path)?.stack ?? "an unknown stack");
}

const HAS_ETCD_USER = sh`getent passwd ${ETCD_USER} | grep -qF ${ETCD_USER_COMMENT}`;

/** Needs `WIPE_FUNCTIONS`. A record of anything else that still has content stays, and is listed. */
export const WIPE_SHARED = lines(
  removeUser(REVIEWER),
  // The host may have had a user of that name before.
  sh`if ${HAS_ETCD_USER}; then ${removeUser(ETCD_USER)}; fi`,
  wipe(CONFIG, PROGRAMS),
  sh`[ -L ${STATE} ] || rmdir ${STATE}/*/ 2>/dev/null || true`,
  wipeIn(STATE, RECORDS),
);

const LIST_FUNCTION = sh`left() {
  for each in "$@"; do
    if [ -L "$each" ]; then printf '%s\0' "$each, a link to $(readlink "$each")"
    elif [ -d "$each" ]; then
      find "$each" -mindepth 1 -maxdepth 1 ! -name lost+found ! \( -type d -empty \) \( -type l -printf '%p, a link to %l\0' -o -print0 \)
    elif [ -e "$each" ]; then printf '%s\0' "$each"; fi
  done
}`;

const LIST_SHARED = sh`left ${STATE} ${CONFIG} ${PROGRAMS}
find /etc /usr/local -xdev -maxdepth 5 \( -path ${CONFIG} -o -path ${PROGRAMS} \) -prune -o -name '*airlock*' -print0
for name in ${REVIEWER} ${REGISTRY_USER}; do ! getent passwd "$name" > /dev/null || printf '%s\0' "the user $name"; done
! ${HAS_ETCD_USER} || printf '%s\0' ${`the user ${ETCD_USER}`}
[ ! -L ${SWAP_MASK} ] || printf '%s\0' ${`${SWAP_MASK}, which keeps swap off`}
! grep -qs '^# Turned off by Airlock' ${FSTAB} || printf '%s\0' ${`the swap lines that Airlock commented out in ${FSTAB}`}`;

export interface Inspection {
  /** The role's own files and folders. */
  paths: string[];
  units: string[];
  /** What else the role has read from the machine. */
  found?: string[];
  /** As `otherUsers` gives them. */
  others: string[];
}

/** Reads from the machine what is still there, and tells the user. */
export async function reportLeftovers(
  connection: Shell,
  what: string,
  { paths, units, found = [], others }: Inspection,
  progress: Progress,
): Promise<void> {
  const script = lines(
    LIST_FUNCTION,
    sh`left ${paths}`,
    others.length === 0 && LIST_SHARED,
    units.length > 0 &&
      sh`[ -z "$(journalctl -q -n 1 -o cat ${units.flatMap((unit) => ["-u", unit])} 2>/dev/null)" ] || printf '%s\0' ${`the journal's lines from ${units.join(", ")}`}`,
  );
  const listed = (await connection.run("list what is left", script)).split("\0").filter(Boolean).sort();
  const shared = `Airlock's records and users, since ${[...new Set(others)].join(" and ")} still has this machine in another role`;
  const all = [...new Set([...listed, ...found, ...(others.length > 0 ? [shared] : [])])];
  // Not shortened, since the stack is gone afterwards and nothing can list them again.
  const rows = all.map((each) => `\n  ${oneLine(each, 1000)}`);
  const outcome = rows.length > 0 ? `Left on the machine:${rows.join("")}` : "Nothing of it is left.";
  progress.info(`${connection.name}: ${what} is decommissioned. ${outcome}`);
}
