import type * as pulumi from "@pulumi/pulumi";
import { z } from "zod";
import {
  endpointOf,
  fieldOf,
  hasUnknown,
  ifKnown,
  parseReference,
  pick,
  sortedBy,
  UNKNOWN,
  versionIn,
  whenKnown,
} from "../base";
import { needsOf, podNetworksIn } from "../images/pod-networks";
import { type NodeImage, onNode } from "../images/preload";
import { etcdVersionOf } from "../images/upgrade-path";
import { nodeOptionsOf } from "../preflight/node-options";
import { siteOptions, volumesOf } from "../preflight/site";
import { type ClusterNode, type ClusterSettings, type Role, withKubelet } from "../render/cluster-settings";
import { encryptionKeyId } from "../render/control-plane";
import type { ClusterInputs, ClusterOutputs, UpgradeInputs } from "../resources/cluster/inputs";
import type { EncryptionInputs } from "../resources/cluster/secret-encryption";
import type { ServiceInputs } from "../resources/cluster/services";
import type { TimerInputs } from "../resources/cluster/timers";
import type { WorkloadInputs } from "../resources/cluster/workloads";
import type { MemberInputs } from "../resources/member/inputs";
import type { PoolLoginInputs, PoolLoginOutputs } from "../resources/pool/pool-login";
import { TYPES } from "../resources/tokens";
import type { MaintenanceOptions } from "../run/options";
import { checkAccessVersion } from "../spec/checks/access";
import { checkClusterOptions, checkDistinct, placed } from "../spec/checks/cluster";
import { checkAdmission } from "../spec/checks/flags";
import { checkNodeKubelets, signsKubelets } from "../spec/checks/settings";
import { checkRemovedFlags, unsupported } from "../spec/checks/versions";
import { settingWarnings } from "../spec/checks/warnings";
import { withProfile } from "../spec/cis";
import { checkIssuerFiles, readIssuers } from "../spec/file/issuers";
import { SHARED_FORMAT } from "../spec/names";
import type { Problem } from "../spec/problems";
import { clusterFields, memberSchema } from "../spec/schema/cluster";
import { name as nameSchema } from "../spec/schema/values";
import type { Host } from "../ssh/host";
import type { DeployAccess, PoolAccess } from "./access";
import { type BuiltImages, supplyOf, watchedImages } from "./image-set";
import { ClusterBase } from "./internal/cluster-base";
import type { Child } from "./internal/component";
import { secrets, whenDeployed } from "./internal/component";
import type { DeployTarget } from "./internal/deployable";
import { readExternalEtcd } from "./internal/external-etcd";
import { hostCheckInputs } from "./internal/host-checks";
import { maskingFor } from "./internal/masking-key";
import type { BuiltRuntime } from "./internal/members";
import {
  type ClusterContext,
  checkPrepared,
  hasNames,
  machineOf,
  memberInputs,
  nodeMachine,
  type OpenCluster,
  type PreparedMachine,
  roleImages,
  siteFor,
} from "./internal/members";
import { mayCollect, pinWarnings } from "./internal/pin-warning";
import { log } from "./internal/sdk";
import { clusterNode, clusterSettings, rosterMachine, workerSettings } from "./internal/settings";
import type { Args } from "./internal/settle";
import { timersFor } from "./internal/timers";
import { pullReplicas } from "./mirror-access";
import { preparedBy, runtimesSchema } from "./node-runtime-config";

export const schema = z.strictObject({
  /** The name of the cluster, which is also its kubeconfig context. It cannot change later. */
  name: nameSchema,
  /**
   * The `NodeRuntimeConfig` of every machine in the cluster, including the workers. Give a list if you have several.
   */
  runtime: runtimesSchema,
  /** The machines that are control planes. List one, or three for high availability. */
  nodes: z.array(memberSchema).min(1, "needs at least one node"),
  ...clusterFields,
});

type Spec = z.output<typeof schema>;
export type KubeadmControlPlaneArgs = Args<z.input<typeof schema>>;

export interface BuiltControlPlane extends OpenCluster {
  settings: ClusterSettings;
  kubeconfig: pulumi.Output<string>;
  /** The nodes that a component has declared already, so that none is declared twice. */
  taken: Set<string>;
  target: DeployTarget;
  /** With `allowPools`. */
  poolAccess?: Args<PoolAccess>;
}

const etcdTagOf = ({ core }: BuiltImages): string | undefined =>
  ifKnown(core, () => parseReference(core.targets.etcd).tag);

