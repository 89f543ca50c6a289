import { addressOf } from "./hosts/network";
import { debianVersions } from "./sources/debian";
import type { Versions } from "./upstream/binaries";
import { imageTags } from "./upstream/images";
import type { StandIn } from "./upstream/stand-in";

export const busybox = `busybox:${debianVersions.busybox}`;

export interface Settings extends Versions {
  name: string;
  hosts: string[];
  /** Absent when programs and images come from their official homes. */
  standIn?: StandIn;
  /** Keeps kubeadm's own timings. */
  unhurried?: boolean;
}

/** Loosely typed, so that a test may change any part of it, or break it on purpose. */
// biome-ignore lint/suspicious/noExplicitAny: see above
export type Spec = Record<string, any>;

/** A static pod is otherwise first probed after 10 s, and an API server takes 30 s to stop. */
const HASTE = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"].map((name) => {
  const startupProbe = { initialDelaySeconds: 1, periodSeconds: 1, failureThreshold: 240 };
  return { target: name, patch: { spec: { terminationGracePeriodSeconds: 3, containers: [{ name, startupProbe }] } } };
});

/** The cluster.yaml for a lab's hosts. docs/lab.md gives the reason for each setting. */
export function specFor(settings: Settings, ssh: { privateKeyFile: string; knownHostsFile: string }): Spec {
  const { name, hosts, kubernetesVersion, containerd, standIn } = settings;
  const nodes = (role: string) =>
    hosts.filter((host) => host.startsWith(role)).map((host) => ({ name: host, address: addressOf(host) }));
  const criPlugin = containerd.startsWith("1.") ? "io.containerd.grpc.v1.cri" : "io.containerd.cri.v1.runtime";

  const spec: Spec = {
    name,
    kubernetesVersion,
    bundle: `./${name}.bundle`,
    ssh: { user: "ops", privateKeyFile: ssh.privateKeyFile, knownHostsFile: ssh.knownHostsFile },
    mirror: { host: { address: addressOf("mirror") }, version: settings.registry },
    images: { pullPolicy: "IfNotPresent", extra: [busybox] },
    runtime: {
      kind: "containerd",
      version: containerd,
      settings: { plugins: { [criPlugin]: { restrict_oom_score_adj: true } } },
    },
    kubelet: {
      evictionHard: { "nodefs.available": "0%", "nodefs.inodesFree": "0%", "imagefs.available": "0%" },
      imageGCHighThresholdPercent: 100,
    },
    kubeProxy: { conntrack: { maxPerCore: 0 } },
    controlPlanes: nodes("cp"),
    workers: nodes("w"),
  };
  const whole = standIn ? withStandIn(spec, standIn) : spec;
  return settings.unhurried ? whole : { ...whole, patches: [...(whole.patches ?? []), ...structuredClone(HASTE)] };
}

function withStandIn(spec: Spec, { port, binaries }: StandIn): Spec {
  const registries = ["registry.k8s.io", "docker.io"].map((host) => [host, `http://127.0.0.1:${port}/${host}`]);
  const probes = ["livenessProbe", "readinessProbe", "startupProbe"].map((probe) => [
    probe,
    { httpGet: { path: "/health" } },
  ]);
  const etcd = { name: "etcd", ...Object.fromEntries(probes) };
  return {
    ...spec,
    upstream: { registries: Object.fromEntries(registries), binaries: { ...binaries } },
    images: { ...spec.images, overrides: { etcd: { tag: imageTags.etcd }, coredns: { tag: imageTags.coredns } } },
    runtime: { ...spec.runtime, runcVersion: debianVersions.runc, cniPluginsVersion: debianVersions.cniPlugins },
    patches: [{ target: "etcd", type: "strategic", patch: { spec: { containers: [etcd] } } }],
  };
}
