import { sh } from "../base";
import { scriptFile, type TextFile, yamlFile } from "../files/managed";
import { BIN, CNI_BIN, KUBELET_DATA } from "../files/places";
import { dropInFile } from "../files/units";
import { DRIVERS, mainUnitOf, type RuntimeSettings } from "../runtime/drivers";
import { RUNTIME_FOLDER } from "../runtime/unit-files";
import { type SharedSettings, staticPodsOf } from "./cluster-settings";

// What a node has only if SELinux was on when Airlock set it up.

/** It may have been turned off since. */
export const IS_SELINUX_OFF = sh`[ ! -e /sys/fs/selinux/enforce ]`;

const SCRIPT = `${RUNTIME_FOLDER}/selinux.sh`;
const PROGRAMS = [...DRIVERS.flatMap(({ labelled }) => labelled), "runc"];
const CONFIGS = ["/etc/containerd", "/etc/cni", CNI_BIN.replace(/\/bin$/, "")];
/** Only the folders themselves, since each container's files below them have a label of their own. */
const FOLDERS = [
  "/var/lib/containerd",
  "/run/containerd",
  KUBELET_DATA,
  "/var/lib/kubelet/pods",
  "/var/lib/cni",
  "/var/log/pods",
  "/var/log/containers",
];

/**
 * A runtime may start confined containers only from the domain that its program's label leads to. Policies know these
 * binaries in /usr/bin, so each gets the label that it would have there. That is done at each start, as a relabelling undoes it.
 */
export function selinuxFiles({ kind }: RuntimeSettings): TextFile[] {
  const unit = mainUnitOf(kind);
  const script = sh`if ${IS_SELINUX_OFF}; then exit 0; fi
mkdir -p ${CONFIGS} ${FOLDERS}
restorecon -R ${CONFIGS}
restorecon ${FOLDERS}
for name in ${PROGRAMS}; do [ ! -f ${BIN}/"$name" ] || chcon "$(matchpathcon -n "/usr/bin/$name")" ${BIN}/"$name"; done`;
  const dropIn = dropInFile(`${unit}.d/90-airlock-selinux.conf`, {
    Service: { ExecStartPre: `/bin/sh -eu ${SCRIPT}` },
  });
  return [scriptFile(SCRIPT, script.text), dropIn];
}

/** The static pods read the cluster's keys and write etcd's data, which no confined pod may. The spec's patches come later, and win. */
export function selinuxPatches(settings: SharedSettings, folder: string): TextFile[] {
  const patch = { spec: { securityContext: { seLinuxOptions: { type: "spc_t" } } } };
  return staticPodsOf(settings).map((name) =>
    yamlFile(`${folder}/${name}-selinux+strategic.yaml`, [patch], { mode: "600" }),
  );
}

/** That of containerd and Docker in the reference policy, which is Debian's. */
export const RUNTIME_DOMAIN = "dockerd_t";
/** An unused type, which shows whether the loaded policy has the module. */
const MODULE_MARK = "airlock_module_t";
export const HAS_POLICY_MODULE = sh`printf system_u:object_r:${MODULE_MARK}:s0 > /sys/fs/selinux/context`;
const UNCONFINED = [
  "files_unconfined_type",
  "filesystem_unconfined_type",
  "devices_unconfined_type",
  "corenet_unconfined_type",
  "unconfined_domain_type",
  "kern_unconfined",
];

/**
 * The reference policy confines the runtime itself so tightly that it cannot mount a pod's volumes. This leaves it
 * unconfined, as container-selinux does. What pods may do stays as it is.
 */
export const POLICY_MODULE = [
  `(type ${MODULE_MARK})`,
  `(roletype object_r ${MODULE_MARK})`,
  ...UNCONFINED.map((attribute) => `(typeattributeset ${attribute} (${RUNTIME_DOMAIN}))`),
].join("\n");