/** The other releases of etcd in the plan, through which an upgrade may pass. */
function otherEtcds({ plan }: BuiltImages, { architecture }: PreparedMachine): NodeImage[] {
  return ifKnown([plan, architecture], () =>
    plan.flatMap((image) => (image.role === "extra" && etcdVersionOf(image.source) ? onNode(image, architecture) : [])),
  );
}

async function check(spec: Spec): Promise<Problem[]> {
  const prepared = await preparedBy(spec.runtime);
  const machines = (prepared?.machines ?? []).map(({ host: { name, address }, secondAddress }) => ({
    path: ["runtime"],
    secondAddress,
    name,
    address,
  }));
  const names = machines.map(({ name }) => name);
  const sets = await Promise.all([spec.runtime].flat().map(async (component) => (await component.built)?.images));
  const nodes = placed("nodes", spec.nodes);
  return [
    ...(prepared && new Set(sets).size > 1
      ? [{ path: ["runtime"], message: "all must share one ImageSet, as a cluster has one image policy" }]
      : []),
    ...(prepared ? checkPrepared(spec.nodes, names) : []),
    ...checkDistinct(nodes),
    ...checkDistinct(machines),
    ...checkIssuerFiles(spec),
    ...(prepared ? checkAccessVersion(spec, prepared.images.kubernetesVersion) : []),
    ...checkNodeKubelets("nodes", spec.nodes, spec),
    ...checkClusterOptions(spec, nodes.length, machines),
    ...(prepared ? checkAdmission(spec, fieldOf(prepared.images.core, "bootPullPolicy")) : []),
    ...(prepared ? checkRemovedFlags(spec, prepared.images.kubernetesVersion, etcdTagOf(prepared.images)) : []),
  ];
}

/** With what its profile adds, and the files that it names. */
function completed(stated: Spec): Spec {
  const spec = withProfile(stated);
  const files = fieldOf(spec.apiServer, "files");
  if (Array.isArray(files)) secrets.add(files.map((file) => fieldOf(file, "content")));
  return { ...spec, apiServer: readIssuers(spec.apiServer) };
}

type Cluster = Child<ClusterOutputs>;

/** What the cluster's resources share. */
interface SharedInputs {
  spec: Spec;
  prepared: BuiltRuntime;
  /** Every machine, by name. */
  machines: ClusterContext["machines"];
  /** The control planes, and their machines. */
  nodes: ClusterNode[];
  own: PreparedMachine[];
  care: MaintenanceOptions;
  driftOptions: Pick<PreparedMachine, "strict" | "drift">;
  access: SharedInputs["driftOptions"] & { controlPlanes: Host[] };
  supplies: { bundle: string; login?: NonNullable<BuiltImages["mirror"]>["pull"] };
  hasMirror: boolean;
}

function sharedInputsOf(spec: Spec, prepared: BuiltRuntime): SharedInputs {
  const { bundle, mirror } = prepared.images;
  const machines = new Map(prepared.machines.map((machine) => [machine.host.name, machine]));
  const nodes = sortedBy(spec.nodes, ({ name }) => name).map((node) =>
    clusterNode(node, nodeMachine(machines, node.name), "control-plane"),
  );
  const own = nodes.map(({ name }) => machineOf(machines, name));
  const { upgrade, drainTimeout, discardVolumesOn } = spec;
  const driftOptions = { strict: own.some(({ strict }) => strict), drift: (own[0] as PreparedMachine).drift };
  return {
    ...{ spec, prepared, machines, nodes, own, driftOptions },
    care: { upgrade, drainTimeout, discardVolumesOn, renewWithinDays: fieldOf(spec.certificates, "renewWithinDays") },
    access: { controlPlanes: own.map(({ host }) => host), ...driftOptions },
    supplies: { bundle, login: mirror?.pull },
    hasMirror: mirror !== undefined,
  };
}

function settingsFor({ spec, prepared, nodes, own }: SharedInputs): ClusterSettings {
  const { kubernetesVersion, core, plan } = prepared.images;
  const first = nodes[0]?.address ?? "";
  const stated = spec.endpoint ?? spec.virtualAddress;
  const endpoint = ifKnown(stated ?? first, () => endpointOf(stated, first));
  const externalEtcd = ifKnown(spec.externalEtcd, () => spec.externalEtcd && readExternalEtcd(spec.externalEtcd));
  const needs = ifKnown(plan, () => needsOf(podNetworksIn(plan).known));
  return clusterSettings(
    { name: spec.name, kubernetesVersion, endpoint, externalEtcd },
    spec,
    core,
    own[0]?.waived ?? [],
    needs,
  );
}

