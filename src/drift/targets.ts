import { KUBELET_DATA, KUBERNETES } from "../files/places";
import { withoutLogins } from "../files/redact";
import { KUBEADM_FOLDER } from "../render/kubeadm";
import { DRIVERS } from "../runtime/drivers";
import { RUNTIME_FOLDER } from "../runtime/unit-files";

// What a finding can be about. A new kind of finding is one entry in `KINDS`.
// `drift.accept` matches subjects, so the wording of one that has been released never changes.

/** The columns of a report. */
export const COLUMNS = ["Mirror", "Node images", "Runtime", "Host", "Control plane", "Cluster"] as const;
export type Check = (typeof COLUMNS)[number];

interface Kind<Fields> {
  check: Check | ((fields: Fields) => Check);
  subject(fields: Fields): string;
}

const kind = <Fields>(check: Kind<Fields>["check"], subject: (fields: Fields) => string): Kind<Fields> => ({
  check,
  subject,
});
const single = (check: Check, subject: string): Kind<unknown> => kind(check, () => subject);
const named = (check: Check, word: string): Kind<{ name: string }> => kind(check, ({ name }) => `${word} ${name}`);
const words = (...all: (string | undefined)[]): string => all.filter(Boolean).join(" ");

interface InFile {
  path: string;
  setting?: string;
  /** Set if the file is right, but what a process read from it, or what kubeadm generated, is not. */
  as?: "running" | "generated";
}

function checkOfFile({ path }: InFile): Check {
  const isIn = (folders: string[]): boolean => folders.some((folder) => path.startsWith(`${folder}/`));
  if (isIn([KUBERNETES, KUBELET_DATA, KUBEADM_FOLDER])) return "Control plane";
  // containerd may import a file from anywhere.
  return isIn([RUNTIME_FOLDER, ...DRIVERS.flatMap(({ folders }) => folders)]) || path.endsWith(".toml")
    ? "Runtime"
    : "Host";
}

export const LAST_BACKUP = "its last backup";

const KINDS = {
  file: kind(
    checkOfFile,
    ({ path, setting = "", as }: InFile) => `${path} ${withoutLogins(setting)}`.trim() + (as ? `, as ${as}` : ""),
  ),
  unit: kind("Host", ({ name, when }: { name: string; when?: "at boot" | "since its files changed" }) =>
    words(name, when),
  ),
  swap: kind("Host", ({ name, when }: { name: string; when?: "at boot" }) => words("swap", name, when)),
  firewallRule: kind("Host", ({ program, rule }: { program: string; rule: string }) => `${program} rule ${rule}`),
  kernelModule: named("Host", "kernel module"),
  sysctl: named("Host", "sysctl"),
  hostsEntry: named("Host", "hosts entry"),
  trustedCa: named("Host", "trusted CA"),
  route: named("Host", "route to"),
  selinuxModule: named("Host", "SELinux module"),
  package: named("Host", "package"),
  stagedProgram: named("Host", "staged copy of"),
  oldMirror: named("Host", "the old mirror"),
  mount: named("Host", "the disk of"),
  reboot: single("Host", "its last boot"),
  hostCheck: named("Host", "host check"),
  backup: named("Host", "the backup of"),
  upgradeSnapshot: single("Host", "a snapshot for this upgrade"),
  kubernetesVersion: single("Host", "its version of Kubernetes"),
  lastRun: single("Host", "the last pulumi up on this node"),
  virtualAddress: single("Host", "the virtual address"),
  keepalivedCheck: single("Host", "keepalived's check of the API server"),

  runtime: kind("Runtime", ({ name }: { name: string }) => name),
  runtimeGeneration: single("Runtime", "the active runtime generation"),

  tag: named("Mirror", "tag"),
  image: named("Node images", "image"),
  pin: kind("Node images", ({ name }: { name: string }) => `image ${name} pin`),
  stalePin: kind("Node images", ({ digest }: { digest: string }) => `image ${digest}, which nothing needs`),
  pod: kind("Node images", ({ namespace, name, container }: { namespace: string; name: string; container?: string }) =>
    words(`pod ${namespace}/${name}`, container),
  ),

  certificate: named("Control plane", "certificate"),
  servingRequest: single("Control plane", "its kubelet's request for a serving certificate"),
  signingRequest: named("Control plane", "certificate request"),
  staticPod: named("Control plane", "static pod"),
  kubeadmSettings: kind(
    "Control plane",
    ({ name }: { name: string }) => `the settings that ${name} was generated from`,
  ),
  lastBackup: single("Control plane", LAST_BACKUP),
  timerRun: named("Control plane", "the last run of"),
  etcdMember: single("Control plane", "its etcd member"),
  etcdPatch: single("Control plane", "its etcd, on the way to the next minor"),

  membership: named("Cluster", "membership of"),
  node: single("Cluster", "its Node"),
  scheduling: single("Cluster", "its Node's scheduling"),
  label: named("Cluster", "label"),
  taint: named("Cluster", "taint"),
  otherNode: named("Cluster", "Node"),
  storedSecrets: single("Cluster", "its stored Secrets"),
  workloadImage: named("Cluster", "workload image"),
  poolObject: named("Cluster", "the pools'"),
  systemObject: kind("Cluster", ({ name, setting }: { name: string; setting?: string }) =>
    words("kube-system", name, setting),
  ),
  addonObject: kind("Cluster", ({ addon, name, setting }: { addon: string; name: string; setting?: string }) =>
    words("add-on", addon, name, setting),
  ),
};

type Kinds = typeof KINDS;

export type Target = { [K in keyof Kinds]: { kind: K } & Parameters<Kinds[K]["subject"]>[0] }[keyof Kinds];

export function describeTarget(target: Target): { check: Check; subject: string } {
  const { check, subject } = KINDS[target.kind] as Kind<Target>;
  return { check: typeof check === "string" ? check : check(target), subject: subject(target) };
}

/** Whether it is about one of these units running. */
export const isAboutUnit = (target: Target, units: string[]): boolean =>
  target.kind === "unit" && !target.when && units.includes(target.name);
