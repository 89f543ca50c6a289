import { fieldOf, ifKnown } from "../base/unknown";
import type { CoreImages } from "../images/plan";
import type { RuntimeKind } from "../runtime/drivers";
import { STATIC_PODS } from "../spec/names";
import type {
  ClusterOptions,
  ControlPlaneOptions,
  HostCheckName,
  Member,
  PullPolicy,
  Taint,
} from "../spec/schema/cluster";

export type Role = "control-plane" | "worker";

export interface ClusterNode {
  name: string;
  address: string;
  secondAddress?: string;
  runtime: RuntimeKind;
  role: Role;
  labels: Record<string, string>;
  taints: Taint[];
}

/** What every member of a cluster is built from. */
export interface SharedSettings
  extends Pick<
    ClusterOptions,
    "network" | "kubelet" | "kubeletArgs" | "patches" | "ignorePreflightErrors" | "startTimeout"
  > {
  name: string;
  endpoint: string;
  kubernetesVersion: string;
  /** As kubeadm has it. */
  imageRepository: string;
  kubeadmPullPolicy: PullPolicy;
  /** Present where Airlock opens the nodes' firewalls. It lists what that takes beside Kubernetes' own ports. */
  firewallPorts?: string[];
}

/** In PEM, apart from the endpoints. */
export interface ExternalEtcd {
  endpoints: string[];
  ca: string;
  certificate: string;
  privateKey: string;
}

/** What a control plane is built from. */
export interface ClusterSettings extends SharedSettings {
  images: Pick<CoreImages, "targets" | "bootPullPolicy">;
  components: ControlPlaneOptions;
  externalEtcd?: ExternalEtcd;
  virtualAddress?: { address: string; routerId?: number };
  certificateDays?: number;
  disableKubeProxy?: true;
}

export function isControlPlaneSettings(settings: SharedSettings): settings is ClusterSettings {
  return "images" in settings;
}

/** The static pods of a node with these settings. */
export function staticPodsOf(settings: SharedSettings): (typeof STATIC_PODS)[number][] {
  return isControlPlaneSettings(settings)
    ? STATIC_PODS.filter((name) => name !== "etcd" || !settings.externalEtcd)
    : [];
}

export const CONTROL_PLANE_ROLE = "node-role.kubernetes.io/control-plane";

/** What a cluster needs to know of a node's machine. */
export type NodeMachine = Pick<ClusterNode, "address" | "secondAddress" | "runtime">;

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
const TWINS: Partial<Record<HostCheckName, string>> = {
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
      ...[...waived, ...(allowCgroupV1 ? ["cgroups" as const] : [])].flatMap((name) => TWINS[name] ?? []),
    ]),
  ]);
  const components = { apiServer, controllerManager, scheduler, etcd };
  const images = ifKnown(core, () => ({
    targets: core.targets,
    bootPullPolicy: core.bootPullPolicy,
  }));
  const kubeadmPullPolicy = fieldOf(core, "kubeadmPullPolicy");
  return {
    ...identity,
    network,
    kubelet,
    kubeletArgs,
    patches,
    ignorePreflightErrors,
    kubeadmPullPolicy,
    imageRepository: fieldOf(core, "repository"),
    images,
    components,
    virtualAddress: virtualAddress === undefined ? undefined : { address: virtualAddress, routerId: virtualRouterId },
    certificateDays: fieldOf(options.certificates, "days"),
    startTimeout,
    disableKubeProxy: disableKubeProxy || undefined,
    firewallPorts:
      firewall &&
      ifKnown(firewall, () =>
        firewall.open ? ifKnown(podNetworkNeeds, () => [...podNetworkNeeds, ...firewall.ports]) : undefined,
      ),
  };
}

/** Leaves out what only control planes use, so that a change to it shows no change on a worker. */
export function workerSettings({
  externalEtcd: _etcd,
  virtualAddress: _address,
  certificateDays: _days,
  disableKubeProxy: _proxy,
  images: _images,
  components: _components,
  ...shared
}: SharedSettings & Partial<ClusterSettings>): SharedSettings {
  const patches = ifKnown(shared.patches, () =>
    shared.patches.filter(({ target }) => target === "kubeletconfiguration"),
  );
  return { ...shared, patches };
}