const ownSettings = ({ nodes }: Spec, settings: ClusterSettings, name: string): ClusterSettings =>
  withKubelet(settings, nodes.find((node) => node.name === name)?.kubelet);

const imagesOf = ({ prepared, machines }: SharedInputs, hosts: Host[], role: Role): Record<string, NodeImage[]> =>
  Object.fromEntries(hosts.map(({ name }) => [name, roleImages({ ...prepared, machines }, { name, role })]));

const siteOptionsOf = (spec: Spec): ReturnType<typeof siteOptions> =>
  ifKnown([spec.network, spec.dns, spec.kubelet, spec.firewall], () => siteOptions(spec));

/**
 * Creates a cluster with kubeadm on prepared machines: the control planes, kube-proxy, CoreDNS and the built-in pod
 * network.
 *
 * @example
 * const controlPlane = new KubeadmControlPlane("edge", { name: "edge", runtime: machines, nodes: [{ name: "cp1" }] });
 * export const kubeconfig = controlPlane.kubeconfig;
 */
export class KubeadmControlPlane extends ClusterBase<BuiltControlPlane> {
  /** The address of the API server, as `host:port`. */
  readonly endpoint: pulumi.Output<string>;
  /** The cluster administrator's kubeconfig. It is a secret. */
  readonly kubeconfig: pulumi.Output<string>;
  /** A stable identifier of the cluster: the SHA-256 of its CA's public key. */
  readonly identity: pulumi.Output<string>;
  /**
   * Pass it to a `ClusterReference` in another stack, to deploy on this cluster from there. It is a secret, and holds
   * the administrator's kubeconfig.
   */
  readonly deployAccess: pulumi.Output<DeployAccess>;
  /**
   * Pass it to a `ClusterReference` in another stack, to add workers from there. It is a secret, and exists only with
   * `allowPools: true`.
   */
  readonly poolAccess: pulumi.Output<PoolAccess | undefined>;

  constructor(name: string, args: KubeadmControlPlaneArgs, options?: pulumi.ComponentResourceOptions) {
    super("KubeadmControlPlane", name, options);
    this.start(schema, args, check, (spec) => this.build(completed(spec)));
    this.endpoint = this.output(({ settings }) => settings.endpoint);
    this.kubeconfig = this.output(({ kubeconfig }) => kubeconfig);
    this.identity = this.output(({ identity }) => identity);
    this.deployAccess = this.outputAfter(({ target: { images, ready, ...target } }) => {
      const cluster = pick(target, "name", "kubernetesVersion", "identity", "adminKubeconfig");
      return [
        { sharedFormat: SHARED_FORMAT, ...cluster, ...pick(images, "plan", "rules") },
        [...ready, ...images.ready],
      ];
    });
    this.poolAccess = this.outputAfter(({ poolAccess, target }) => [poolAccess, target.ready]);
  }

  private async build(spec: Spec): Promise<BuiltControlPlane | undefined> {
    const prepared = await preparedBy(spec.runtime);
    if (!prepared || !hasNames(spec.nodes) || hasUnknown([fieldOf(spec.network, "cni"), spec.allowPools]))
      return undefined;
    const shared = sharedInputsOf(spec, prepared);
    const { machines, nodes, care, driftOptions, access } = shared;
    const { controlPlanes } = access;
    await this.announce({
      care,
      startTimeout: spec.startTimeout,
      hostRole: "member",
      cluster: spec.name,
      role: "control-plane",
      machines: controlPlanes.map(rosterMachine),
    });

    const settings = settingsFor(shared);
    this.warn(shared, settings);
    const made = this.declareCluster(shared, settings);
    const { identity, kubeconfig, epoch } = made;
    const reach = { identity, cluster: spec.name, access: { ...access, shared: spec.allowPools } };
    const { ranges, routes } = this.bridge(spec.network, prepared, reach);
    const context: ClusterContext = { identity, epoch, care, controlPlanes, machines, images: prepared.images, ranges };
    const members = await this.declareNodes(shared, settings, made, context);
    const services = this.declareServices(shared, settings, made, members);

    const { kubernetesVersion, bundle, lock } = prepared.images;
    return {
      ...context,
      settings,
      kubeconfig,
      target: {
        ...{ name: spec.name, kubernetesVersion, identity, adminKubeconfig: kubeconfig, bundle, lock, ...driftOptions },
        ...{ images: supplyOf(prepared.images), ready: [services, ...routes], owner: made },
      },
      poolAccess: spec.allowPools ? this.declarePoolLogin(shared, settings, made, members) : undefined,
      ready: [...members, ...routes],
      taken: new Set(nodes.map(({ name }) => name)),
    };
  }

