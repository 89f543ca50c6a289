import { lines, type Script, sh, sha256 } from "../../../base";
import { OS, OS_RECORD, OS_WATCHED } from "../../../files/places";
import { placeText, readRecord, writeRecord } from "../../records";
import type { HostRole } from "../../stamp";
import type { Survey } from "../../survey/survey";
import type { Watched } from "./state";

/** What Airlock has set on a machine, and what was there before. So all can be put back without the stack's state. */
export interface OsRecord {
  /** The resource that manages it. */
  owner: HostRole;
  /** By path. The earlier file is in `OS_ORIGINALS`. */
  files: Record<string, { restarts?: string[]; existed: boolean; secret?: boolean; isAuthority?: boolean }>;
  blocks: Record<string, { restarts?: string[] }>;
  /** The earlier values. */
  sysctls: Record<string, string>;
  /** Whether each was loaded already. */
  modules: Record<string, boolean>;
  /** The time daemon, as it was. */
  units: Record<string, { wasActive: boolean; wasEnabled: boolean }>;
}

export const OS_ORIGINALS = `${OS}/original`;

export const readOsRecord = (survey: Survey): OsRecord | undefined => readRecord<OsRecord>(survey, OS_RECORD);

export const listOf = (watched: Watched[]): string => watched.map((entry) => `${entry}\n`).join("");

export function writeOsRecord(record: OsRecord, watched: Watched[]): Script {
  return lines(placeText(OS_WATCHED, listOf(watched)), writeRecord(OS_RECORD, record));
}

/** Where `store` keeps the copy of a path. A copy with no `file` in it says that there was none. */
export const copyIn = (store: string, path: string): string => `${store}/${sha256(path).slice(7, 39)}`;

const MADE = `${OS}/made`;

/**
 * `keep COPY PATH` and `put_back COPY PATH`. A link stays a link, and `put_back` reads its result back. `keep` also notes the folders that will be made for the
 * path, and `remove_made` removes those that are empty again.
 */
export const COPY_FUNCTIONS = sh`keep() {
  folder=\${2%/*}
  while [ -n "$folder" ] && [ ! -e "$folder" ]; do printf '%s\n' "$folder" >> ${MADE}; folder=\${folder%/*}; done
  [ ! -d "$1" ] || return 0
  rm -rf "$1.new"; mkdir -p "$1.new"; printf '%s\n' "$2" > "$1.new/path"
  if [ -e "$2" ] || [ -L "$2" ]; then cp -aT "$2" "$1.new/file"; fi
  find "$1.new" ! -type l -exec sync {} +; mv -T "$1.new" "$1"; sync "\${1%/*}"
}
looks() {
  if [ -L "$1" ]; then readlink "$1"; elif [ -f "$1" ]; then stat -c '%a %u %g' "$1"; sha256sum < "$1"; fi
}
put_back() {
  [ -d "$1" ] || return 0
  spare=\${2%/*}/.airlock-\${2##*/}.new
  rm -f "$spare" 2> /dev/null || true
  if [ "$(looks "$1/file")" = "$(looks "$2")" ]; then :
  elif [ -e "$1/file" ] || [ -L "$1/file" ]; then
    { (umask 022; mkdir -p "\${2%/*}/") && cp -aT "$1/file" "$spare" && { [ -L "$spare" ] || sync "$spare"; } && mv -fT "$spare" "$2"; } || rm -f "$spare"
  else rm -f "$2" || true; fi
  [ "$(looks "$1/file")" = "$(looks "$2")" ] || { echo "$2 could not be put back from $1" >&2; return 1; }
}
remove_made() {
  [ -f ${MADE} ] || return 0
  sort -ru ${MADE} | while IFS= read -r folder; do
    rmdir "$folder" 2> /dev/null || [ ! -d "$folder" ] || printf '%s\n' "$folder"
  done > ${`${MADE}.new`}
  mv -f ${`${MADE}.new`} ${MADE}
}`;

/** Comes after all has been put back. */
export const FORGET_OS = lines(COPY_FUNCTIONS, sh`remove_made; rm -rf ${OS}`);
