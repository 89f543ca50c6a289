import { fieldOf, ifKnown } from "../base/unknown";
import { BIN, CNI_BIN, REGISTRY_BIN } from "../files/places";
import { USUAL_PLUGINS } from "../spec/names";
import type { Architecture, ClusterSpec, PackageName, RuntimeSpec } from "../spec/schema/cluster";

/** One download of programs. */
export interface Package {
  name: PackageName;
  version: string;
  architecture: Architecture;
  /** Programs to take out of it beside the usual ones. */
  more?: string[];
}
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
    [...USUAL_PLUGINS],
    CNI_BIN,
  ),
  registry: archive(
    `${GITHUB}/distribution/distribution/releases/download/v{version}/registry_{version}_linux_{arch}.tar.gz`,
    ".sha256",
    ["registry"],
    REGISTRY_BIN,
  ),
};

export function programsOf({ name, more = [] }: Package): string[] {
  return [...new Set([...ORIGINS[name].programs, ...more.toSorted()])];
}

export function fillLocation(template: string, { version, architecture }: Package): string {
  return template.replaceAll("{version}", version).replaceAll("{arch}", architecture);
}

export function describePackage({ name, version, architecture }: Package): string {
  return `${name} ${version} for ${architecture}`;
}

/** For a spec that names no version: what a new lock gets, and what a lock means that does not say. */
export const NEW_CONTAINERD = "2.3.9";
export const FIRST_CONTAINERD = "2.2.10";

export const leavesVersionOpen = ({ kind, source, version }: RuntimeSpec): boolean =>
  kind === "containerd" && source === "bundle" && version === undefined;

/** With the version that the lock has chosen, where the spec leaves it open. */
export function withContainerd(runtime: RuntimeSpec, version: string): RuntimeSpec {
  const choice = (["kind", "source"] as const).map((key) => fieldOf(runtime, key));
  return ifKnown(choice, () => leavesVersionOpen(runtime)) === true ? { ...runtime, version } : runtime;
}

export function withLockedRuntimes<S extends ClusterSpec>(spec: S, containerd: string): S {
  const nodes = (list: S["workers"]): ClusterSpec["workers"] =>
    list.map((node) => (node.runtime ? { ...node, runtime: withContainerd(node.runtime, containerd) } : node));
  const runtime = withContainerd(spec.runtime, containerd);
  return { ...spec, runtime, controlPlanes: nodes(spec.controlPlanes), workers: nodes(spec.workers) };
}

/** Those that some machine gets. */
export function runtimesOf({ runtime, controlPlanes, workers, carry }: ClusterSpec): RuntimeSpec[] {
  const own = [...controlPlanes, ...workers].map((node) => node.runtime ?? runtime);
  return [...new Set([...own, ...(carry.architectures.length > 0 ? [runtime] : [])])];
}

/** Docker's is the host's affair, and empty unless the spec states it. */
export function runtimeVersion(
  { kind, version }: Pick<RuntimeSpec, "kind" | "version">,
  kubernetesVersion: string,
): string {
  return version ?? { containerd: FIRST_CONTAINERD, "cri-o": kubernetesVersion.replace(/\d+$/, "0"), docker: "" }[kind];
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
  return versions.map(([name, version]) => ({
    name,
    version,
    architecture,
    ...(name === "cni-plugins" && { more: runtime.cniPlugins }),
  }));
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
  const byName = new Map<string, Package>();
  for (const each of all) {
    const more = [...new Set([...(byName.get(describePackage(each))?.more ?? []), ...(each.more ?? [])])];
    byName.set(describePackage(each), { ...each, ...(more.length > 0 && { more }) });
  }
  const packages = [...byName.values()];
  if (mirror?.host && !mirror.container)
    packages.push({ name: "registry", version: mirror.version, architecture: mirror.host.architecture });
  return packages;
}
