import { lines, memo, Script, sh } from "../../base";
import { SYSCTL_FOLDERS } from "../../drift";
import { AS_STARTED, IMPORTS_OF, ON_START, UNIT_FOLDERS } from "../../files/on-start";
import * as at from "../../files/places";
import { UNITS } from "../../files/units";
import { ORIGINS } from "../../images/downloads";
import { listContainers } from "../../kube/containers";
import { kubectl, SYSTEM_OBJECTS } from "../../kube/objects";
import { SERVING_REQUESTS } from "../../kube/signing-requests";
import { EXTERNAL_ETCD_FOLDER } from "../../render/control-plane";
import { FIREWALLD } from "../../render/firewall";
import { KUBEADM_FOLDER, PATCHES } from "../../render/kubeadm";
import { CNI_CONFIG, NETWORK_FOLDER, NETWORK_UNIT, NODE_SCRIPT, POD_ROUTES_UNIT } from "../../render/network";
import { REGISTRY_FOLDER, REGISTRY_UNITS } from "../../render/registry";
import { MODULES_FILE, SYSCTLS } from "../../render/runtime";
import { TIMER_FOLDER, TIMER_UNITS } from "../../render/timers";
import { ADDRESS_FOLDER, ADDRESS_UNIT } from "../../render/virtual-address";
import { CONTAINERD_CONFIG } from "../../runtime/containerd/config";
import type { RuntimeDriver } from "../../runtime/driver";
import { DAEMONS, DRIVERS, mainUnitOf, RUNTIME_KINDS, RUNTIME_UNITS, RUNTIMES } from "../../runtime/drivers";
import { RUNTIME_FOLDER } from "../../runtime/unit-files";
import { IPV6_SYSCTLS, OTHER_PLUGINS } from "../../spec/names";
import { DIGEST_FUNCTIONS } from "../binaries/digests";
import { FETCH_TOOLS } from "../binaries/fetch";
import { CHECK_PROBES } from "../checks/all";
import { diskState } from "../os/disks";
import { permissions } from "../os/permissions";
import { rebootState } from "../os/reboot";
import { osState } from "../os/settings/state";
import { swapAtBoot } from "../os/swap";
import { HOST_TOOLS, NODE_TOOLS, sudoRs } from "../os/systems";
import { keepalivedState } from "../os/virtual-address";
import { maskState } from "../reviewer/masks";
import { registryImages } from "../runtime/registry-image";
import { kubeletServing } from "./kubelet-serving";
import { firstLine } from "./probe";
import { scheduledBackups } from "./scheduled-backups";
import { STATIC_POD_SECTIONS } from "./static-pods";

export const MAX_FILE_BYTES = 2 ** 20;
const ALL_UNITS = [
  ...RUNTIME_UNITS,
  at.KUBELET,
  NETWORK_UNIT,
  POD_ROUTES_UNIT,
  ADDRESS_UNIT,
  ...REGISTRY_UNITS,
  ...TIMER_UNITS,
];

/** A host may hold a copy of the script from another release. Raise this if a section changes, but not for a new one. */
export const SURVEY_FORMAT = "2";

/** The program of each unit that reads its files only as it starts. */
export const UNIT_PROGRAMS: Record<string, string> = {
  ...Object.fromEntries(DAEMONS.map(({ unit, path }) => [unit, path])),
  [at.KUBELET]: `${at.BIN}/kubelet`,
  ...Object.fromEntries(REGISTRY_UNITS.map((unit) => [unit, `${at.REGISTRY_BIN}/registry`])),
};

const within = (folders: string[], pattern: string = "*"): string[] => folders.map((folder) => `${folder}/${pattern}`);

/** Airlock's own patterns, which the shell must expand. */
const TEXT_FILES = new Script(
  [
    ...[MODULES_FILE, CNI_CONFIG, at.KUBELET_CONFIG, at.KUBELET_FLAGS, at.FSTAB, at.CRICTL_CONFIG],
    ...[at.KUBELET_KUBECONFIG, at.ADMIN_KUBECONFIG, at.ATTEMPT, at.REVIEWER_SUDO, at.READDRESS_RECORD],
    ...ALL_UNITS.flatMap((unit) => [`${UNITS}/${unit}`, ...within(UNIT_FOLDERS, `${unit}.d/*.conf`)]),
    ...within([KUBEADM_FOLDER, PATCHES, at.API_SERVER_FOLDER, NETWORK_FOLDER, REGISTRY_FOLDER, ON_START, at.MANIFESTS]),
    ...within([EXTERNAL_ETCD_FOLDER, ADDRESS_FOLDER, at.API_SERVER_FILES]),
    ...[...at.POD_KUBECONFIGS, `${at.RESTORE}/*.json`, `${at.CHECKPOINT}/record.json`],
    ...[at.OS_RECORD, at.OS_WATCHED, at.OS_UNDO],
    ...within([RUNTIME_FOLDER, TIMER_FOLDER]),
    ...within([at.TIMER_RECORDS], "*.json"),
    ...DRIVERS.flatMap(({ config, surveyed, certificates }) => [
      config,
      at.ORIGINALS + config,
      `${certificates}/*/airlock.crt`,
      ...surveyed,
    ]),
    ...within([at.STAMPS, at.GENERATIONS, at.PENDING_RESTARTS, `${at.GENERATED}/*`]),
    ...within([at.REVIEWER_HOME, `${at.REVIEWER_HOME}/.ssh`]),
    ...within([at.PKI, `${at.PKI}/etcd`], "*.crt"),
    ...within([`${FIREWALLD}/*`], "airlock-*.xml"),
    ...within(SYSCTL_FOLDERS, "[!0-8]*.conf"),
    ...[3, 4, 5, 6].map((depth) => `${AS_STARTED}${"/*".repeat(depth + 1)}`),
  ].join(" "),
);
const PROGRAMS = [
  ...Object.values(ORIGINS).flatMap(({ folder, programs }) => programs.map((name) => `${folder}/${name}`)),
  ...OTHER_PLUGINS.map((name) => `${at.CNI_BIN}/${name}`),
];

