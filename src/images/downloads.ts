import { fieldOf, ifKnown, minorOf } from "../base";
import { archive, GITHUB, type Origin } from "../files/origin";
import { BIN, CNI_BIN, REGISTRY_BIN } from "../files/places";
import { DRIVERS, RUNTIMES } from "../runtime/drivers";
import { mirrorMachines } from "../spec/mirror-machines";
import { USUAL_PLUGINS } from "../spec/names";
import type { Architecture, ClusterSpec, PackageName, RuntimeSpec } from "../spec/schema/cluster";

/** One download of binaries. */
export interface BinaryDownload {
  name: PackageName;
  version: string;
  architecture: Architecture;
  /** Programs to take out of it beside the usual ones. */
  more?: string[];
}

function kubernetes(name: string): Origin {
  const url = `https://dl.k8s.io/release/v{version}/bin/linux/{arch}/${name}`;
  return { url, checksum: `${url}.sha256`, archive: false, programs: [name], folder: BIN };
}

export const ORIGINS = {
  kubeadm: kubernetes("kubeadm"),
  kubelet: kubernetes("kubelet"),
  kubectl: kubernetes("kubectl"),
  ...Object.fromEntries(DRIVERS.map(({ download }) => [download.name, download.origin])),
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
  crictl: archive(
    `${GITHUB}/kubernetes-sigs/cri-tools/releases/download/v{version}/crictl-v{version}-linux-{arch}.tar.gz`,
    ".sha256",
    ["crictl"],
    BIN,
  ),
} as Record<PackageName, Origin>;

export function binariesOf({ name, more = [] }: BinaryDownload): string[] {
  return [...new Set([...ORIGINS[name].programs, ...more.toSorted()])];
}

export function fillLocation(template: string, { version, architecture }: BinaryDownload): string {
  return template.replaceAll("{version}", version).replaceAll("{arch}", architecture);
}

export function describeDownload({ name, version, architecture }: BinaryDownload): string {
  return `${name} ${version} for ${architecture}`;
}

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

/** The runtimes that at least one machine uses. */
export function runtimesOf({ runtime, controlPlanes, workers, carry }: ClusterSpec): RuntimeSpec[] {
  const own = [...controlPlanes, ...workers].map((node) => node.runtime ?? runtime);
  return [...new Set([...own, ...(carry.architectures.length > 0 ? [runtime] : [])])];
}

export function runtimeVersion(
  { kind, version }: Pick<RuntimeSpec, "kind" | "version">,
  kubernetesVersion: string,
): string {
  return version ?? RUNTIMES[kind].spec.defaultVersion(kubernetesVersion);
}

export function nodeDownloads(
  kubernetesVersion: string,
  runtime: RuntimeSpec,
  architecture: Architecture,
): BinaryDownload[] {
  const { download, needsRunc } = RUNTIMES[runtime.kind];
  const stated = { runtime: runtimeVersion(runtime, kubernetesVersion), criDockerd: runtime.criDockerdVersion };
  const own: [PackageName, string][] = [[download.name, download.versionOf(stated)]];
  if (needsRunc) own.push(["runc", runtime.runcVersion]);
  const versions: [PackageName, string][] = [
    ["kubeadm", kubernetesVersion],
    ["kubelet", kubernetesVersion],
    ["kubectl", kubernetesVersion],
    ...(runtime.source === "host" ? [] : own),
    ["cni-plugins", runtime.cniPluginsVersion],
  ];
  return versions.map(([name, version]) => ({
    name,
    version,
    architecture,
    ...(name === "cni-plugins" && { more: runtime.cniPlugins }),
  }));
}

/** cri-tools has one release for each minor of Kubernetes. It is not among `nodePackages`, since a lock may lack it. */
export function crictlDownload(kubernetesVersion: string, architecture: Architecture): BinaryDownload {
  return { name: "crictl", version: `1.${minorOf(kubernetesVersion)}.0`, architecture };
}

export function nodeArchitectures({ controlPlanes, workers, carry }: ClusterSpec): Architecture[] {
  return [...new Set([...[...controlPlanes, ...workers].map((node) => node.architecture), ...carry.architectures])];
}

const mirrorArchitectures = ({ mirror }: ClusterSpec): Architecture[] => [
  ...new Set(mirrorMachines(mirror).map(({ machine }) => machine.architecture)),
];

export function architecturesOf(spec: ClusterSpec): Architecture[] {
  const ofMirror = spec.mirror?.container ? mirrorArchitectures(spec) : [];
  return [...new Set([...nodeArchitectures(spec), ...ofMirror])].sort();
}

export function clusterDownloads(spec: ClusterSpec): BinaryDownload[] {
  const { mirror } = spec;
  const nodes = [
    ...spec.controlPlanes,
    ...spec.workers,
    ...spec.carry.architectures.map((architecture) => ({ architecture, runtime: undefined })),
  ];
  const all = nodes.flatMap(({ architecture, runtime = spec.runtime }) =>
    nodeDownloads(spec.kubernetesVersion, runtime, architecture),
  );
  const byName = new Map<string, BinaryDownload>();
  for (const each of all) {
    const more = [...new Set([...(byName.get(describeDownload(each))?.more ?? []), ...(each.more ?? [])])];
    byName.set(describeDownload(each), { ...each, ...(more.length > 0 && { more }) });
  }
  const packages = [...byName.values()];
  if (mirror && !mirror.container)
    for (const architecture of mirrorArchitectures(spec))
      packages.push({ name: "registry", version: mirror.version, architecture });
  return packages;
}
