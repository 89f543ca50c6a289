import { sh } from "../render/shell";
import { DIGESTS } from "./places";

/**
 * Hashing every program would take seconds. A recorded digest stands while the file's size and times do, and
 * no write or rename leaves the change time as it was. `digest_of FILE [SIGNATURE]` prints it.
 */
export const DIGEST_FUNCTIONS = sh`signature() { stat -L -c '%s %y %z' "$1"; }
record_of() { rest=$1 record=; while [ "$rest" != "\${rest#*/}" ]; do record=$record\${rest%%/*}_ rest=\${rest#*/}; done; record=${DIGESTS}/$record$rest; }
digest_of() {
  record_of "$1"
  if [ -f "$record" ] && read -r sum seen < "$record" && [ "$seen" = "\${2:-$(signature "$1")}" ]; then echo "$sum"
  else sum=$(sha256sum < "$1"); echo "sha256:\${sum%% *}"; fi
}
remember() { record_of "$1"; mkdir -p ${DIGESTS}; echo "$2 $(signature "$1")" > "$record"; }`;
