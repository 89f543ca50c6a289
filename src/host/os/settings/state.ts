import { type Script, sh } from "../../../base";
import type { FoundFile, FoundUnit } from "../../../files/found";
import { OS_WATCHED } from "../../../files/places";
import { probe } from "../../survey/probe";

// The survey is one fixed script, so a machine keeps the list of what its `os` is about, and the survey reads that.

/**
 * One line of that list. A `secret` is a file whose content stays on the machine, a `shared` one is someone else's file in
 * which Airlock has some lines, and `trusted` is a line of a certificate.
 */
export type Watched =
  `${"file" | "secret" | "shared" | "sysctl" | "module" | "unit" | "user" | "group" | "trusted" | "tool"} ${string}`;

/** Past this size, a difference in a user's file is told by its digest alone. */
const SHOWN_BYTES = 2 ** 16;
const SHARED_BYTES = 2 ** 20;
const TRUST_STORES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
  "/var/lib/ca-certificates/ca-bundle.pem",
];

/** For the reviewer, a file that is just becoming a secret counts as one, and a binary one is only hashed, since masks are for text. */
const DESCRIBE_FILE = sh`folder=\${name%/*}
while [ -n "$folder" ] && [ ! -e "$folder" ] && [ ! -L "$folder" ]; do folder=\${folder%/*}; done
if [ -n "$folder" ] && [ ! -d "$folder" ]; then printf blocked
elif [ -L "$name" ] && { [ "$kind" != shared ] || [ ! -f "$name" ]; }; then printf link
elif [ -f "$name" ]; then
  [ ! -L "$name" ] || printf 'linked '
  stat -L --printf 'file\t%a\t%U\t%G\t%u\t%g\t' "$name"
  case $kind in file) most=${SHOWN_BYTES} ;; shared) most=${SHARED_BYTES} ;; *) most=-1 ;; esac
  [ -z "\${mask-}" ] || ! is_secret "$name" || most=-1
  filter=\${mask-cat}
  [ "$filter" = cat ] || [ "$most" != ${SHOWN_BYTES} ] || ! is_binary "$name" || filter=cat most=0
  if [ "$most" = -1 ]; then printf %s "\${digest_mark-}"; sha256sum; else "$filter" | sha256sum; fi < "$name" | tr '\n' '\t'
  [ "$(stat -L -c %s "$name")" -gt "$most" ] || { printf :; "$filter" < "$name" | base64 -w 0; }
elif [ -e "$name" ]; then printf other
else printf missing; fi`;

/** Reads a list on its standard input, and prints each line with what it has found after a tab. */
export const DESCRIBE: Script = sh`while IFS= read -r entry; do
  kind=\${entry%% *} name=\${entry#* }
  printf '%s\t' "$entry"
  { case $kind in
    file | secret | shared) ${DESCRIBE_FILE} ;;
    sysctl) file=/proc/sys/$(printf %s "$name" | tr ./ /.)
      if [ -f "$file" ] && value=$(cat "$file"); then printf '=%s' "$value" | tr -s ' \t\n' ' '; else printf missing; fi ;;
    module) if [ -d "/sys/module/$(printf %s "$name" | tr - _)" ]; then printf loaded
      elif ! modprobe -nq "$name"; then printf missing
      elif modprobe -nq --first-time "$name"; then printf 'not loaded'; else printf loaded; fi ;;
    unit) systemctl show -p LoadState,ActiveState,UnitFileState "$name" | tr '\n' '\t' ;;
    user) ! getent passwd "$name" > /dev/null || printf present ;;
    group) ! getent group "$name" > /dev/null || printf present ;;
    trusted) ! grep -qsxF -e "$name" ${TRUST_STORES} || printf present ;;
    tool) ! command -v "$name" > /dev/null || printf present ;;
  esac; } < /dev/null 2> /dev/null
  echo
done; echo end`;

export interface FoundPath extends FoundFile {
  /** `blocked` means that a file stands where a folder above it should be. */
  type: "file" | "linked file" | "link" | "other" | "blocked" | "missing";
  names: [user: string, group: string];
  numbers: [user: string, group: string];
}

/** Each answer is undefined if the machine was not asked. */
export interface OsState {
  covers(entries: Watched[]): boolean;
  /** The first word of the answer. */
  answer(entry: Watched): string | undefined;
  path(path: string): FoundPath | undefined;
  /** Its value. `null` if the kernel has no such parameter. */
  sysctl(name: string): string | null | undefined;
  unit(name: string): FoundUnit | undefined;
}

function parsePath([
  type = "",
  mode = "",
  user = "",
  group = "",
  uid = "",
  gid = "",
  sum,
  content,
]: string[]): FoundPath {
  const bytes = content?.startsWith(":") ? Buffer.from(content.slice(1), "base64") : undefined;
  return {
    ...{ type: type as FoundPath["type"], mode, owner: `${user}:${group}` },
    names: [user, group],
    numbers: [uid, gid],
    digest: sum && `sha256:${sum.slice(0, 64)}`,
    bytes,
    text: bytes?.toString(),
  };
}

export function parseOsState(text: string): OsState {
  const rows = text.split("\n").map((row) => row.split("\t"));
  const answers = new Map(rows.map(([entry = "", ...fields]) => [entry, fields]));
  const answer = (entry: Watched): string | undefined => answers.get(entry)?.[0];
  return {
    covers: (entries) => entries.every((entry) => answers.has(entry)),
    answer,
    path(path) {
      const fields = answers.get(`shared ${path}`) ?? answers.get(`secret ${path}`) ?? answers.get(`file ${path}`);
      return fields && parsePath(fields);
    },
    sysctl(name) {
      const said = answer(`sysctl ${name}`);
      return said?.startsWith("=") ? said.slice(1).trim() : said === undefined ? undefined : null;
    },
    unit(name) {
      const fields = answers.get(`unit ${name}`);
      const field = (key: string): string => fields?.find((each) => each.startsWith(`${key}=`))?.split("=")[1] ?? "";
      const exists = !["not-found", "masked", ""].includes(field("LoadState"));
      return fields && { exists, state: field("ActiveState"), enablement: field("UnitFileState") };
    },
  };
}

export const OS_SECTION = "os";
export const osState = probe(OS_SECTION, sh`[ ! -f ${OS_WATCHED} ] || { ${DESCRIBE}; } < ${OS_WATCHED}`, parseOsState);
