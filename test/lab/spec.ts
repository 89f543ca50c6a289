import { existsSync } from "node:fs";
import type { MachineKind } from "./hosts/machine-image";
import { addressOf } from "./hosts/network";
import { isPackaged } from "./programs";
import { debianVersions } from "./sources/debian";
import type { Versions } from "./upstream/binaries";
import { SITES } from "./upstream/sites";
import { PACKAGED_COREDNS, type StandIn } from "./upstream/stand-in";

export const busybox = `busybox:${debianVersions.busybox}`;

export interface Settings extends Versions {
  name: string;
  hosts: string[];
  /** Absent when programs and images come from their official homes. */
  standIn?: StandIn;
  /** Keeps kubeadm's own timings. */
  unhurried?: boolean;
  /** The hosts that are virtual machines. */
  machines?: Record<string, MachineKind>;
}

/** For a cluster that goes between 1.33 and 1.34 and back, which a new minor of etcd would not allow. */
export const LASTING_ETCD = "3.6.5-0";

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
  const { name, hosts, kubernetesVersion, containerd, etcd, standIn } = settings;
  const runtime = {
    kind: "containerd",
    version: containerd,
    ...(standIn && { runcVersion: debianVersions.runc, cniPluginsVersion: debianVersions.cniPlugins }),
  };
  const node = (host: string) => ({
    name: host,
    address: addressOf(host),
    // A kernel of its own needs no special setting, but an emulated processor is slow to log in.
    ...(settings.machines?.[host] && { runtime: { ...runtime }, ssh: { connectTimeout: 90 } }),
  });
  const nodes = (role: string) => hosts.filter((host) => host.startsWith(role)).map(node);
  const criPlugin = containerd.startsWith("1.") ? "io.containerd.grpc.v1.cri" : "io.containerd.cri.v1.runtime";

  const spec: Spec = {
    name,
    kubernetesVersion,
    bundle: `./${name}.bundle`,
    ssh: { user: "ops", privateKeyFile: ssh.privateKeyFile, knownHostsFile: ssh.knownHostsFile },
    mirror: { host: { address: addressOf("mirror") }, version: settings.registry },
    images: { pullPolicy: "IfNotPresent", extra: [busybox], overrides: { ...(etcd && { etcd: { tag: etcd } }) } },
    runtime: { ...runtime, settings: { plugins: { [criPlugin]: { restrict_oom_score_adj: true } } } },
    ...(!isPackaged(kubernetesVersion) && !existsSync("/sys/fs/cgroup/cgroup.controllers") && { allowCgroupV1: true }),
    kubelet: {
      evictionHard: { "nodefs.available": "0%", "nodefs.inodesFree": "0%", "imagefs.available": "0%" },
      imageGCHighThresholdPercent: 100,
    },
    kubeProxy: { conntrack: { maxPerCore: 0 } },
    controlPlanes: nodes("cp"),
    workers: nodes("w"),
  };
  const whole = standIn ? withStandIn(spec, standIn, settings) : spec;
  return { ...whole, patches: settings.unhurried ? [] : structuredClone(HASTE) };
}

function withStandIn(spec: Spec, { port }: StandIn, { ownCoredns }: Settings): Spec {
  const at = (port: number, hosts: string[]) =>
    Object.fromEntries(hosts.map((host) => [host, `http://127.0.0.1:${port}/${host}`]));
  return {
    ...spec,
    upstream: { registries: at(port, ["registry.k8s.io", "docker.io"]), sites: at(port + 1, SITES), binaries: {} },
    images: {
      ...spec.images,
      overrides: { ...spec.images.overrides, ...(!ownCoredns && { coredns: { tag: PACKAGED_COREDNS } }) },
    },
  };
}
