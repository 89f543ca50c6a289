import { FIELD_MANAGER } from "../../addons/stages";
import { type Script, sh } from "../../base";
import { kubectl } from "../../kube/objects";

// The reviewer has no kubeconfig. So each add-on leaves its objects in a Secret, and a control plane asks the API
// what applying them again would change.

export const COPY_LABEL = "airlock.io/addon";
/** The Secret's keys, each a gzipped List: the objects that hold no secret, and the others. */
export const COPY_PARTS = ["plain", "secret"] as const;
export const UNCHANGED = "unchanged";

/**
 * Reads what `kubectl -o json` prints, and puts a hash for each text, except for those that name an object. Its salt is
 * never printed, and serves this one answer.
 */
const HASH_TEXTS = sh`salt=$(head -c 24 /dev/urandom | base64)
hash_texts() {
  top='    ' inside=
  while IFS= read -r line; do
    rest=\${line#"\${line%%[! ]*}"}
    case $line in
      '    "items": [') top='            ' ;;
      "$top"'"metadata": {') inside=yes ;;
      "$top}"*) inside= ;;
    esac
    case $inside$line in
      '    "kind": '* | "$top"'"apiVersion": '* | "$top"'"kind": '* | "yes$top"'    "name": '* | "yes$top"'    "namespace": '*) printf '%s\n' "$line"; continue ;;
    esac
    case $rest in *'"' | *'",') ;; *) printf '%s\n' "$line"; continue ;; esac
    key=\${rest%%'": "'*}
    case $key in "$rest" | *\\*) key= ;; *) key="$key\": " ;; esac
    sum=$(printf %s "$salt\${rest%,}" | sha256sum)
    printf '%s"hash %.32s"%s\n' "$key" "$sum" "\${rest##*'"'}"
  done
}`;

/** For each part of each add-on, prints their names, a verdict, the objects as they are, and what applying would make of them. */
export function addonQuery(address: string): Script {
  const ask = sh`timeout 60 ${kubectl(address, 30)}`;
  const template = `{{range $s := .items}}{{range $part, $list := .data}}{{index $s.metadata.labels "${COPY_LABEL}"}} {{$part}} {{$list}}{{"\\n"}}{{end}}{{end}}`;
  const objects = sh`printf %s "$list" | base64 -d | gzip -d`;
  return sh`${HASH_TEXTS}
copies=$(${ask} get secrets -l ${COPY_LABEL} -o ${`go-template=${template}`}) || exit 0
printf '%s\0' listed
printf '%s\n' "$copies" | while read -r name part list; do
  [ -n "$list" ] || continue
  live=$(${objects} | ${ask} get --namespace= --ignore-not-found -f - -o json) && state='read' || state=unsure
  applied=$(${objects} | ${ask} apply --namespace= --server-side --force-conflicts --field-manager ${FIELD_MANAGER} --dry-run=server --validate=false -f - -o json) &&
    [ -n "$live" ] && [ "$live" = "$applied" ] && state=${UNCHANGED} live='' applied=''
  printf '%s\0' "$name" "$part" "$state"
  for text in "$live" "$applied"; do
    if [ "$part" = plain ]; then printf %s "$text" | masked; else printf '%s\n' "$text" | hash_texts; fi | base64; printf '\0'
  done
done`;
}
