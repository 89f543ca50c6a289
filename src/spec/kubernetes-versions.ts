import { minorOf } from "../base/versions"; // What this release supports, and all that differs between the minor versions of Kubernetes. docs/versions.md shows it.

export interface Traits {
  /** The oldest and the newest minor of etcd 3 that starts with the flags which kubeadm gives it. */
  etcd: [oldest: number, newest: number];
  /** The oldest containerd that its makers test with this minor. */
  containerd: string;
  /** Whether the kubelet starts on cgroup v1 without being told to. */
  takesCgroupV1: boolean;
  /** Whether kubeadm points the kubelet of a control plane at the API server on the same machine. */
  hasLocalKubelet: boolean;
}

export const SUPPORTED: Record<number, Traits> = {
  31: { etcd: [4, 6], containerd: "1.6", takesCgroupV1: true, hasLocalKubelet: false },
  32: { etcd: [4, 6], containerd: "1.6", takesCgroupV1: true, hasLocalKubelet: false },
  33: { etcd: [4, 6], containerd: "1.6", takesCgroupV1: true, hasLocalKubelet: true },
  34: { etcd: [4, 7], containerd: "1.6", takesCgroupV1: true, hasLocalKubelet: true },
  35: { etcd: [4, 7], containerd: "1.7", takesCgroupV1: false, hasLocalKubelet: true },
  36: { etcd: [6, 7], containerd: "2.2", takesCgroupV1: false, hasLocalKubelet: true },
  37: { etcd: [6, 7], containerd: "2.3", takesCgroupV1: false, hasLocalKubelet: true },
};

/** The kubelet's flags that are gone, by the first minor that lacks them. The last are cAdvisor's. */
export const REMOVED_FLAGS: [minor: number, RegExp][] = [
  [34, /^(cloud-config|register-schedulable)$/],
  [35, /^pod-infra-container-image$/],
  [
    37,
    /^(application-metrics-count-limit|(boot|machine)-id-file|container-hints|containerd(-namespace)?|enable-load-reader|event-storage-.*|global-housekeeping-interval|log-cadvisor-usage|storage-driver-.*)$/,
  ],
];

/** The first release of Kubernetes with kubeadm's v1beta4. */
export const OLDEST_MINOR = 31;
export const NEWEST_MINOR = 37;

/** A minor past the table is taken to be like the last, but may come with a later etcd. */
export function traitsOf(version: string): Traits {
  const minor = minorOf(version);
  const traits = SUPPORTED[Math.max(OLDEST_MINOR, Math.min(minor, NEWEST_MINOR))] as Traits;
  return minor > NEWEST_MINOR ? { ...traits, etcd: [traits.etcd[0], Number.POSITIVE_INFINITY] } : traits;
}
