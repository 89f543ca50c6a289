import type * as pulumi from "@pulumi/pulumi";
import { z } from "zod";
import { collectsImages, honoursPins, type NodeImage } from "../images/staging";
import { versionIn } from "../images/upgrade-path";
import { pullableOf, type Site, siteOptions, siteRuntime } from "../node/site";
import {
  type ClusterNode,
  type ClusterSettings,
  clusterNode,
  clusterSettings,
  type Role,
} from "../render/cluster-settings";
import type { ClusterInputs, ClusterOutputs } from "../resources/cluster-inputs";
import type { ServiceInputs } from "../resources/cluster-services";
import type { HostCheckInputs } from "../resources/host-checks";
import type { MemberInputs } from "../resources/member-inputs";
import type { RangeInputs, RangeOutputs } from "../resources/pod-ranges";
import type { RouteInputs } from "../resources/pod-routes";
import { TYPES } from "../resources/types";
import type { UpgradeInputs } from "../resources/upgrade";
import type { WorkloadInputs } from "../resources/workloads";
import { endpointOf } from "../spec/addresses";
import { checkClusterOptions, checkDistinct, placed } from "../spec/checks";
import { fieldOf, hasUnknown, ifKnown, sortedBy } from "../spec/data";
import { Failure } from "../spec/failure";
import { checkAdmission } from "../spec/flag-checks";
import type { Problem } from "../spec/problems";
import { parseReference } from "../spec/reference";
import { clusterFields, memberSchema } from "../spec/schema";
import { name as nameSchema } from "../spec/values";
import type { Host } from "../ssh/host";
import { Component, componentSchema, stepsOf } from "./component";
import { readExternalEtcd } from "./external-etcd";
import { watchedImages } from "./image-set";
import { type ClusterFrame, checkPrepared, machineOf, memberInputs, nodeMachine, roleImages } from "./members";
import { type BuiltRuntime, hasNames, NodeRuntimeConfig, type PreparedMachine } from "./node-runtime-config";
import { log } from "./sdk";
import type { Args } from "./settle";

const runtimeComponent = componentSchema(NodeRuntimeConfig, "NodeRuntimeConfig");
const schema = z.strictObject({
  /** The cluster's name. It cannot change later. */
  name: nameSchema,
  /** Every machine of the cluster, workers too. Give a list where they differ in their runtime. */
  runtime: z.union(
    [runtimeComponent, z.array(runtimeComponent).min(1)],
    "must be a NodeRuntimeConfig, or a list of them",
  ),
  /** The machines that are control planes. */
  nodes: z.array(memberSchema).min(1, "needs at least one node"),
  ...clusterFields,
});

type Spec = z.output<typeof schema>;
export type KubeadmControlPlaneArgs = Args<z.input<typeof schema>>;

export interface BuiltControlPlane extends ClusterFrame {
  settings: ClusterSettings;
  kubeconfig: pulumi.Output<string>;
  /** What must be in place before a worker's turn. */
  ready: pulumi.Resource[];
  /** The names that a component has made members of, so that no two do. */
  taken: Set<string>;
}

async function preparedBy({ runtime }: Spec): Promise<BuiltRuntime | undefined> {
  const all = await Promise.all([runtime].flat().map((component) => component.built));
  const [first] = all;
  if (!first || all.includes(undefined)) return undefined;
  return {
    images: first.images,
    machines: sortedBy(
      all.flatMap((each) => each?.machines ?? []),
      ({ host }) => host.name,
    ),
  };
}

async function check(spec: Spec): Promise<Problem[]> {
  const prepared = await preparedBy(spec);
  const machines = (prepared?.machines ?? []).map(({ host: { name, address }, secondAddress }) => ({
    path: ["runtime"],
    secondAddress,
    name,
    address,
  }));
  const sets = await Promise.all([spec.runtime].flat().map(async (component) => (await component.built)?.images));
  const nodes = placed("nodes", spec.nodes);
  return [
    ...(prepared && new Set(sets).size > 1
      ? [{ path: ["runtime"], message: "all must share one ImageSet, as a cluster has one image policy" }]
      : []),
    ...(prepared
      ? checkPrepared(
          spec.nodes,
          machines.map(({ name }) => name),
        )
      : []),
    ...checkDistinct(nodes),
    ...checkDistinct(machines),
    ...checkClusterOptions(spec, nodes.length, machines),
    ...(prepared ? checkAdmission(spec, fieldOf(prepared.images.core, "bootPullPolicy")) : []),
  ];
}

/** The parents that have checked the hosts already, ahead of the mirror. */
export const CHECKING = new WeakSet<pulumi.Resource>();

