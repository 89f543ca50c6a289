import { minorOf } from "./versions";

// What this release supports, and how the minor versions of Kubernetes differ. docs/reference/supported.md shows it.
// Their images are in images/versions.ts, and the APIs that they serve in addons/apis.ts.

export interface Traits {
  /** The oldest and the newest minor of etcd 3 that starts with the flags which kubeadm gives it. */
  etcd: [oldest: number, newest: number];
  /** The oldest containerd that the containerd project tests with this minor. */
  containerd: string;
  /** Whether the kubelet starts on cgroup v1 without being told to. */
  takesCgroupV1: boolean;
  /** Whether kubeadm points the kubelet of a control plane at the API server on the same machine. */
  hasLocalKubelet: boolean;
  /** Whether the kubelet starts with containerd 1, which lacks a call of the CRI. */
  takesContainerd1: boolean;
  /** Whether kubeadm takes `--print-manifest` beside a config. */
  printsAddons: boolean;
  /** Whether kubeadm insists on the conntrack program. */
  needsConntrack: boolean;
  /** The versions of the API server's configuration files. */
  accessApis: Record<"authentication" | "authorization", string>;
  /** Whether requests with no login can be limited to some paths. */
  limitsAnonymous: boolean;
  /** The kubelet's flags that are gone. */
  removedFlags: RegExp[];
}

const CADVISOR_FLAGS =
  /^(application-metrics-count-limit|(boot|machine)-id-file|container-hints|containerd(-namespace)?|enable-load-reader|event-storage-.*|global-housekeeping-interval|log-cadvisor-usage|storage-driver-.*)$/;

const OLDEST: Traits = {
  etcd: [4, 6],
  containerd: "1.6",
  takesContainerd1: true,
  takesCgroupV1: true,
  hasLocalKubelet: false,
  printsAddons: false,
  needsConntrack: true,
  accessApis: { authentication: "v1beta1", authorization: "v1beta1" },
  limitsAnonymous: false,
  removedFlags: [],
};

/** Each row has what changed with that minor. */
const CHANGES: [minor: number, Partial<Traits>][] = [
  [32, { printsAddons: true, needsConntrack: false, limitsAnonymous: true }],
  [33, { hasLocalKubelet: true }],
  [
    34,
    {
      etcd: [4, 7],
      accessApis: { authentication: "v1", authorization: "v1" },
      removedFlags: [/^(cloud-config|register-schedulable)$/],
    },
  ],
  [35, { containerd: "1.7", takesCgroupV1: false, removedFlags: [/^pod-infra-container-image$/] }],
  [36, { etcd: [6, 7], containerd: "2.2" }],
  [37, { containerd: "2.3", removedFlags: [CADVISOR_FLAGS] }],
  // Past what is tested. It may come with a later etcd.
  [38, { etcd: [6, Number.POSITIVE_INFINITY], takesContainerd1: false }],
];

/** The first release of Kubernetes with kubeadm's v1beta4. */
export const OLDEST_MINOR = 31;
export const NEWEST_MINOR = 37;

export function traitsOf(version: string): Traits {
  const changes = CHANGES.flatMap(([minor, changed]) => (minor <= minorOf(version) ? changed : []));
  return Object.assign({}, OLDEST, ...changes, {
    removedFlags: changes.flatMap(({ removedFlags = [] }) => removedFlags),
  });
}
