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
  /** Where upstream publishes the download's SHA-256, if it does. */
  checksum?: string;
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
  "cri-o": archive(
    "https://storage.googleapis.com/cri-o/artifacts/cri-o.{arch}.v{version}.tar.gz",
    ".sha256sum",
    ["crio", "pinns", "conmon"],
    BIN,
  ),
  "cri-dockerd": {
    url: `${GITHUB}/Mirantis/cri-dockerd/releases/download/v{version}/cri-dockerd-{version}.{arch}.tgz`,
    archive: true,
    programs: ["cri-dockerd"],
    folder: BIN,
  },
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

/** Docker's is the host's affair, and empty unless the spec states it. */
export function runtimeVersion(
  { kind, version }: Pick<RuntimeSpec, "kind" | "version">,
  kubernetesVersion: string,
): string {
  return version ?? { containerd: "2.2.10", "cri-o": kubernetesVersion.replace(/\d+$/, "0"), docker: "" }[kind];
}

export function nodePackages(kubernetesVersion: string, runtime: RuntimeSpec, architecture: Architecture): Package[] {
  const { kind, source } = runtime;
  const own: [PackageName, string][] =
    kind === "docker"
      ? [["cri-dockerd", runtime.criDockerdVersion]]
      : [
          [kind, runtimeVersion(runtime, kubernetesVersion)],
          ["runc", runtime.runcVersion],
        ];
  const versions: [PackageName, string][] = [
    ["kubeadm", kubernetesVersion],
    ["kubelet", kubernetesVersion],
    ["kubectl", kubernetesVersion],
    ...(source === "host" ? [] : own),
    ["cni-plugins", runtime.cniPluginsVersion],
  ];
  return versions.map(([name, version]) => ({ name, version, architecture }));
}

export function architecturesOf(spec: ClusterSpec): Architecture[] {
  const ofNodes = [...spec.controlPlanes, ...spec.workers].map((node) => node.architecture);
  const ofMirror = spec.mirror?.container && spec.mirror.host ? [spec.mirror.host.architecture] : [];
  return [...new Set([...ofNodes, ...ofMirror, ...spec.carry.architectures])].sort();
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
  if (mirror?.host && !mirror.container)
    packages.push({ name: "registry", version: mirror.version, architecture: mirror.host.architecture });
  return packages;
}