export const section = (name: string, body: Script): Script =>
  sh`printf '%s\0' ${name}; { ${body}; } 2>/dev/null; printf '\0'`;

/** For sysctls that are numbers. One process reads them all. */
export function sysctlSections(keys: string[]): Script {
  const numberAt = (mark: string): Script =>
    sh`case $sysctls in *${mark}*) line=\${sysctls#*${mark}}; echo "\${line%%[!0-9-]*}" ;; esac`;
  return lines(
    sh`sysctls=$(grep -Hs '' ${keys.map(at.sysctlPath)})`,
    keys.map((key) => section(`sysctl ${key}`, numberAt(`${at.sysctlPath(key)}:`))),
  );
}

/** Describes the text files, and leaves their paths in `"$@"`. */
const LIST_TEXTS = sh`${IMPORTS_OF}
set --; for file in ${TEXT_FILES}; do [ -f "$file" ] && set -- "$@" "$file"; done
IFS='
'; for file in $(unset IFS; imports_of ${CONTAINERD_CONFIG}); do set -- "$@" "$file"; done; unset IFS
[ $# -eq 0 ] || stat -L --printf 'text %n\0%a %U:%G %s\0' "$@"`;

/** What differs between the usual survey and the reviewer's. */
export interface SurveyKind {
  format: string;
  /** Prints the files in `"$@"`. */
  texts: Script;
  /** Fails if the cluster's objects may not be printed. */
  mayShowObjects: Script;
}

const IN_CLEAR: SurveyKind = {
  format: SURVEY_FORMAT,
  // All files go through one pipe and are split again by size, since a process for each is slow.
  texts: section("texts", sh`head -qc ${MAX_FILE_BYTES} "$@" | base64`),
  mayShowObjects: sh`:`,
};

const DIGESTS = sh`set --; for file in ${PROGRAMS} ${at.STORE}/*/*; do [ -f "$file" ] && set -- "$@" "$file"; done
[ $# -eq 0 ] || stat -L -c '%a %U:%G|%s %y %z|%n' "$@" | while IFS='|' read -r owned signed file; do
  printf 'program %s\0%s ' "$file" "$owned"; digest_of "$file" "$signed"; printf '\0signature %s\0%s\0' "$file" "$signed"
done`;

/** systemd rescans its folders for each unknown unit, so only ask about units that have a file or are running. */
const UNIT_STATES = sh`set -- /etc/systemd/system*/ /run/systemd/system*/ /run/systemd/generator*/ /run/systemd/transient /usr/local/lib/systemd/system /usr/lib/systemd/system /lib/systemd/system
folders=$*; set --; for unit in ${ALL_UNITS}; do
  for file in $folders; do [ ! -e "$file/$unit" ] && [ ! -L "$file/$unit" ] || { set -- "$@" "$unit"; continue 2; }; done
  [ ! -L "/run/systemd/units/invocation:$unit" ] || set -- "$@" "$unit"
done
units=$(systemctl show -p MainPID,Id,LoadState,ActiveState,UnitFileState dbus.service "$@"); printf %s "$units"`;

/** A running program is hashed only if it is no longer the file at its path. It sets `$runtime` and `$bus` for the probes. */
const RUNNING = sh`pid='' id=''; for line in $units; do
  case $line in MainPID=*) pid=\${line#*=} ;; Id=*) id=\${line#*=} ;; esac
  [ -n "$pid" ] && [ -n "$id" ] || continue
  case $id in ${Object.entries(UNIT_PROGRAMS).map(([unit, path]) => sh`${unit}) file=${path} ;;`)} *) file= ;; esac
  case $id in ${RUNTIME_KINDS.map((kind) => sh`${mainUnitOf(kind)}) [ "$pid" = 0 ] || runtime=$pid ;;`)} dbus*) bus=$pid ;; esac
  if [ -f "$file" ] && [ -e "/proc/$pid/exe" ] && ! [ "/proc/$pid/exe" -ef "$file" ]; then
    printf 'running %s\0' "$id"; sha256sum < "/proc/$pid/exe"; printf '\0'
  fi
  pid='' id=''
done`;

