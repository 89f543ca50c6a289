import { fieldOf, hasUnknown, ifKnown, isUnknown, omit, pick } from "../../base";
import { runtimeVersion } from "../../images/downloads";
import type { CoreImages } from "../../images/plan";
import {
  type ClusterNode,
  type ClusterSettings,
  CONTROL_PLANE_ROLE,
  type NodeMachine,
  type Role,
  type SharedSettings,
} from "../../render/cluster-settings";
import type { RosterMachine } from "../../run/roster";
import type { RuntimeSettings } from "../../runtime/drivers";
import type { ClusterOptions, HostCheckName, Member, RuntimeSpec, SshOptions } from "../../spec/schema/cluster";
import { type Host, hostOf, wayTo } from "../../ssh/host";

// From a spec to the inputs of resources. In a preview any part of it may be unknown, and stays so in the result.

export function clusterNode({ name, labels, taints }: Member, machine: NodeMachine, role: Role): ClusterNode {
  if (role === "worker") return { name, ...machine, role, labels: labels ?? {}, taints: taints ?? [] };
  return {
    name,
    ...machine,
    role,
    labels: ifKnown(labels, () => ({ [CONTROL_PLANE_ROLE]: "", ...labels })),
    taints: taints ?? [{ key: CONTROL_PLANE_ROLE, effect: "NoSchedule" }],
  };
}

/** kubeadm's checks of the same things, so that one waiver is enough. */
const KUBEADM_CHECKS: Partial<Record<HostCheckName, string>> = {
  cpu: "NumCPU",
  memory: "Mem",
  kernel: "SystemVerification",
  cgroups: "SystemVerification",
};

export function clusterSettings(
  identity: Pick<ClusterSettings, "name" | "kubernetesVersion" | "endpoint" | "externalEtcd">,
  options: ClusterOptions,
  core: CoreImages,
  waived: HostCheckName[],
  podNetworkNeeds: string[] = [],
): ClusterSettings {
  const { network, kubeletArgs, patches, allowCgroupV1, apiServer, controllerManager, scheduler, etcd } = options;
  const { virtualAddress, virtualRouterId, firewall, startTimeout, disableKubeProxy } = options;
  const kubelet = ifKnown([allowCgroupV1, allowCgroupV1 && options.kubelet], () =>
    allowCgroupV1 ? { failCgroupV1: false, ...options.kubelet } : options.kubelet,
  );
  const ignorePreflightErrors = ifKnown([options.ignorePreflightErrors, allowCgroupV1, waived], () => [
    ...new Set([
      ...options.ignorePreflightErrors,
      ...[...waived, ...(allowCgroupV1 ? ["cgroups" as const] : [])].flatMap((name) => KUBEADM_CHECKS[name] ?? []),
    ]),
  ]);

  const images = ifKnown(core, () => pick(core, "targets", "bootPullPolicy"));

  return {
    ...identity,
    network,
    kubelet,
    kubeletArgs,
    patches,
    ignorePreflightErrors,
    kubeadmPullPolicy: fieldOf(core, "kubeadmPullPolicy"),
    imageRepository: fieldOf(core, "repository"),
    images,
    // A timer's schedule is no setting of a node's.
    components: { apiServer, controllerManager, scheduler, etcd: isUnknown(etcd) ? etcd : omit(etcd, "defragment") },
    virtualAddress: virtualAddress === undefined ? undefined : { address: virtualAddress, routerId: virtualRouterId },
    certificateDays: fieldOf(options.certificates, "days"),
    startTimeout,
    cisExceptions: options.profile && ifKnown(options.profile, () => options.profileExceptions ?? []),
    disableKubeProxy: disableKubeProxy || undefined,
    firewallPorts:
      firewall &&
      ifKnown(firewall, () =>
        firewall.open ? ifKnown(podNetworkNeeds, () => [...podNetworkNeeds, ...firewall.ports]) : undefined,
      ),
  };
}

/** Leaves out what only control planes use, so that a change to it shows no change on a worker. */
export function workerSettings(settings: SharedSettings & Partial<ClusterSettings>): SharedSettings {
  const shared = omit(
    settings,
    "externalEtcd",
    "virtualAddress",
    "certificateDays",
    "disableKubeProxy",
    "images",
    "components",
  );
  const patches = ifKnown(shared.patches, () =>
    shared.patches.filter(({ target }) => target === "kubeletconfiguration"),
  );
  return { ...shared, patches };
}

export function runtimeSettings(
  runtime: RuntimeSpec,
  kubernetesVersion: string,
): Pick<RuntimeSettings, "kind" | "version" | "settings" | "adopted" | "proxy"> {
  const [kind, version, source] = [fieldOf(runtime, "kind"), fieldOf(runtime, "version"), fieldOf(runtime, "source")];
  return {
    kind,
    version: ifKnown([kind, version, kubernetesVersion], () => runtimeVersion({ kind, version }, kubernetesVersion)),
    settings: fieldOf(runtime, "settings"),
    adopted: ifKnown(source, () => source === "host" || undefined),
    proxy: fieldOf(runtime, "proxy"),
  };
}

/** If a preview does not know the SSH settings yet, the address alone identifies the machine. */
export function rosterMachine({ name, address, ssh }: Host): RosterMachine {
  return { name, address, way: hasUnknown(ssh) ? undefined : wayTo(ssh) };
}

/** Like `hostOf`, but the SSH settings may be unknown. */
export function hostFor(name: string, address: string, shared?: SshOptions, own?: SshOptions): Host {
  return { name, address, ssh: ifKnown([shared, own].filter(isUnknown), () => hostOf(name, address, shared, own).ssh) };
}
