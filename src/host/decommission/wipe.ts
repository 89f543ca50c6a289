import { Script, sh } from "../../base";

/**
 * `rm --one-file-system` still enters a bind mount of the same file system, which is what a local volume is. So these
 * functions go by the kernel's list of mounts. `wipe PATH` removes a file or a folder, and leaves every mount at or
 * below it. If PATH is a link, it stays too, so that it is listed. No link is followed.
 */
export const WIPE_FUNCTIONS = sh`newline='
'
mounts=$(sed -E 's/^([^ ]+ ){4}([^ ]+) .*/\2/; s/\\/\\0/g' /proc/self/mountinfo)
[ -n "$mounts" ] || { echo "the list of mounts is empty" >&2; exit 1; }
mounts=$newline$(printf %b "$mounts")$newline
around_mounts() {
  case $mounts in
    *"$newline$1$newline"*) ;;
    *"$newline$1/"*) for inner in "$1"/* "$1"/.[!.]* "$1"/..?*; do around_mounts "$inner"; done ;;
    *) rm -rf --one-file-system "$1" ;;
  esac
}
wipe() {
  for each in "$@"; do
    if [ -e "$each" ] && [ ! -L "$each" ]; then real=$(readlink -f "$each"); around_mounts "$real"; fi
  done
}`;

export const wipe = (...paths: string[]): Script => sh`wipe ${paths}`;

/**
 * Removes what matches Airlock's own `patterns` in a folder, and then the folder if it is empty. The folder may be the
 * mount point of a disk, and may hold other people's files.
 */
export function wipeIn(folder: string, patterns: string[]): Script {
  const matches = patterns.map((pattern) => sh`${folder}/${new Script(pattern)}`);
  return sh`if [ ! -L ${folder} ]; then wipe ${matches}; rmdir ${folder} 2>/dev/null || true; fi`;
}
