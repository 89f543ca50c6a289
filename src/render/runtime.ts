import type { Program } from "../images/lock";
import { BIN } from "../images/packages";
import { fieldOf, fingerprint, ifKnown, type Tree } from "../spec/data";
import type { RuntimeSpec } from "../spec/schema";
import {
  CONTAINERD,
  CONTAINERD_CONFIG,
  containerdConfig,
  containerdDropIn,
  containerdUnit,
  HOSTS_FOLDER,
  type MirrorTrust,
  mirrorFiles,
  PROXY_FILE,
  proxyFile,
  startupLogins,
  withOurPlugins,
} from "./containerd";
import { AT_BOOT, type HostConfig, linesFile, type ManagedFile, type TextFile, unitFile } from "./files";
import { onStartCommand, onStartFile } from "./on-start";

export const KUBELET = "kubelet.service";
export const KUBELET_CONFIG = "/var/lib/kubelet/config.yaml";
export const KUBELET_FLAGS = "/var/lib/kubelet/kubeadm-flags.env";
export const KUBELET_EXTRA_FLAGS = "/etc/airlock/kubeadm/kubelet.env";
export const KUBELET_KUBECONFIG = "/etc/kubernetes/kubelet.conf";
export const MODULES = ["overlay", "br_netfilter"];
export const SYSCTLS: Record<string, string> = {
  "net.ipv4.ip_forward": "1",
  "net.bridge.bridge-nf-call-iptables": "1",
};
export const MODULES_FILE = "/etc/modules-load.d/airlock.conf";
/** Named to be read last, since hardening guides turn forwarding off in `99-sysctl.conf`. */
export const SYSCTL_FILE = "/etc/sysctl.d/99-zz-airlock.conf";

export interface RuntimeSettings {
  containerdVersion: string;
  sandboxImage: string;
  settings: Tree;
  programs: Program[];
  mirror?: MirrorTrust;
  /** The machine has a containerd of its own. */
  adopted?: true;
  proxy?: RuntimeSpec["proxy"];
}

export function runtimeSettings(
  runtime: RuntimeSpec,
): Pick<RuntimeSettings, "containerdVersion" | "settings" | "adopted" | "proxy"> {
  const source = fieldOf(runtime, "source");
  return {
    containerdVersion: fieldOf(runtime, "version"),
    settings: fieldOf(runtime, "settings"),
    adopted: ifKnown(source, () => source === "host" || undefined),
    proxy: fieldOf(runtime, "proxy"),
  };
}

/** The files that change only together and at a node's turn, because running programs depend on them. */
export interface Generation {
  id: string;
  files: ManagedFile[];
  /** The digests of the images that stay pinned once it is active. */
  pins?: string[];
}

const RESTARTS: Record<string, string[]> = { [`${BIN}/containerd`]: [CONTAINERD], [`${BIN}/kubelet`]: [KUBELET] };

function kubeletUnit(): TextFile {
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
      Wants: `network-online.target ${CONTAINERD}`,
      After: `network-online.target ${CONTAINERD}`,
      ConditionPathExists: KUBELET_CONFIG,
      StartLimitIntervalSec: "0",
    },
    Service: {
      EnvironmentFile: [`-${KUBELET_FLAGS}`, `-${KUBELET_EXTRA_FLAGS}`],
      ExecStartPre: onStartCommand(KUBELET),
      ExecStart: `${BIN}/kubelet ${flags.join(" ")}`,
      Restart: "always",
      RestartSec: "5",
    },
    ...AT_BOOT,
  });
}

export function renderGeneration({
  containerdVersion,
  sandboxImage,
  settings,
  programs,
  mirror,
  adopted,
  proxy,
}: RuntimeSettings): Generation {
  const logins = startupLogins(mirror);
  const files = [
    ...programs.map((program) => ({ ...program, mode: "755", restarts: RESTARTS[program.path] })),
    containerdConfig(
      containerdVersion,
      sandboxImage,
      adopted ? withOurPlugins(containerdVersion, settings) : settings,
      logins,
    ),
    adopted ? containerdDropIn() : containerdUnit(),
    proxyFile(proxy, mirror?.url),
    kubeletUnit(),
    onStartFile(CONTAINERD, [CONTAINERD_CONFIG, PROXY_FILE], CONTAINERD_CONFIG),
    onStartFile(KUBELET, [KUBELET_CONFIG, KUBELET_FLAGS]),
  ];
  // From the settings and not the text, so that a release which words a file differently starts no rollout.
  return {
    id: fingerprint({
      containerdVersion,
      sandboxImage,
      settings,
      programs,
      logins,
      adopted,
      proxy: proxy && [proxy, mirror?.url],
    }),
    files,
  };
}

/** The files that can change at any time with nothing disturbed. */
function hostFiles({ mirror }: RuntimeSettings): TextFile[] {
  const sysctls = Object.entries(SYSCTLS).map(([key, value]) => `${key} = ${value}`);
  return [
    linesFile(MODULES_FILE, MODULES, { shared: true }),
    linesFile(SYSCTL_FILE, sysctls, { shared: true, dropIns: "sysctl" }),
    ...(mirror ? mirrorFiles(mirror) : []),
  ];
}

/** All that a node holds with `generation` in use. */
export function renderRuntime(settings: RuntimeSettings, generation: Generation): HostConfig {
  return { files: [...hostFiles(settings), ...generation.files], units: [CONTAINERD], sharedFolders: [HOSTS_FOLDER] };
}
