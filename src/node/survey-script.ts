import { BIN, ORIGINS } from "../images/packages";
import { CONTAINERD, CONTAINERD_CONFIG, HOSTS_FOLDER, MIRROR_CA } from "../render/containerd";
import { UNITS } from "../render/files";
import { KUBEADM_FOLDER, PATCHES } from "../render/kubeadm";
import { CNI_CONFIG, NETWORK_FOLDER, NETWORK_UNIT, POD_ROUTES_UNIT } from "../render/network";
import { REGISTRY_FOLDER, REGISTRY_UNITS } from "../render/registry";
import {
  KUBELET,
  KUBELET_CONFIG,
  KUBELET_FLAGS,
  KUBELET_KUBECONFIG,
  MODULES_FILE,
  SYSCTL_FILE,
  SYSCTLS,
} from "../render/runtime";
import { lines, Script, sh } from "../render/shell";
import { kubectl, SYSTEM_OBJECTS } from "./kubectl";
import * as at from "./places";

export const MAX_FILE_BYTES = 2 ** 20;
export const NODE_TOOLS = ["ip", "iptables", "mount", "nsenter"];
export const HOST_TOOLS = ["systemctl", "systemd-run", "sha256sum", "base64"];
const ALL_UNITS = [CONTAINERD, KUBELET, NETWORK_UNIT, POD_ROUTES_UNIT, ...REGISTRY_UNITS];

/** Airlock's own patterns, which the shell must expand. */
const TEXT_FILES = new Script(
  [
    ...[MODULES_FILE, SYSCTL_FILE, CONTAINERD_CONFIG, MIRROR_CA, CNI_CONFIG, KUBELET_CONFIG, KUBELET_FLAGS],
    ...[KUBELET_KUBECONFIG, at.ADMIN_KUBECONFIG, at.CLUSTER_CA, at.ATTEMPT, `${HOSTS_FOLDER}/*/hosts.toml`],
    ...ALL_UNITS.map((unit) => `${UNITS}/${unit}`),
    ...[KUBEADM_FOLDER, PATCHES, NETWORK_FOLDER, REGISTRY_FOLDER, at.MANIFESTS].map((folder) => `${folder}/*`),
    ...[at.STAMPS, at.GENERATIONS, at.PENDING_RESTARTS, `${at.GENERATED}/*`].map((folder) => `${folder}/*`),
  ].join(" "),
);
const PROGRAMS = Object.values(ORIGINS).flatMap(({ folder, programs }) => programs.map((name) => `${folder}/${name}`));

/**
 * Hashing every program would take seconds. A recorded digest stands while the file's size and times do, and
 * no write or rename leaves the change time as it was.
 */
export const DIGEST_FUNCTIONS = sh`signature() { stat -L -c '%s %y %z' "$1"; }
record_of() { rest=$1 record=; while [ "$rest" != "\${rest#*/}" ]; do record=$record\${rest%%/*}_ rest=\${rest#*/}; done; record=${at.DIGESTS}/$record$rest; }
digest_of() {
  record_of "$1"
  if [ -f "$record" ] && read -r sum seen < "$record" && [ "$seen" = "$(signature "$1")" ]; then echo "$sum"
  else sum=$(sha256sum < "$1"); echo "sha256:\${sum%% *}"; fi
}
remember() { record_of "$1"; mkdir -p ${at.DIGESTS}; echo "$2 $(signature "$1")" > "$record"; }`;

/** Prints sections, each a name and a text that both end in NUL. It writes nothing on the host. */
export function surveyScript(address: string, withApi: boolean): Script {
  const section = (name: string, body: Script): Script =>
    sh`printf '%s\0' ${name}; { ${body}; } 2>/dev/null; printf '\0'`;
  const ctr = (seconds: number): Script =>
    sh`[ -S /run/containerd/containerd.sock ] && timeout ${seconds} ${`${BIN}/ctr`} --connect-timeout 2s -n k8s.io`;
  const ask = kubectl(address, 3);
  return lines(
    sh`set +e`,
    DIGEST_FUNCTIONS,
    section("machine-id", sh`cat /etc/machine-id`),
    section("architecture", sh`uname -m`),
    section(
      "tools",
      sh`for tool in ${HOST_TOOLS} ${NODE_TOOLS}; do command -v "$tool" >/dev/null && echo "$tool"; done`,
    ),
    section(
      "present",
      sh`for path in /run/systemd/system /etc/resolv.conf ${`${at.ETCD_DATA}/member`}; do [ -e "$path" ] && echo "$path"; done`,
    ),
    section("addresses", sh`ip -o -4 address show`),
    section("routes", sh`ip -4 route show`),
    section(
      "rules",
      sh`[ -f ${`${UNITS}/${NETWORK_UNIT}`} ] && iptables -w 3 -t nat -S POSTROUTING && iptables -w 3 -S FORWARD`,
    ),
    section("swaps", sh`tail -n +2 /proc/swaps`),
    section(
      "modules",
      sh`case $(cat /proc/filesystems) in *overlay*) echo overlay ;; esac; [ -d /proc/sys/net/bridge ] && echo br_netfilter`,
    ),
    Object.keys(SYSCTLS).map((key) => section(`sysctl ${key}`, sh`cat ${`/proc/sys/${key.replaceAll(".", "/")}`}`)),
    section("units", sh`systemctl show -p Id,LoadState,ActiveState,UnitFileState ${ALL_UNITS}`),
    section("images", sh`${ctr(20)} images list && listed=yes`),
    // A list that is slow to come does not mean a runtime that needs a restart.
    section("runtime", sh`{ [ -n "\${listed-}" ] || { ${ctr(5)} version >/dev/null; }; } && echo answers`),
    sh`set --; for file in ${TEXT_FILES}; do [ -f "$file" ] || continue
  set -- "$@" "$file"; printf 'text %s\0' "$file"; head -c ${MAX_FILE_BYTES} "$file" | base64; printf '\0'
done
for file in ${PROGRAMS} ${at.STORE}/*/*; do [ -f "$file" ] || continue
  set -- "$@" "$file"; printf 'digest %s\0' "$file"; digest_of "$file"; printf '\0'
done
[ $# -eq 0 ] || stat -L --printf 'stat %n\0%a %U %G %s\0' "$@"`,
    withApi &&
      lines(
        sh`if [ -f ${at.ADMIN_KUBECONFIG} ]; then`,
        section("nodes", sh`timeout 5 ${ask} get --raw /api/v1/nodes && answered=yes`),
        section(
          "objects",
          sh`[ -n "\${answered-}" ] && timeout 5 ${ask} get ${SYSTEM_OBJECTS} --ignore-not-found -o json`,
        ),
        sh`fi`,
      ),
    sh`exit 0`,
  );
}
