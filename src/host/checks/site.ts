import type { SystemPackage } from "../../images/lock";
import type { PlannedNetworks } from "../../images/pod-networks";
import type { Role } from "../../render/cluster-settings";
import type { ClusterOptions, ControlPlaneOptions, HostCheckName } from "../../spec/schema/cluster";
import type { Host } from "../../ssh/host";
import { membershipOf } from "../membership";
import type { RuntimeChoice } from "../runtime/existing";
import { readStamp } from "../stamp";
import type { Survey } from "../survey/survey";

/** A machine, and what it is meant to be. One that is both the mirror and a node is listed twice. */
export interface SiteHost {
  host: Host;
  secondAddress?: string;
  architecture: string;
  role: Role | "mirror";
  runtime?: RuntimeChoice & { hasProxy: boolean };
  packages: SystemPackage[];
  /** The files and the host names that its `os` will bring. */
  provided?: { paths: string[]; names: string[] };
}

/** A path of the host that a static pod mounts. `key` is its place in the spec. */
export type SiteVolume = { key: string } & ControlPlaneOptions["etcd"]["extraVolumes"][number];

/** All that the host checks need of a spec. */
export interface Site extends Pick<ClusterOptions, "network" | "allowCgroupV1"> {
  hosts: SiteHost[];
  kubernetesVersion: string;
  endpoint: string;
  virtualAddress?: string;
  /** Where a cluster may be adopted: the images and the registries that its pods can pull afterwards. */
  pullable?: { images: string[]; registries: string[] };
  mirror?: { url: string; fallbacks?: string[]; ports: number[]; isOurs: boolean; opensFirewall?: boolean };
  /** Whether CoreDNS forwards to each node's own resolvers. */
  usesResolver: boolean;
  swapAllowed: boolean;
  volumes?: SiteVolume[];
  podNetworks?: PlannedNetworks;
  /** Whether Airlock opens the nodes' firewalls. */
  opensFirewall?: true;
  waived: HostCheckName[];
}

export type SeenHost = SiteHost & { survey: Survey };

export const isNode = ({ role }: SeenHost): boolean => role !== "mirror";
export const isBuilt = ({ role, survey }: SeenHost): boolean =>
  role === "mirror" ? readStamp(survey, "registry") !== undefined : membershipOf(survey) !== "empty";
