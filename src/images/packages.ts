import type { Architecture, ClusterSpec, PackageName, RuntimeSpec } from "../spec/schema";

/** One download of programs. */
export interface Package {
  name: PackageName;
  version: string;
  architecture: Architecture;
}

export const BIN = "/usr/local/bin";
export const CNI_BIN = "/opt/cni/bin";
export const REGISTRY_BIN = "/usr/local/lib/airlock/bin";
const GITHUB = "https://github.com";

interface Origin {
  url: string;
  /** Where upstream publishes the download's SHA-256. */
  checksum: string;
  /** Whether the download is a gzipped tar, and not the program itself. */
  archive: boolean;
  programs: string[];
  folder: string;
}

function kubernetes(name: string): Origin {
  const url = `https://dl.k8s.io/release/v{version}/bin/linux/{arch}/${name}`;
  return { url, checksum: `${url}.sha256`, archive: false, programs: [name], folder: BIN };
}

function archive(url: string, suffix: string, programs: string[], folder: string): Origin {
  return { url, checksum: `${url}${suffix}`, archive: true, programs, folder };
}

export const ORIGINS: Record<PackageName, Origin> = {
  kubeadm: kubernetes("kubeadm"),
  kubelet: kubernetes("kubelet"),
  kubectl: kubernetes("kubectl"),
  // The static build, because the other needs a newer C library than the RHEL family has.
  containerd: archive(
    `${GITHUB}/containerd/containerd/releases/download/v{version}/containerd-static-{version}-linux-{arch}.tar.gz`,
    ".sha256sum",
    ["containerd", "containerd-shim-runc-v2", "ctr"],
    BIN,
  ),
  runc: {
    url: `${GITHUB}/opencontainers/runc/releases/download/v{version}/runc.{arch}`,
    checksum: `${GITHUB}/opencontainers/runc/releases/download/v{version}/runc.sha256sum`,
    archive: false,
    programs: ["runc"],
    folder: BIN,
  },
  "cni-plugins": archive(
    `${GITHUB}/containernetworking/plugins/releases/download/v{version}/cni-plugins-linux-{arch}-v{version}.tgz`,
    ".sha256",
    ["bridge", "host-local", "loopback", "portmap"],
    CNI_BIN,
  ),
  registry: archive(
    `${GITHUB}/distribution/distribution/releases/download/v{version}/registry_{version}_linux_{arch}.tar.gz`,
    ".sha256",
    ["registry"],
    REGISTRY_BIN,
  ),
};

export function fillLocation(template: string, { version, architecture }: Package): string {
  return template.replaceAll("{version}", version).replaceAll("{arch}", architecture);
}

export function describePackage({ name, version, architecture }: Package): string {
  return `${name} ${version} for ${architecture}`;
}

export function nodePackages(kubernetesVersion: string, runtime: RuntimeSpec, architecture: Architecture): Package[] {
  const versions: [PackageName, string][] = [
    ["kubeadm", kubernetesVersion],
    ["kubelet", kubernetesVersion],
    ["kubectl", kubernetesVersion],
    ["containerd", runtime.version],
    ["runc", runtime.runcVersion],
    ["cni-plugins", runtime.cniPluginsVersion],
  ];
  const isHosts = (name: PackageName): boolean =>
    runtime.source === "host" && (name === "containerd" || name === "runc");
  return versions.filter(([name]) => !isHosts(name)).map(([name, version]) => ({ name, version, architecture }));
}

export function architecturesOf(spec: ClusterSpec): Architecture[] {
  const ofNodes = [...spec.controlPlanes, ...spec.workers].map((node) => node.architecture);
  return [...new Set([...ofNodes, ...spec.carry.architectures])].sort();
}

export function clusterPackages(spec: ClusterSpec): Package[] {
  const { mirror } = spec;
  const nodes = [
    ...spec.controlPlanes,
    ...spec.workers,
    ...spec.carry.architectures.map((architecture) => ({ architecture, runtime: undefined })),
  ];
  const all = nodes.flatMap(({ architecture, runtime = spec.runtime }) =>
    nodePackages(spec.kubernetesVersion, runtime, architecture),
  );
  const packages = [...new Map(all.map((each) => [describePackage(each), each])).values()];
  if (mirror?.host)
    packages.push({ name: "registry", version: mirror.version, architecture: mirror.host.architecture });
  return packages;
}
