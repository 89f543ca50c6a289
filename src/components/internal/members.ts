import type * as pulumi from "@pulumi/pulumi";
import { fieldOf, hasUnknown, ifKnown, isUnknown, pick } from "../../base";
import { flatten } from "../../files/settings";
import type { Site } from "../../host/checks/site";
import { podNetworksIn } from "../../images/pod-networks";
import type { NodeImage } from "../../images/preload";
import type { ApiLogin } from "../../kube/direct-api";
import { providedBy, pullableOf, siteRuntime } from "../../preflight/site";
import type { ClusterNode, NodeMachine, SharedSettings } from "../../render/cluster-settings";
import type { MemberInputs } from "../../resources/member/inputs";
import type { RuntimeInputs, RuntimeOutputs } from "../../resources/runtime/inputs";
import type { MaintenanceOptions } from "../../run/options";
import { storageOf } from "../../runtime/storage";
import { placed } from "../../spec/checks/cluster";
import { mergeOs, type OsSettings } from "../../spec/file/os";
import { nearMiss } from "../../spec/near-miss";
import type { Problem } from "../../spec/problems";
import type {
  Architecture,
  DriftPolicy,
  HostCheckName,
  Member,
  RuntimeSpec,
  SshOptions,
} from "../../spec/schema/cluster";
import type { Host } from "../../ssh/host";
import type { PoolAccess } from "../access";
import { type BuiltImages, imagesFor } from "../image-set";
import { fallbacksOf } from "../mirror-access";
import type { Child } from "./component";
import { maskingFor } from "./masking-key";
import type { Args } from "./settle";

export interface PreparedMachine {
  host: Host;
  secondAddress?: string;
  architecture: Architecture;
  runtime: RuntimeSpec;
  packages: RuntimeInputs["packages"];
  /** A pool's comes between the two. */
  os: { shared?: OsSettings; own?: OsSettings };
  /** Identifies its kubelet and runtime binaries. */
  daemons: string;
  waived: HostCheckName[];
  resource: Child<RuntimeOutputs>;
  strict: boolean;
  drift: DriftPolicy;
  adopt: boolean;
}

export interface BuiltRuntime {
  images: BuiltImages;
  machines: PreparedMachine[];
  /** The shared settings. */
  ssh?: SshOptions;
}

/** What any member needs to know of its cluster. */
export interface ClusterContext {
  identity: pulumi.Input<string>;
  epoch: pulumi.Input<string>;
  care: MaintenanceOptions;
  /** Under `cni: bridge`. Under Pulumi's mocks, its value is undefined. */
  ranges?: pulumi.Output<Record<string, string> | undefined>;
  controlPlanes: Host[];
  /** In place of control planes, in the cluster of another stack. */
  pool?: ApiLogin;
  /** By node name. */
  machines: Map<string, PreparedMachine>;
  images: BuiltImages;
}

/** A cluster that workers can join. */
export interface OpenCluster extends ClusterContext {
  settings: SharedSettings;
  /** What must be in place before a worker joins or changes. */
  ready: pulumi.Resource[];
}

export function checkPrepared(nodes: Member[], prepared: string[]): Problem[] {
  return placed("nodes", nodes).flatMap(({ path, name = "" }) => {
    if (isUnknown(name) || prepared.includes(name)) return [];
    const near = nearMiss(name, prepared);
    const hint = near ? `; did you mean "${near}"?` : "";
    return [{ path: [...path, "name"], message: `the cluster's NodeRuntimeConfig has no node ${name}${hint}` }];
  });
}

export function machineOf(machines: ClusterContext["machines"], name: string): PreparedMachine {
  const machine = machines.get(name);
  if (!machine) throw new Error(`no machine is named ${name}`);
  return machine;
}

export function nodeMachine(machines: ClusterContext["machines"], name: string): NodeMachine {
  const { host, secondAddress, runtime } = machineOf(machines, name);
  return { address: host.address, secondAddress, runtime: fieldOf(runtime, "kind") };
}

/** The images that only this node's role runs. */
export function roleImages(
  { images, machines }: Pick<ClusterContext, "images" | "machines">,
  { name, role }: Pick<ClusterNode, "name" | "role">,
): NodeImage[] {
  const { architecture, runtime } = machineOf(machines, name);
  return imagesFor(images, architecture, fieldOf(runtime, "kind"), role === "worker" ? "workers" : "controlPlanes");
}

export function memberInputs(
  cluster: ClusterContext,
  node: ClusterNode,
  settings: SharedSettings,
  { maxUnavailable, retained, after }: { maxUnavailable: number; retained: boolean; after?: string },
): Args<MemberInputs> {
  const { identity, epoch, care, ranges, controlPlanes, pool } = cluster;
  const { bundle, mirror } = cluster.images;
  const machine = machineOf(cluster.machines, node.name);
  const { resource, runtime, daemons } = machine;
  return {
    ...{ node, settings, identity, epoch, daemons, images: roleImages(cluster, node), hasMirror: mirror !== undefined },
    podRange: ranges?.apply((all) => all?.[node.name]),
    generation: resource.generation,
    storage: ifKnown(
      [fieldOf(runtime, "kind"), fieldOf(runtime, "settings")],
      () => storageOf(runtime.kind, flatten(runtime.settings)) || undefined,
    ),
    retained: retained || undefined,
    access: {
      ...pick(machine, "host", "strict", "adopt", "drift", "waived"),
      ...maskingFor(machine.drift),
      ...{ controlPlanes, pool, bundle, login: mirror?.pull, maxUnavailable, care, after },
    },
  };
}

export function siteFor(
  options: PoolAccess["site"],
  { machines, images }: BuiltRuntime,
  endpoint: string,
  controlPlanes: string[],
): Site {
  const { kubernetesVersion, mirror, plan, policy } = images;
  const adopts = machines.some(({ adopt }) => adopt);
  return ifKnown([kubernetesVersion, options, machines.map(({ runtime }) => runtime)], () => ({
    ...options,
    hosts: machines.map(({ host, secondAddress, architecture, runtime, packages, adopt, os }) => ({
      provided: providedBy(mergeOs(os.shared, os.own)),
      ...{ host, architecture, packages, runtime: siteRuntime(runtime, kubernetesVersion, adopt), secondAddress },
      role: controlPlanes.includes(host.name) ? "control-plane" : "worker",
    })),
    ...{ kubernetesVersion, endpoint, waived: machines[0]?.waived ?? [] },
    podNetworks: isUnknown(plan) ? undefined : podNetworksIn(plan),
    pullable: adopts ? ifKnown(plan, () => pullableOf(plan, policy.passThrough, mirror?.url)) : undefined,
    mirror: mirror && {
      url: mirror.url,
      fallbacks: fallbacksOf(mirror),
      ports: [],
      isOurs: mirror.keeper === "airlock",
    },
  }));
}

/** Resources are named after nodes, so without the names there are none to declare. */
export function hasNames(nodes: { name: string }[]): boolean {
  return !isUnknown(nodes) && !hasUnknown(nodes.map((node) => fieldOf(node, "name")));
}
