import { lines, type Script, sh } from "../../base";
import { AS_STARTED } from "../../files/on-start";
import * as at from "../../files/places";
import { DIGEST_MARK, LAST_RULES, WITHOUT_REMARKS } from "../../masking/rules";
import { STATIC_PODS } from "../../spec/names";
import { announced } from "../../ssh/connection";
import { MAX_FILE_BYTES, type SurveyKind, section, surveyScript } from "../survey/script";
import { masksFile } from "./masks";
import { QUERIES } from "./queries";

// The reviewer's forced command. All that it prints passes the host's masks.

export const REVIEWER_SCRIPT = `${at.REVIEWER_HOME}/survey.sh`;
export const MASKED_FORMAT = "2 masked";
export const NO_MASKS = "no masks";

/** The rules reach sed through a pipe, since its arguments are public. */
const MASK_FUNCTION = sh`rules=$(sort -s -t '#' -k 2,2 ${at.MASKS}/*.sed) || rules=
masked() { { [ -z "$rules" ] || printf '%s\n' "$rules" ${LAST_RULES}; } | sed -nzE "$@" -f /dev/fd/3 3<&0 <&4; } 4<&0
is_binary() { LC_ALL=C.UTF-8 grep -qaxv '.*' "$1" || [ "$(tr -cd '\000' < "$1" | head -c 1 | wc -c)" = 1 ]; }
mask=masked digest_mark=${DIGEST_MARK}`;

/** Whether the masks name a file of `os` as secret. It may be a unit's copy of that file. */
const IS_SECRET = sh`is_secret() {
  case $1 in ${AS_STARTED}/*) set -- "/\${1#${AS_STARTED}/*/}" ;; esac
  case "$rules
" in *"# secret $1
"*) return 0 ;; esac
  return 1
}`;

/**
 * A file that is wholly secret is only hashed, and the masks turn a digest that they know into a text. A checksum could
 * give a secret away too. Of someone else's static pod, only the name matters.
 */
const TEXTS = sh`large=$(find -L "$@" -maxdepth 0 -size ${`+${MAX_FILE_BYTES}c`})
instead() { printf 'instead %s\0' "$file"; "$@" < "$file" | tr -d '\0'; printf '\0'; }
digest() { sum=$(grep -avE ${WITHOUT_REMARKS} | sha256sum); printf %s "$digest_mark\${sum%% *}"; }
for file; do
  shift
  case "
$large
" in *"
$file
"*) continue ;; esac
  case $file in
    *.key | *.htpasswd | */encryption.yaml | *${at.API_SERVER_FILES}/*) instead digest ;;
    */SHA256SUMS) instead sha256sum -c ;;
    ${REVIEWER_SCRIPT}) instead base64 ;;
    ${STATIC_PODS.map((name) => sh`${`${at.MANIFESTS}/${name}.yaml`} |`)} '') set -- "$@" "$file" ;;
    ${at.MANIFESTS}/*) instead grep -aE '^ {0,2}name:' ;;
    *) is_secret "$file" || set -- "$@" "$file" ;;
  esac
done 2> /dev/null
${section("masked texts", sh`masked -s -e 1F "$@" < /dev/null | base64`)}`;

const MASKED: SurveyKind = {
  format: MASKED_FORMAT,
  texts: TEXTS,
  mayShowObjects: sh`[ -f ${masksFile("services")} ]`,
};

/** A machine whose masks are gone prints nothing of itself. */
const REQUIRE_MASKS = sh`for role in registry runtime member; do
  [ ! -f ${at.STAMPS}/"$role.json" ] || [ -f ${at.MASKS}/"$role.sed" ] || rules=
done
[ -n "$rules" ] || { printf '%s\0' format ${NO_MASKS}; exit 0; }`;

export function reviewerScript(address: string): Script {
  const answers = Object.entries(QUERIES).map(
    ([name, query]) => sh`${name}) printf '%s\0' query ${name}; ${query(address)} ;;`,
  );
  return announced(
    lines(
      sh`set +e; query=$(head -c 40); exec < /dev/null 2> /dev/null`,
      MASK_FUNCTION,
      REQUIRE_MASKS,
      IS_SECRET,
      sh`case $query in`,
      answers,
      sh`*) ${surveyScript(address, true, MASKED)} ;;`,
      sh`esac | masked`,
      sh`exit 0`,
    ),
  );
}