function siteFor(spec: Spec, { machines, images }: BuiltRuntime, endpoint: string): Site {
  const { kubernetesVersion, mirror, plan, policy } = images;
  const adopts = machines.some(({ adopt }) => adopt);
  const known = [kubernetesVersion, spec.network, spec.dns, spec.kubelet, machines.map(({ runtime }) => runtime)];
  return ifKnown(known, () => ({
    ...siteOptions(spec),
    hosts: machines.map(({ host, secondAddress, architecture, runtime, packages, adopt }) => ({
      ...{ host, architecture, packages, runtime: siteRuntime(runtime, kubernetesVersion, adopt), secondAddress },
      role: spec.nodes.some(({ name }) => name === host.name) ? "control-plane" : "worker",
    })),
    ...{ kubernetesVersion, endpoint, waived: machines[0]?.waived ?? [] },
    pullable: adopts ? ifKnown(plan, () => pullableOf(plan, policy.passThrough, mirror?.url)) : undefined,
    mirror: mirror && { url: mirror.url, ports: [], isOurs: mirror.keeper === "airlock" },
  }));
}

function pinsImages({ kind, version }: PreparedMachine["runtime"]): boolean {
  return kind === "containerd" ? !version || honoursPins(version) : kind !== "docker";
}

function pinWarning({ machines }: BuiltRuntime, kubelet: Spec["kubelet"]): string | undefined {
  const unpinned = machines.filter(({ runtime }) => !hasUnknown(runtime) && !pinsImages(runtime));
  const { kind, version } = unpinned[0]?.runtime ?? {};
  if (!kind || hasUnknown(kubelet) || !collectsImages(kubelet)) return undefined;
  return new Failure(
    `${kind === "docker" ? "Docker" : `containerd ${version}`} does not honour pins, on ${unpinned.map(({ host }) => host.name).join(", ")}`,
    "when a disk fills, the kubelet may delete the images that Airlock has put there",
    "use CRI-O, or containerd 1.6.22, 1.7.3 or later",
  ).message;
}

/**
 * A cluster's control planes, with kube-proxy, CoreDNS and the pod network.
 *
 * @example
 * const controlPlane = new KubeadmControlPlane("edge", { name: "edge", runtime: machines, nodes: [{ name: "cp1" }] });
 * export const kubeconfig = controlPlane.kubeconfig;
 */
export class KubeadmControlPlane extends Component<BuiltControlPlane> {
  /** `host:port` of the API server. */
  readonly endpoint: pulumi.Output<string>;
  /** The administrator's. Always a secret. */
  readonly kubeconfig: pulumi.Output<string>;
  /** The SHA-256 of the cluster CA's public key. */
  readonly identity: pulumi.Output<string>;
  private readonly isChecked: boolean;

  constructor(name: string, args: KubeadmControlPlaneArgs, options?: pulumi.ComponentResourceOptions) {
    super("KubeadmControlPlane", name, options);
    this.isChecked = options?.parent !== undefined && CHECKING.has(options.parent);
    this.start(schema, args, check, (spec) => this.build(spec));
    this.endpoint = this.output(({ settings }) => settings.endpoint);
    this.kubeconfig = this.output(({ kubeconfig }) => kubeconfig);
    this.identity = this.output(({ identity }) => identity);
  }

