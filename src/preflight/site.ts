import { endpointOf } from "../base/addresses";
import { fieldOf, hasUnknown, ifKnown } from "../base/data";
import { matchesPattern } from "../drift/policy";
import type { RuntimeChoice } from "../host/runtime/existing";
import { membershipOf, readStamp } from "../host/stamp";
import type { Survey } from "../host/survey/survey";
import type { SystemPackage } from "../images/lock";
import type { PlannedImage } from "../images/plan";
import { type PlannedNetworks, podNetworksIn } from "../images/pod-networks";
import type { Role } from "../render/cluster-settings";
import { mirrorUrl } from "../render/registry";
import { runtimeSettings } from "../render/runtime";
import type {
  Architecture,
  ClusterOptions,
  ClusterSpec,
  ControlPlaneOptions,
  HostCheck,
  RuntimeSpec,
} from "../spec/schema/cluster";
import { type Host, hostOf } from "../ssh/host";

/** A machine, and what it is meant to be. One that is both the mirror and a node is listed twice. */
export interface SiteHost {
  host: Host;
  secondAddress?: string;
  architecture: string;
  role: Role | "mirror";
  runtime?: RuntimeChoice & { hasProxy: boolean };
  packages: SystemPackage[];
}

/** A path of the host that a static pod mounts. `key` is its place in the spec. */
export type SiteVolume = { key: string } & ControlPlaneOptions["etcd"]["extraVolumes"][number];

export function volumesOf(options: ControlPlaneOptions): SiteVolume[] {
  return (["apiServer", "controllerManager", "scheduler", "etcd"] as const).flatMap((pod) => {
    const volumes = fieldOf(options[pod], "extraVolumes");
    return hasUnknown(volumes) ? [] : volumes.map((volume) => ({ ...volume, key: `${pod}.extraVolumes` }));
  });
}

/** All that the host checks need of a spec. */
export interface Site extends Pick<ClusterOptions, "network" | "allowCgroupV1"> {
  hosts: SiteHost[];
  kubernetesVersion: string;
  endpoint: string;
  virtualAddress?: string;
  /** Where a cluster may be adopted: the images and the registries that its pods can pull afterwards. */
  pullable?: { images: string[]; registries: string[] };
  mirror?: { url: string; ports: number[]; isOurs: boolean; opensFirewall?: boolean };
  /** Whether CoreDNS forwards to each node's own resolvers. */
  usesResolver: boolean;
  swapAllowed: boolean;
  volumes?: SiteVolume[];
  podNetworks?: PlannedNetworks;
  /** Whether Airlock opens the nodes' firewalls. */
  opensFirewall?: true;
  waived: HostCheck[];
}

export type SeenHost = SiteHost & { survey: Survey };

export interface HostProblem {
  node: string;
  check: HostCheck;
  cause: string;
  fix: string;
  /** Airlock mends it by itself, so it stops nothing. */
  repaired?: boolean;
  /** It may be no fault, so it is only ever a warning. */
  isDoubt?: boolean;
}

/** What a check has found, if anything. */
export type Found = [cause: string, fix: string, kind?: "doubt"] | false | undefined;
export type Check = (seen: SeenHost, site: Site, all: SeenHost[]) => Found[];

export const isNode = ({ role }: SeenHost): boolean => role !== "mirror";
export const isBuilt = ({ role, survey }: SeenHost): boolean =>
  role === "mirror" ? readStamp(survey, "registry") !== undefined : membershipOf(survey) !== "empty";

export function chosenPackages(all: SystemPackage[], patterns: string[] = ["*"]): SystemPackage[] {
  return ifKnown([all, patterns], () => all.filter(({ name }) => patterns.some((each) => matchesPattern(each, name))));
}

export function siteOptions({
  network,
  allowCgroupV1,
  dns,
  kubelet,
  virtualAddress,
  firewall,
}: ClusterOptions): Pick<
  Site,
  "network" | "virtualAddress" | "allowCgroupV1" | "usesResolver" | "swapAllowed" | "opensFirewall"
> {
  const usesResolver = /^[^#\n]*\/etc\/resolv\.conf/m.test(dns.corefile ?? "") && kubelet.resolvConf === undefined;
  return {
    network,
    virtualAddress,
    allowCgroupV1,
    usesResolver,
    swapAllowed: kubelet.failSwapOn === false,
    ...(firewall?.open && { opensFirewall: true }),
  };
}

export function siteRuntime(runtime: RuntimeSpec, kubernetesVersion: string, adopt: boolean): SiteHost["runtime"] {
  const { kind, version, adopted, proxy } = runtimeSettings(runtime, kubernetesVersion);
  return { kind, version, adopted, adoptsCluster: adopt, hasProxy: proxy !== undefined };
}

export function pullableOf(plan: { source: string }[], passThrough: string[], mirror?: string): Site["pullable"] {
  return {
    images: plan.map(({ source }) => source),
    registries: [...passThrough, ...(mirror ? [new URL(mirror).host] : [])],
  };
}

export const opensMirrorFirewall = ({ mirror, firewall }: ClusterSpec): boolean | undefined =>
  mirror?.openFirewall ?? (mirror?.host && firewall && fieldOf(firewall, "open"));

export function siteOf(
  spec: ClusterSpec,
  packagesFor: (architecture: Architecture) => SystemPackage[],
  plan: Pick<PlannedImage, "source" | "addon" | "boot">[] = [],
): Site {
  const { mirror, ssh, kubernetesVersion } = spec;
  const nodes = (role: SiteHost["role"], list: ClusterSpec["workers"]): SiteHost[] =>
    list.map(({ name, address, secondAddress, packages, architecture, ssh: own, runtime = spec.runtime }) => ({
      ...{ role, architecture, host: hostOf(name, address, ssh, own) },
      ...{
        runtime: siteRuntime(runtime, kubernetesVersion, spec.adopt),
        secondAddress,
        packages: chosenPackages(packagesFor(architecture), packages),
      },
    }));
  const { host: machine, port = 0, pushPort = 0, tls = true, url } = mirror ?? {};
  const own: SiteHost[] = machine
    ? [
        {
          role: "mirror",
          architecture: machine.architecture,
          host: hostOf("mirror", machine.address, ssh, machine.ssh),
          packages: [],
        },
      ]
    : [];
  return {
    ...siteOptions(spec),
    volumes: volumesOf(spec),
    podNetworks: podNetworksIn(plan),
    hosts: [...own, ...nodes("control-plane", spec.controlPlanes), ...nodes("worker", spec.workers)],
    kubernetesVersion,
    endpoint: endpointOf(spec.endpoint ?? spec.virtualAddress, spec.controlPlanes[0]?.address ?? ""),
    mirror: mirror && {
      url: url ?? mirrorUrl(machine?.address ?? "", port, tls),
      ports: [port, pushPort],
      isOurs: !url,
      opensFirewall: opensMirrorFirewall(spec),
    },
    waived: spec.ignoreHostChecks,
  };
}