  private warn({ spec, prepared }: SharedInputs, settings: ClusterSettings): void {
    const { kubernetesVersion } = prepared.images;
    const collecting = prepared.machines.filter(({ host }) =>
      mayCollect(ownSettings(spec, settings, host.name).kubelet),
    );
    const runtimes = prepared.machines.map(({ runtime }) => ({
      kind: fieldOf(runtime, "kind"),
      version: fieldOf(runtime, "version"),
    }));
    const untested = hasUnknown([kubernetesVersion, runtimes]) ? [] : unsupported(kubernetesVersion, runtimes);
    // An OfflineCluster gives these itself, with the places of its own arguments.
    const doubts = this.owner?.checksHosts ? [] : settingWarnings(spec);
    for (const text of [doubts, pinWarnings(collecting), untested].flat()) log.warn(text, this);
  }

  private declareHostChecks({ spec, prepared, nodes, driftOptions }: SharedInputs, endpoint: string): pulumi.Resource {
    const options = siteOptionsOf(spec);
    const site = siteFor(
      ifKnown(options, () => ({
        ...options,
        volumes: whenKnown(spec, volumesOf) ?? [],
        ...whenKnown(spec, (known) => nodeOptionsOf(known, known.nodes)),
      })),
      prepared,
      endpoint,
      nodes.map(({ name }) => name),
    );
    return this.child(TYPES.hostChecks, "host-checks", hostCheckInputs(site, driftOptions), []);
  }

  private declareCluster(shared: SharedInputs, settings: ClusterSettings): Cluster {
    const { spec, nodes, own, access, supplies, hasMirror } = shared;
    const checks = this.owner?.checksHosts ? [] : [this.declareHostChecks(shared, settings.endpoint)];
    const particular = spec.nodes.flatMap(({ name, kubelet }) => (kubelet ? [[name, kubelet]] : []));
    const clusterAccess = {
      ...access,
      ...supplies,
      ...maskingFor(access.drift),
      renewWithinDays: shared.care.renewWithinDays,
      kubelets: particular.length > 0 ? Object.fromEntries(particular) : undefined,
      adopt: own.every(({ adopt }) => adopt),
    };
    const images = imagesOf(shared, access.controlPlanes, "control-plane");
    return this.child<ClusterInputs, ClusterOutputs>(
      TYPES.cluster,
      "cluster",
      { settings, controlPlanes: nodes, images, hasMirror, access: clusterAccess },
      ["identity", "kubeconfig", "epoch"],
      [...checks, ...own.map(({ resource }) => resource)],
    );
  }

  private declareUpgrade(
    shared: SharedInputs,
    settings: ClusterSettings,
    made: Cluster,
    inTurns: Host[],
  ): pulumi.Resource {
    const { spec, prepared, own, access, supplies, hasMirror } = shared;
    const { kubernetesVersion, core } = prepared.images;
    const workers = prepared.machines.map(({ host }) => host).filter((host) => !access.controlPlanes.includes(host));
    const inputs = {
      ...{ cluster: spec.name, kubernetesVersion, identity: made.identity, epoch: made.epoch },
      etcdVersion: spec.externalEtcd ? undefined : ifKnown(core, () => versionIn(etcdTagOf(prepared.images))),
      access: {
        ...access,
        ...supplies,
        controlPlanes: inTurns,
        upgrade: spec.upgrade,
        workers,
        hasMirror,
        ...{ startTimeout: spec.startTimeout, waivedPreflight: settings.ignorePreflightErrors },
        otherEtcds: Object.fromEntries(own.map((machine) => [machine.host.name, otherEtcds(prepared.images, machine)])),
        images: { ...imagesOf(shared, access.controlPlanes, "control-plane"), ...imagesOf(shared, workers, "worker") },
      },
    };
    const staged = whenDeployed(prepared.machines.map(({ resource }) => resource)).then(() => made);
    return this.child<UpgradeInputs>(TYPES.upgrade, "upgrade", inputs, [], [staged]);
  }

