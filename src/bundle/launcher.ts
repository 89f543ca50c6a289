import { posix } from "node:path";
import { hexOf, lines, type Script, sh } from "../base";
import type { LockedFile } from "../images/lock";
import { LOCK_FILE, SIGNATURE_FILE } from "./bundle";

export interface LauncherInputs {
  cluster: string;
  /** As `uname -sm` may print it. */
  machines: string[];
  node: LockedFile;
  pulumi: LockedFile;
  /** By the folder in which Pulumi looks for each. */
  plugins: [string, LockedFile][];
  npmPackages: LockedFile;
  project: LockedFile;
  /** Where the spec expects them, inside the project. */
  bundle: string;
  lock: string;
}

const FUNCTIONS = sh`fail() { echo "run: $*" >&2; exit 1; }
checked() {
  blob=$bundle/blobs/sha256/$1
  [ -f "$blob" ] || fail "the bundle lacks $1; if it is a delta, merge it into its base first"
  if command -v sha256sum >/dev/null; then sum=$(sha256sum < "$blob"); else sum=$(shasum -a 256 < "$blob"); fi
  [ "\${sum%% *}" = "$1" ] || fail "$blob is damaged; copy the bundle again"
}
unpack() {
  [ "$(cat "$2/.unpacked" 2>/dev/null)" != "$1" ] || return 0
  checked "$1"
  echo "run: unpacking $2" >&2
  rm -rf "$2.new"; mkdir -p "$2.new"
  tar -xzof "$blob" -C "$2.new" --strip-components "$3"
  echo "$1" > "$2.new/.unpacked"
  rm -rf "$2"; mv "$2.new" "$2"
}
place() {
  mkdir -p "$(dirname "$project/$2")"
  if [ -e "$project/$2" ] && ! cmp -s "$1" "$project/$2"; then
    mkdir -p "$(dirname "$home/replaced/$now/$2")"; mv "$project/$2" "$home/replaced/$now/$2"
    echo "run: the earlier $2 is in $home/replaced/$now" >&2
  fi
  cp -pP "$1" "$project/$2"
}`;

/** The script at the top of a bundle that sets up the operator's machine from it, and runs a command there. */
export function renderLauncher(inputs: LauncherInputs): string {
  const hex = ({ digest }: LockedFile): string => hexOf(digest);
  const unpack = (file: LockedFile, folder: Script, strip: number): Script =>
    sh`unpack ${hex(file)} ${folder} ${strip}`;
  return `${
    lines(
      sh`#!/bin/sh
# Usage: sh run COMMAND...   such as: sh run pulumi up
# Unpacks Node, Pulumi and the project from this bundle, and runs a command in the project. It needs no network.
set -eu
bundle=$(cd "$(dirname "$0")" && pwd)
home=\${AIRLOCK_HOME:-$HOME/airlock/}
[ -n "\${AIRLOCK_HOME-}" ] || home=$home${inputs.cluster}
mkdir -p "$home"; home=$(cd "$home" && pwd)
project=$home/project now=$(date +%Y%m%dT%H%M%S)`,
      FUNCTIONS,
      sh`[ $# -gt 0 ] || fail "name a command, such as: sh $0 pulumi up"
for machine in ${inputs.machines} ''; do [ "$machine" != "$(uname -sm)" ] || break; done
[ -n "$machine" ] || fail "this bundle's programs are for" ${inputs.machines[0] ?? ""} "and this is $(uname -sm)"`,
      unpack(inputs.node, sh`"$home/node"`, 1),
      unpack(inputs.pulumi, sh`"$home/pulumi"`, 1),
      inputs.plugins.map(([folder, file]) => unpack(file, sh`"$home/pulumi-home/plugins/"${folder}`, 0)),
      unpack(inputs.npmPackages, sh`"$project/node_modules"`, 1),
      sh`if [ "$(cat "$home/.project" 2>/dev/null)" != ${hex(inputs.project)} ]; then`,
      unpack(inputs.project, sh`"$home/as-bundled"`, 0),
      sh`(cd "$home/as-bundled" && find . ! -type d ! -name .unpacked) | while IFS= read -r name; do
  place "$home/as-bundled/$name" "\${name#./}"
done
echo ${hex(inputs.project)} > "$home/.project"
fi
place "$bundle/"${LOCK_FILE} ${inputs.lock}
[ ! -f "$bundle/"${SIGNATURE_FILE} ] || place "$bundle/"${SIGNATURE_FILE} ${`${inputs.lock}.sig`}
mkdir -p "$home/state" "$project/"${posix.dirname(inputs.bundle)}
if [ -L "$project/"${inputs.bundle} ] || [ ! -e "$project/"${inputs.bundle} ]; then ln -sfn "$bundle" "$project/"${inputs.bundle}; fi
export PATH="$home/node/bin:$home/pulumi:$project/node_modules/.bin:$PATH" PULUMI_HOME="$home/pulumi-home"
export PULUMI_BACKEND_URL="\${PULUMI_BACKEND_URL:-file://$home/state}"
export PULUMI_SKIP_UPDATE_CHECK=true PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION=true
cd "$project"
exec "$@"`,
    ).text
  }\n`;
}
