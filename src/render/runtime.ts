import { fingerprint } from "../base";
import { type Binary, type HostConfig, linesFile, type ManagedFile, type TextFile } from "../files/managed";
import { onStartCommand, onStartFile } from "../files/on-start";
import { BIN, KUBELET, KUBELET_CONFIG, KUBELET_EXTRA_FLAGS, KUBELET_FLAGS, KUBELET_KUBECONFIG } from "../files/places";
import { AT_BOOT, unitFile } from "../files/units";
import type { NodeImage } from "../images/preload";
import { HOSTS_FOLDER } from "../runtime/containerd/config";
import { DAEMONS, mainUnitOf, RUNTIMES, type RuntimeKind, type RuntimeSettings, unitsOf } from "../runtime/drivers";
import { proxyFile, RUNTIME_FOLDER } from "../runtime/unit-files";
import { selinuxFiles } from "./selinux";

export const MODULES = ["overlay", "br_netfilter"];
export const SYSCTLS: Record<string, string> = {
  "net.ipv4.ip_forward": "1",
  "net.bridge.bridge-nf-call-iptables": "1",
};
export const MODULES_FILE = "/etc/modules-load.d/airlock.conf";
/** Named to be read last, since hardening guides turn forwarding off in `99-sysctl.conf`. */
const SYSCTL_FILE = "/etc/sysctl.d/99-zz-airlock.conf";

/** Files that running daemons depend on, so they change together, during the node's step of a rollout. */
export interface Generation {
  id: string;
  files: ManagedFile[];
  /** The digests of the images that stay pinned once it is active. */
  pins?: string[];
  /** Of a staged one: those images, for a runtime whose storage moves. */
  images?: NodeImage[];
  /** Whether it confines pods by SELinux. */
  selinux?: true;
}

/** By path, the unit of each program that runs for as long as the node does. */
const UNIT_OF = new Map([[`${BIN}/kubelet`, KUBELET], ...DAEMONS.map(({ path, unit }) => [path, unit] as const)]);

/** A fingerprint of the daemons' binaries. A node is drained before one of them changes. */
export function daemonsId(programs: Binary[]): string {
  return fingerprint(programs.flatMap(({ path, digest }) => (UNIT_OF.has(path) ? digest : [])).sort());
}

function kubeletUnit(kind: RuntimeKind): TextFile {
  const needs = ["network-online.target", ...unitsOf(kind)].join(" ");
  const flags = [
    "--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf",
    `--kubeconfig=${KUBELET_KUBECONFIG}`,
    `--config=${KUBELET_CONFIG}`,
    "$KUBELET_KUBEADM_ARGS",
    "$KUBELET_EXTRA_ARGS",
  ];
  return unitFile(KUBELET, {
    Unit: {
      Description: "kubelet, installed by Airlock",
      Wants: needs,
      After: needs,
      ConditionPathExists: KUBELET_CONFIG,
      StartLimitIntervalSec: "0",
    },
    Service: {
      EnvironmentFile: [`-${KUBELET_FLAGS}`, `-${KUBELET_EXTRA_FLAGS}`],
      // The kubelet brings the login that it finds there.
      ...(!RUNTIMES[kind].images.keepsLogin && { WorkingDirectory: RUNTIME_FOLDER }),
      ExecStartPre: onStartCommand(KUBELET),
      ExecStart: `${BIN}/kubelet ${flags.join(" ")}`,
      Restart: "always",
      RestartSec: "5",
    },
    ...AT_BOOT,
  });
}

/** From the settings and not the text, so that a release which words a file differently starts no rollout. */
export function generationId(all: RuntimeSettings): string {
  const { kind, version, sandboxImage, settings, programs, mirror, adopted, proxy, pinned } = all;
  const trust = mirror && RUNTIMES[kind].startupMirrorSettings(mirror);
  const proxying = proxy && [proxy, mirror?.url, ...(mirror?.fallbacks ?? [])];
  return fingerprint({ kind, version, sandboxImage, settings, programs, trust, adopted, pinned, proxy: proxying });
}

export function generationFiles(settings: RuntimeSettings): ManagedFile[] {
  const { kind, programs, selinux } = settings;
  return [
    ...programs.map((program) => {
      const unit = UNIT_OF.get(program.path);
      return { ...program, mode: "755", restarts: unit ? [unit] : undefined };
    }),
    ...RUNTIMES[kind].files(settings),
    proxyFile(settings, mainUnitOf(kind)),
    ...(selinux ? selinuxFiles(settings) : []),
    kubeletUnit(kind),
    onStartFile(KUBELET, [KUBELET_CONFIG, KUBELET_FLAGS]),
  ];
}

export function renderGeneration(settings: RuntimeSettings): Generation {
  return { id: generationId(settings), files: generationFiles(settings), selinux: settings.selinux };
}

/** The files that can change at any time with nothing disturbed. */
function hostFiles({ kind, mirror }: RuntimeSettings): TextFile[] {
  const sysctls = Object.entries(SYSCTLS).map(([key, value]) => `${key} = ${value}`);
  return [
    linesFile(MODULES_FILE, MODULES, { shared: true }),
    linesFile(SYSCTL_FILE, sysctls, { shared: true, dropIns: "sysctl" }),
    ...RUNTIMES[kind].mirrorFiles(mirror),
  ];
}

/** All that a node holds with `generation` in use. */
export function renderRuntime(settings: RuntimeSettings, generation: Generation): HostConfig {
  return {
    files: [...hostFiles(settings), ...generation.files],
    units: unitsOf(settings.kind),
    sharedFolders: [HOSTS_FOLDER],
  };
}