const STAMPED_KIND = sh`kind=containerd line=; read -r line < ${`${at.STAMPS}/runtime.json`}
for each in ${RUNTIME_KINDS}; do case $line in *'"runtime":"'"$each"'"'*) kind=$each ;; esac; done; echo "$kind"`;

/** The probes of the host checks and of repairs. Several checks may share one. */
const PROBE_SCRIPTS: Record<string, Script> = Object.assign(
  {},
  ...[
    ...CHECK_PROBES,
    sudoRs,
    swapAtBoot,
    keepalivedState,
    rebootState,
    diskState,
    osState,
    permissions,
    kubeletServing,
    maskState,
    scheduledBackups,
    registryImages,
  ].map(({ scripts }) => scripts),
);

function clusterSections(address: string, { mayShowObjects }: SurveyKind): Script {
  const ask = kubectl(address, 3);
  return lines(
    sh`if [ -f ${at.ADMIN_KUBECONFIG} ] && ${mayShowObjects}; then`,
    section("nodes", sh`timeout 5 ${ask} get --raw /api/v1/nodes && answered=yes`),
    section("objects", sh`[ -n "\${answered-}" ] && timeout 5 ${ask} get ${SYSTEM_OBJECTS} --ignore-not-found -o json`),
    section("requests", sh`[ -n "\${answered-}" ] && timeout 5 ${ask} get --raw ${SERVING_REQUESTS}`),
    section("containers", sh`[ -n "\${answered-}" ] && timeout 20 ${listContainers(kubectl(address, 15))} && echo end`),
    sh`fi`,
  );
}

function hostSections({ format, texts }: SurveyKind): Script {
  const byKind = (pick: (driver: RuntimeDriver) => Script): Script =>
    sh`case $kind in ${RUNTIME_KINDS.map((kind) => sh`${kind}) ${pick(RUNTIMES[kind])} ;;`)} esac`;

  return lines(
    sh`set +e; line=`,
    DIGEST_FUNCTIONS,
    section("format", sh`echo ${format}`),
    section("machine-id", firstLine("/etc/machine-id")),
    section("architecture", sh`uname -m`),
    section(
      "tools",
      sh`for tool in ${HOST_TOOLS} ${NODE_TOOLS} ${FETCH_TOOLS} ${DRIVERS.flatMap(({ images }) => images.loader.tools ?? [])} keepalived tar gzip age ssh ssh-keygen; do command -v "$tool" >/dev/null && echo "$tool"; done`,
    ),
    section(
      "present",
      sh`for path in /run/systemd/system /etc/resolv.conf ${`${at.ETCD_DATA}/member`} ${at.SWAP_MASK}; do [ -e "$path" ] && echo "$path"; done`,
    ),
    section("addresses", sh`ip -o address show scope global`),
    section("routes", sh`ip -4 route show; ip -6 route show`),
    section(
      "rules",
      sh`[ -f ${NODE_SCRIPT} ] && grep -oE '^ip6?tables -w -t nat' ${NODE_SCRIPT} | while read -r program _; do "$program" -w 3 -t nat -S POSTROUTING; "$program" -w 3 -S FORWARD; done`,
    ),
    section("swaps", sh`while read -r line _; do echo "$line"; done < /proc/swaps`),
    section(
      "modules",
      sh`while read -r _ line; do [ "$line" != overlay ] || echo overlay; done < /proc/filesystems; [ -d /proc/sys/net/bridge ] && echo br_netfilter`,
    ),
    sysctlSections(Object.keys({ ...SYSCTLS, ...IPV6_SYSCTLS })),
    section("units", UNIT_STATES),
    RUNNING,
    Object.entries(PROBE_SCRIPTS).map(([name, body]) => section(name, body)),
    section("kind", STAMPED_KIND),
    section("images", sh`${byKind(({ images }) => images.list)} && listed=yes`),
    // A slow image listing does not mean that the runtime needs a restart.
    section("runtime", sh`{ [ -n "\${listed-}" ] || ${byKind(({ ping }) => ping)} >/dev/null; } && echo answers`),
    section(
      "kubelet-certificate",
      sh`[ -f ${at.KUBELET_CERTIFICATE} ] && sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' ${at.KUBELET_CERTIFICATE}`,
    ),
    STATIC_POD_SECTIONS,
    LIST_TEXTS,
    sh`[ $# -eq 0 ] || { ${texts}; }`,
    DIGESTS,
  );
}

const HOST_SECTIONS = new Map<SurveyKind, Script>();

/** Prints sections, each a name and a text that both end in NUL. It writes nothing on the host. */
export function surveyScript(address: string, withApi: boolean, kind: SurveyKind = IN_CLEAR): Script {
  return lines(
    memo(HOST_SECTIONS, kind, () => hostSections(kind)),
    withApi && clusterSections(address, kind),
    // Last, so that it is fresh when it arrives.
    section("clock", sh`date +%s`),
    sh`exit 0`,
  );
}
