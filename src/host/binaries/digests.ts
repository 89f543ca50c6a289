import { sh } from "../../base";
import { DIGESTS } from "../../files/places";

/** OpenSSL is up to five times as fast as a coreutils that is built without it. */
const SHA256_OF_INPUT = sh`sha256_of_input() {
  case $(openssl dgst -sha256 -r < /dev/null 2>/dev/null) in
    e3b0c44298fc1c14*) sum=$(openssl dgst -sha256 -r) ;;
    *) sum=$(sha256sum) ;;
  esac
  echo "sha256:\${sum%% *}"
}`;

/**
 * Hashing every binary would take seconds, so a digest is cached while the file's size and times are unchanged. Every
 * write or rename changes the ctime. `digest_of FILE [SIGNATURE]` prints the digest.
 */
export const DIGEST_FUNCTIONS = sh`${SHA256_OF_INPUT}
signature() { stat -L -c '%s %y %z' "$1"; }
record_of() { rest=$1 record=; while [ "$rest" != "\${rest#*/}" ]; do record=$record\${rest%%/*}_ rest=\${rest#*/}; done; record=${DIGESTS}/$record$rest; }
digest_of() {
  record_of "$1"
  if [ -f "$record" ] && read -r sum seen < "$record" && [ "$seen" = "\${2:-$(signature "$1")}" ]; then echo "$sum"
  else sha256_of_input < "$1"; fi
}
remember() { record_of "$1"; mkdir -p ${DIGESTS}; echo "$2 $(signature "$1")" > "$record"; }`;
