import { ifKnown, merge, type Tree } from "../base";
import type { CoreImages } from "../images/plan";
import type { RuntimeKind } from "../runtime/drivers";
import { STATIC_PODS } from "../spec/names";
import type { ClusterOptions, ControlPlaneOptions, PullPolicy, Taint } from "../spec/schema/cluster";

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
  /** Present under `profile: cis`. It lists the checks that are left alone. */
  cisExceptions?: string[];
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

/** Merges a pool's and a node's kubelet settings, in that order, over the cluster's. */
export function withKubelet<S extends Pick<SharedSettings, "kubelet">>(settings: S, ...own: (Tree | undefined)[]): S {
  const layers = own.filter((each) => each !== undefined);
  if (layers.length === 0) return settings;
  return { ...settings, kubelet: ifKnown([settings.kubelet, layers], () => layers.reduce(merge, settings.kubelet)) };
}

export const CONTROL_PLANE_ROLE = "node-role.kubernetes.io/control-plane";

/** What a cluster needs to know of a node's machine. */
export type NodeMachine = Pick<ClusterNode, "address" | "secondAddress" | "runtime">;