  /** The control planes change one after the other, once the checks of an upgrade have passed. */
  private async declareNodes(
    shared: SharedInputs,
    settings: ClusterSettings,
    made: Cluster,
    context: ClusterContext,
  ): Promise<pulumi.Resource[]> {
    const { spec, nodes, access } = shared;
    const inTurns = await this.inTurns(access.controlPlanes, fieldOf(access.drift, "live"));
    const upgraded = this.declareUpgrade(shared, settings, made, inTurns);
    const members: pulumi.Resource[] = [];
    for (const [index, { name }] of inTurns.entries()) {
      const node = nodes.find((each) => each.name === name) as ClusterNode;
      const inputs = memberInputs(context, node, ownSettings(spec, settings, name), {
        maxUnavailable: 1,
        retained: this.retained,
        after: inTurns[index - 1]?.name,
      });
      const turn = whenDeployed(members.slice(-1)).then(() => upgraded);
      members.push(this.child<MemberInputs>(TYPES.controlPlaneNode, node.name, inputs, [], [turn]));
    }
    return members;
  }

  /** All that needs a running control plane. Returns the resource for kube-proxy and CoreDNS. */
  private declareServices(
    shared: SharedInputs,
    settings: ClusterSettings,
    { identity, epoch }: Cluster,
    members: pulumi.Resource[],
  ): pulumi.Resource {
    const { spec, prepared, nodes, own, access } = shared;
    const hosts = prepared.machines.map(({ host }) => host);
    const masking = maskingFor(access.drift);
    const listed = hosts.map(({ name, address }) => ({ name, address }));
    const forServices = {
      ...{ cluster: settings, dns: spec.dns, kubeProxy: spec.kubeProxy, identity, epoch },
      reviewedOn: masking.maskingKey && nodes.map(({ name, address }) => ifKnown(address, () => `${name} ${address}`)),
      access: { ...access, ...masking, nodes: listed, discardVolumesOn: spec.discardVolumesOn },
    };
    const before = [...members, ...prepared.machines.map(({ resource }) => resource)];
    const services = this.child<ServiceInputs>(TYPES.clusterServices, "services", forServices, [], before);

    const key = ifKnown(fieldOf(spec.apiServer, "encryptionKeys"), () =>
      spec.apiServer.encryptionKeys.slice(0, 1).map(encryptionKeyId).join(),
    );
    const forEncryption = { cluster: spec.name, identity, epoch, access, key };
    if (key) this.child<EncryptionInputs>(TYPES.secretEncryption, "encryption", forEncryption, [], members);

    const watched = watchedImages(prepared.images);
    const workloadAccess = { ...access, ...watched.access, hosts };
    const forWorkloads = { cluster: spec.name, identity, images: watched.images, access: workloadAccess };
    this.child<WorkloadInputs>(TYPES.workloads, "workloads", forWorkloads, [], [services]);

    const timers = timersFor(spec, settings, prepared.ssh);
    if (timers) {
      const awaitsPackages = own.some(({ packages }) => packages.length > 0);
      const forTimers = {
        ...{ ...timers.settings, identity, epoch, controlPlanes: nodes.map((node) => pick(node, "name", "address")) },
        access: { ...access, receiver: timers.receiver, awaitsPackages },
      };
      this.child<TimerInputs>(TYPES.timers, "timers", forTimers, [], [services]);
    }
    return services;
  }

  private declarePoolLogin(
    { spec, prepared, care, access }: SharedInputs,
    settings: ClusterSettings,
    { identity, epoch }: Cluster,
    members: pulumi.Resource[],
  ): Args<PoolAccess> {
    const approves = whenKnown(settings, (known) => signsKubelets(known) || undefined, UNKNOWN as never);
    const inputs = { cluster: spec.name, identity, epoch, access, approves };
    const login = this.child<PoolLoginInputs, PoolLoginOutputs>(
      TYPES.poolLogin,
      "pools",
      inputs,
      ["poolToken", "ca"],
      members,
    );
    const { policy, release, plan, core, rules, mirror } = prepared.images;
    const [forWorkers, options] = [workerSettings(settings), siteOptionsOf(spec)];
    return {
      ...{ sharedFormat: SHARED_FORMAT, identity, epoch, ca: login.ca, poolToken: login.poolToken, care },
      ...{ settings: forWorkers, hidden: secrets.within(forWorkers), images: { policy, release, plan, core, rules } },
      site: ifKnown(options, () => ({ ...options, virtualAddress: undefined })),
      mirror: mirror && { url: mirror.url, ca: mirror.ca, pull: mirror.pull, replicas: pullReplicas(mirror) },
    };
  }
}
