import { endpointOf, ifKnown, matchesPattern, pick } from "../base";
import type { Site, SiteHost, SiteVolume } from "../host/checks/site";
import { runtimeVersion } from "../images/downloads";
import type { SystemPackage } from "../images/lock";
import type { PlannedImage } from "../images/plan";
import { podNetworksIn } from "../images/pod-networks";
import { pullUrlsOf } from "../render/registry";
import type { OsSettings } from "../spec/file/os";
import { mirrorMachines } from "../spec/mirror-machines";
import type {
  Architecture,
  ClusterOptions,
  ClusterSpec,
  ControlPlaneOptions,
  RuntimeSpec,
} from "../spec/schema/cluster";
import type { OsSpec } from "../spec/schema/os";
import type { Host } from "../ssh/host";
import { hostOf } from "../ssh/host";
import { kubeletOptions, nodeOptionsOf, type SiteWithNodes } from "./node-options";

export function volumesOf(options: ControlPlaneOptions): SiteVolume[] {
  return (["apiServer", "controllerManager", "scheduler", "etcd"] as const).flatMap((pod) =>
    options[pod].extraVolumes.map((volume) => ({ ...volume, key: `${pod}.extraVolumes` })),
  );
}

export function providedBy(os: OsSettings | undefined): SiteHost["provided"] {
  return os && ifKnown(os, () => ({ paths: Object.keys(os.files), names: Object.keys(os.hostsEntries) }));
}

/** Like `providedBy`, and reads none of the files. */
function providedIn(...levels: (OsSpec | undefined)[]): SiteHost["provided"] {
  const all = levels.filter((level) => level !== undefined);
  const paths = all.flatMap(({ files }) => files.map(({ path }) => path));
  const names = all.flatMap(({ hostsEntries }) => Object.keys(hostsEntries).map((name) => name.toLowerCase()));
  return all.length > 0 ? { paths, names } : undefined;
}

export function chosenPackages(all: SystemPackage[], patterns: string[] = ["*"]): SystemPackage[] {
  return all.filter(({ name }) => patterns.some((each) => matchesPattern(each, name)));
}

export const endpointIn = ({ endpoint, virtualAddress, controlPlanes }: ClusterSpec): string =>
  endpointOf(endpoint ?? virtualAddress, controlPlanes[0]?.address ?? "");

type SiteOptions = "network" | "virtualAddress" | "allowCgroupV1" | "usesResolver" | "swapAllowed" | "opensFirewall";

export function siteOptions(options: ClusterOptions): Pick<Site, SiteOptions> {
  return {
    ...pick(options, "network", "virtualAddress", "allowCgroupV1"),
    ...kubeletOptions(options),
    ...(options.firewall?.open && { opensFirewall: true }),
  };
}

export function siteRuntime(runtime: RuntimeSpec, kubernetesVersion: string, adopt: boolean): SiteHost["runtime"] {
  const { kind, source, proxy } = runtime;
  return {
    kind,
    version: runtimeVersion(runtime, kubernetesVersion),
    adopted: source === "host" || undefined,
    adoptsCluster: adopt,
    hasProxy: proxy !== undefined,
  };
}

export function pullableOf(plan: { source: string }[], passThrough: string[], mirror?: string): Site["pullable"] {
  return {
    images: plan.map(({ source }) => source),
    registries: [...passThrough, ...(mirror ? [new URL(mirror).host] : [])],
  };
}

export const opensMirrorFirewall = ({ mirror, firewall }: ClusterSpec): boolean | undefined =>
  mirror?.openFirewall ?? (mirrorMachines(mirror)[0] && firewall?.open);

export function siteOf(
  spec: ClusterSpec,
  packagesFor: (architecture: Architecture) => SystemPackage[],
  plan: Pick<PlannedImage, "source" | "addon" | "boot">[] = [],
): SiteWithNodes {
  const { mirror, ssh, kubernetesVersion } = spec;
  const nodes = (role: SiteHost["role"], list: ClusterSpec["workers"]): SiteHost[] =>
    list.map(({ name, address, secondAddress, packages, architecture, ssh: own, os, runtime = spec.runtime }) => ({
      provided: providedIn(spec.os, os),
      role,
      architecture,
      host: hostOf(name, address, ssh, own),
      runtime: siteRuntime(runtime, kubernetesVersion, spec.adopt),
      secondAddress,
      packages: chosenPackages(packagesFor(architecture), packages),
    }));
  const [url = "", ...others] = pullUrlsOf(mirror);
  const own = mirrorMachines(mirror).map(({ name, machine }): SiteHost => {
    const host = hostOf(name, machine.address, ssh, machine.ssh);
    return { role: "mirror", architecture: machine.architecture, host, packages: [] };
  });
  return {
    ...siteOptions(spec),
    ...nodeOptionsOf(spec, [...spec.controlPlanes, ...spec.workers]),
    volumes: volumesOf(spec),
    podNetworks: podNetworksIn(plan),
    hosts: [...own, ...nodes("control-plane", spec.controlPlanes), ...nodes("worker", spec.workers)],
    kubernetesVersion,
    endpoint: endpointIn(spec),
    mirror: mirror && {
      url,
      ...(others.length > 0 && { fallbacks: others }),
      ports: [mirror.port, mirror.pushPort],
      isOurs: !mirror.url,
      opensFirewall: opensMirrorFirewall(spec),
    },
    waived: spec.ignoreHostChecks,
  };
}

export const controlPlaneHosts = (spec: ClusterSpec): Host[] =>
  siteOf(spec, () => []).hosts.flatMap(({ role, host }) => (role === "control-plane" ? host : []));
