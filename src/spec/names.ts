import { DRIVERS } from "../runtime/drivers";

// Kept separate from the schemas, so that the provider starts without loading zod.

export const ARCHITECTURES = ["amd64", "arm64"] as const;
export const STATIC_PODS = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd"] as const;
export const CORE_ROLES = [...STATIC_PODS, "kube-proxy", "coredns", "pause"] as const;
export const PACKAGES = [
  "kubeadm",
  "kubelet",
  "kubectl",
  ...DRIVERS.map(({ download }) => download.name),
  "runc",
  "cni-plugins",
  "registry",
  "crictl",
] as const;
/** The images whose tags kubeadm chooses by itself. */
export const LISTED_ROLES = ["pause", "etcd", "coredns"] as const;
export const HOST_CHECKS = [
  "os",
  "kernel",
  "cgroups",
  "architecture",
  "cpu",
  "memory",
  "disk",
  "ports",
  "swap",
  "tools",
  "clock",
  "identity",
  "address",
  "routes",
  "network",
  "resolver",
  "proxy",
  "firewall",
  "selinux",
  "mirror",
  "endpoint",
  "runtime",
  "workloads",
  "volumes",
] as const;
/** How much a run may disturb, from the least to the most. */
export const DISRUPTION_LIMITS = ["none", "runtime-restart", "api-server-restart", "drain"] as const;
/** The standard CNI plugins that every node has. The others are optional. */
export const USUAL_PLUGINS = ["bridge", "host-local", "loopback", "portmap"] as const;
export const OTHER_PLUGINS = [
  ...["bandwidth", "dhcp", "dummy", "firewall", "host-device", "ipvlan", "macvlan"],
  ...["ptp", "sbr", "static", "tap", "tuning", "vlan", "vrf"],
] as const;

/** The format version of the outputs that one stack hands to another. */
export const SHARED_FORMAT = 1;

/** The variable that holds the passphrase of a backup. */
export const BACKUP_PASSPHRASE = "AIRLOCK_BACKUP_PASSPHRASE";

/** The default of `drainTimeout`. */
export const DRAIN_SECONDS = 300;

/** The default of `startTimeout`, which is kubeadm's, and its maximum, which leaves time for the rest of a step on a host. */
export const START_SECONDS = 240;
export const LONGEST_START_SECONDS = 1200;

/** The endings of cosign's tags, and then the kind that has no tag. */
export const ATTACHMENT_KINDS = ["sig", "att", "sbom", "referrer"] as const;

/** What Airlock or the kubelet sets on a node, and would set back. */
export const NODE_SYSCTLS: Record<string, string> = {
  "net.ipv4.ip_forward": "1",
  "net.ipv4.conf.all.forwarding": "1",
  "net.bridge.bridge-nf-call-iptables": "1",
  "vm.overcommit_memory": "1",
  "vm.panic_on_oom": "0",
  "kernel.panic": "10",
  "kernel.panic_on_oops": "1",
  "kernel.keys.root_maxkeys": "1000000",
  "kernel.keys.root_maxbytes": "25000000",
};
/** Airlock sets these on the nodes of a cluster with IPv6. */
export const IPV6_SYSCTLS = { "net.ipv6.conf.all.forwarding": "1", "net.bridge.bridge-nf-call-ip6tables": "1" };
export const REQUIRED_IPV6_SYSCTLS = { ...IPV6_SYSCTLS, "net.ipv6.conf.all.disable_ipv6": "0" };

export const KUBERNETES_SYSCTLS = Object.keys({ ...NODE_SYSCTLS, ...REQUIRED_IPV6_SYSCTLS });

/** Where the API server keeps its objects in etcd. */
export const DEFAULT_ETCD_PREFIX = "/registry";

export const isStaticPod = (name: string): boolean => (STATIC_PODS as readonly string[]).includes(name);
