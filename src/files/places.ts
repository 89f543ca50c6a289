/** Where Airlock keeps its own records on a host. Only root can read them. */
export const STATE = "/var/lib/airlock";
export const STAMPS = `${STATE}/stamps`;
export const GENERATIONS = `${STATE}/generations`;
/** The files that a machine had where Airlock puts its own, under their whole paths. */
export const ORIGINALS = `${GENERATIONS}/original`;
/** Programs by digest, from which an installed one is repaired with no bundle. */
export const STORE = `${STATE}/store`;
/** The digest of each program, with the size and times that it had then. */
export const DIGESTS = `${STATE}/digests`;
/** A file here names a unit whose files have changed since it started. */
export const PENDING_RESTARTS = `${STATE}/restart`;
/** Copies of what kubeadm generated, to compare with. */
export const GENERATED = `${STATE}/generated`;
/** Exists from the start of an init or a join until it has succeeded. */
export const ATTEMPT = `${STATE}/attempt`;
/** A node's last known good files, kept from the start of a change until it is healthy again. */
export const CHECKPOINT = `${STATE}/checkpoint`;
export const REPLACED = `${STATE}/replaced`;
export const SET_ASIDE = `${STATE}/set-aside`;
/** Each folder here is a backup. */
export const SNAPSHOTS = `${STATE}/snapshots`;
/** Each file here is a backup that a timer has taken. */
export const BACKUPS = `${STATE}/backups`;
/** How each timer's last run ended, and the key with which backups are copied. */
export const TIMER_RECORDS = `${STATE}/timers`;
/** When `airlock backup` last carried a backup away. */
export const LAST_BACKUP_RECORD = `${GENERATED}/backup/record.json`;
/** A backup that `airlock restore` has brought, from which the next `pulumi up` builds the cluster. */
export const RESTORE = `${STATE}/restore`;
export const READDRESS_RECORD = `${STATE}/readdress.json`;
export const REBOOT_RECORD = `${STATE}/reboot.json`;
/** What `os` has set, and the files that it has replaced. */
export const OS = `${STATE}/os`;
export const OS_RECORD = `${OS}/record.json`;
/** What the survey looks at for it. */
export const OS_WATCHED = `${OS}/watched`;
/** Exists from the start of a change to it until the machine is known to be healthy. */
export const OS_UNDO = `${OS}/undo.sh`;
/** The rules by which a host keeps secrets from the reviewer. They hold those secrets. */
export const MASKS = `${STATE}/masks`;
export const RUN = "/run/airlock";

export const REVIEWER_HOME = "/usr/local/lib/airlock/review";
export const REVIEWER_SUDO = "/etc/sudoers.d/airlock-review";
export const CRICTL_CONFIG = "/etc/crictl.yaml";
export const FSTAB = "/etc/fstab";
export const KUBELET_CERTIFICATE = "/var/lib/kubelet/pki/kubelet-client-current.pem";

export const KUBERNETES = "/etc/kubernetes";
export const MANIFESTS = `${KUBERNETES}/manifests`;
export const PKI = `${KUBERNETES}/pki`;
export const CLUSTER_CA = `${PKI}/ca.crt`;
export const ADMIN_KUBECONFIG = `${KUBERNETES}/admin.conf`;
export const POD_KUBECONFIGS = ["controller-manager", "scheduler"].map((name) => `${KUBERNETES}/${name}.conf`);
/** What control planes share, below `PKI`. Those of etcd are absent where it is external. */
export const SHARED_PKI = ["ca.crt", "ca.key", "sa.key", "sa.pub", "front-proxy-ca.crt", "front-proxy-ca.key"];
export const ETCD_PKI = ["etcd/ca.crt", "etcd/ca.key"];
export const ETCD_DATA = "/var/lib/etcd";
export const KUBELET_DATA = "/var/lib/kubelet";
/** What can lie on a data disk. */
export const DATA_KINDS = ["etcd", "runtime", "kubelet"] as const;
export type DataKind = (typeof DATA_KINDS)[number];
/** A link to /dev/null here keeps systemd from turning any swap on. */
export const SWAP_MASK = "/etc/systemd/system/swap.target";

export const API_SERVER_FOLDER = "/etc/airlock/kubeadm/api-server";
/** The user's own files for the API server. */
export const API_SERVER_FILES = `${API_SERVER_FOLDER}/files`;

export const BIN = "/usr/local/bin";
export const CNI_BIN = "/opt/cni/bin";
export const REGISTRY_BIN = "/usr/local/lib/airlock/bin";

export const KUBELET = "kubelet.service";
export const KUBELET_CONFIG = "/var/lib/kubelet/config.yaml";
export const KUBELET_FLAGS = "/var/lib/kubelet/kubeadm-flags.env";
export const KUBELET_EXTRA_FLAGS = "/etc/airlock/kubeadm/kubelet.env";
export const KUBELET_KUBECONFIG = "/etc/kubernetes/kubelet.conf";

/** In a name, a slash stands for a dot, as in that of the interface `eth0.100`. */
export const sysctlPath = (name: string): string =>
  `/proc/sys/${name.replace(/[./]/g, (each) => (each === "." ? "/" : "."))}`;

/** The CAs and keys that all control planes share, relative to `PKI`. */
export const pkiFiles = (withEtcd: boolean): string[] => [...SHARED_PKI, ...(withEtcd ? ETCD_PKI : [])];
