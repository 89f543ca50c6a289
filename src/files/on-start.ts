import { lines, Script, sh } from "../base";
import { scriptFile, type TextFile } from "./managed";
import { UNITS } from "./units";

// A file on disk may differ from what a running process has read. So each unit copies its files as it starts.

export const ON_START = "/etc/airlock/on-start";
/** Holds a folder for each unit, with its files under their whole paths. */
export const AS_STARTED = "/run/airlock-started";
export const UNIT_FOLDERS = ["/usr/lib/systemd/system", "/run/systemd/system", UNITS];

/** Prints every file that a containerd config may import, and perhaps more. */
export const IMPORTS_OF = sh`imports_of() {
  sed -n '/^[[:space:]]*imports[[:space:]]*=/,/]/{s/#.*//;p;}' "$1" 2>/dev/null | tr "\"'" '\n\n' | while read -r pattern; do
    case $pattern in /*) ;; *) pattern=\${1%/*}/$pattern ;; esac
    IFS=; for file in $pattern; do [ ! -f "$file" ] || echo "$file"; done; unset IFS
  done
}`;

const scriptOf = (unit: string): string => `${ON_START}/${unit}.sh`;

/** For `ExecStartPre`: as root, and never a reason for the unit to fail. */
export const onStartCommand = (unit: string): string => `-+/bin/sh ${scriptOf(unit)}`;

/** `importing` is a containerd config, whose imports are copied too, and so is each file in `whole`. */
export function onStartFile(unit: string, paths: string[], importing?: string, whole?: string): TextFile {
  const folder = `${AS_STARTED}/${unit}`;
  const dropIns = new Script(UNIT_FOLDERS.map((each) => `${each}/${unit}.d/*.conf`).join(" "));
  const copy = sh`[ ! -f "$file" ] || cp -L --parents "$file" ${folder}`;
  const script = lines(
    sh`umask 077; rm -rf ${folder}; mkdir -p ${folder}`,
    sh`for file in ${`${UNITS}/${unit}`} ${dropIns} ${paths}; do ${copy}; done`,
    whole !== undefined && sh`for file in ${whole}/*; do ${copy}; done`,
    importing !== undefined && [IMPORTS_OF, sh`imports_of ${importing} | while read -r file; do ${copy}; done`],
  );
  return scriptFile(scriptOf(unit), script.text);
}