  private async build(spec: Spec): Promise<BuiltControlPlane | undefined> {
    const prepared = await preparedBy(spec);
    if (!prepared || !hasNames(spec.nodes) || hasUnknown(fieldOf(spec.network, "cni"))) return undefined;
    const { kubernetesVersion, core, bundle, mirror } = prepared.images;
    const machines = new Map(prepared.machines.map((machine) => [machine.host.name, machine]));
    const nodes = sortedBy(spec.nodes, ({ name }) => name).map((node) =>
      clusterNode(node, nodeMachine(machines, node.name), "control-plane"),
    );
    const own = nodes.map(({ name }) => machineOf(machines, name));
    const controlPlanes = own.map(({ host }) => host);
    const { upgrade, drainTimeout, discardVolumesOn } = spec;
    const renewWithinDays = fieldOf(spec.certificates, "renewWithinDays");
    const care = { upgrade, drainTimeout, discardVolumesOn, renewWithinDays };
    await this.announce({
      care,
      duty: "member",
      cluster: spec.name,
      role: "control-plane",
      machines: nodes.map(({ name, address }) => ({ name, address })),
    });

    const first = nodes[0]?.address ?? "";
    const stated = spec.endpoint ?? spec.virtualAddress;
    const endpoint = ifKnown(stated ?? first, () => endpointOf(stated, first));
    const externalEtcd = ifKnown(spec.externalEtcd, () => spec.externalEtcd && readExternalEtcd(spec.externalEtcd));
    const settings = clusterSettings(
      { name: spec.name, kubernetesVersion, endpoint, externalEtcd },
      spec,
      core,
      own[0]?.waived ?? [],
    );
    const imagesOf = (some: Host[], role: Role): Record<string, NodeImage[]> =>
      Object.fromEntries(some.map(({ name }) => [name, roleImages({ ...prepared, machines }, { name, role })]));
    const images = imagesOf(controlPlanes, "control-plane");
    const warning = pinWarning(prepared, spec.kubelet);
    if (warning) log.warn(warning, this);
    const hasMirror = mirror !== undefined;
    const conduct = { strict: own.some(({ strict }) => strict), drift: (own[0] as PreparedMachine).drift };
    const access = { controlPlanes, ...conduct };
    const hosts = prepared.machines.map(({ host }) => host);
    const site = siteFor(spec, prepared, endpoint);
    const forChecks = {
      machines: hosts.map(({ name, address }) => ifKnown(address, () => `${name} ${address}`)),
      access: { ...conduct, site },
    };
    const checks = this.isChecked ? [] : [this.child<HostCheckInputs>(TYPES.hostChecks, "host-checks", forChecks, [])];
    const supplies = { bundle, login: mirror?.pull };
    const made = this.child<ClusterInputs, ClusterOutputs>(
      TYPES.cluster,
      "cluster",
      {
        settings,
        controlPlanes: nodes,
        images,
        hasMirror,
        access: { ...access, ...supplies, renewWithinDays, adopt: own.every(({ adopt }) => adopt) },
      },
      ["identity", "kubeconfig", "epoch"],
      [...checks, ...own.map(({ resource }) => resource)],
    );

    const { identity, kubeconfig, epoch } = made;
    const frame: ClusterFrame = { identity, epoch, care, controlPlanes, machines, images: prepared.images };
    const everyRuntime = prepared.machines.map(({ resource }) => resource);
    const routes: pulumi.Resource[] = [];
    if (spec.network.cni === "bridge") {
      const forRanges = { podCidr: spec.network.podCidr, nodes: [...machines.keys()], identity, access };
      frame.ranges = this.child<RangeInputs, RangeOutputs>(TYPES.podRanges, "pod-ranges", forRanges, ["ranges"]).ranges;
      const forRoutes = {
        nodes: prepared.machines.map(({ host: { name, address }, secondAddress }) => ({
          name,
          address,
          secondAddress,
        })),
        ranges: frame.ranges,
        access: { hosts, ...conduct },
      };
      routes.push(this.child<RouteInputs>(TYPES.podRoutes, "pod-routes", forRoutes, [], everyRuntime));
    }

    const inTurns = await this.inTurns(controlPlanes, fieldOf(conduct.drift, "live"));
    const workers = hosts.filter((host) => !controlPlanes.includes(host));
    const forUpgrade = {
      ...{ cluster: spec.name, kubernetesVersion, identity, epoch },
      etcdVersion: externalEtcd ? undefined : ifKnown(core, () => versionIn(parseReference(core.targets.etcd).tag)),
      access: {
        ...access,
        ...supplies,
        controlPlanes: inTurns,
        upgrade,
        workers,
        hasMirror,
        images: { ...images, ...imagesOf(workers, "worker") },
      },
    };
    const staged = stepsOf(everyRuntime).then(() => made);
    const prelude = this.child<UpgradeInputs>(TYPES.upgrade, "upgrade", forUpgrade, [], [staged]);
    const members: pulumi.Resource[] = [];
    for (const [index, { name }] of inTurns.entries()) {
      const node = nodes.find((each) => each.name === name) as ClusterNode;
      const inputs = memberInputs(frame, node, settings, {
        maxUnavailable: 1,
        retained: this.retained,
        after: inTurns[index - 1]?.name,
      });
      const turn = stepsOf(members.slice(-1)).then(() => prelude);
      members.push(this.child<MemberInputs>(TYPES.controlPlaneNode, node.name, inputs, [], [turn]));
    }
    const listed = hosts.map(({ name, address }) => ({ name, address }));
    const forServices = {
      ...{ cluster: settings, dns: spec.dns, kubeProxy: spec.kubeProxy, identity, epoch },
      access: { ...access, nodes: listed, discardVolumesOn },
    };
    const services = this.child<ServiceInputs>(
      TYPES.clusterServices,
      "services",
      forServices,
      [],
      [...members, ...everyRuntime],
    );
    const watched = watchedImages(prepared.images);
    const forWorkloads = {
      cluster: spec.name,
      identity,
      images: watched.images,
      access: { ...access, ...watched.access, hosts },
    };
    this.child<WorkloadInputs>(TYPES.workloads, "workloads", forWorkloads, [], [services]);
    return {
      ...frame,
      settings,
      kubeconfig,
      ready: [...members, ...routes],
      taken: new Set(nodes.map(({ name }) => name)),
    };
  }
}
