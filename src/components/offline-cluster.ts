import type * as pulumi from "@pulumi/pulumi";
import { prerequisitesOf } from "../addons/order";
import { Failure, fieldOf, ifKnown, isUnknown, pick, UNKNOWN, whenKnown } from "../base";
import { fromLock, readLock } from "../bundle/lock-file";
import { requireLockedSignatures } from "../bundle/publishers";
import type { Site } from "../host/checks/site";
import { problemsOf } from "../images/compatibility";
import { architecturesOf, clusterDownloads, withLockedRuntimes } from "../images/downloads";
import type { LockReader } from "../images/lock";
import { planImages } from "../images/plan";
import { opensMirrorFirewall, pullableOf, siteOf } from "../preflight/site";
import { TYPES } from "../resources/tokens";
import { checkCluster } from "../spec/checks/cluster";
import { settingWarnings } from "../spec/checks/warnings";
import { withArtifacts } from "../spec/file/cluster-file";
import { checkIssuerFiles } from "../spec/file/issuers";
import { checkClusterOsFiles } from "../spec/file/os";
import { mirrorMachines } from "../spec/mirror-machines";
import { SpecFailure } from "../spec/problems";
import {
  type ClusterInput,
  type ClusterOptions,
  type ClusterSpec,
  clusterFields,
  clusterSchema,
  type LocatedSpec,
  type Member,
} from "../spec/schema/cluster";
import type { DeployAccess, PoolAccess } from "./access";
import { Addon } from "./addon";
import { ImageSet, wholePolicy } from "./image-set";
import { renderAll } from "./internal/addon-sources";
import { Deployable, type DeployTarget } from "./internal/deployable";
import { hostCheckInputs } from "./internal/host-checks";
import { hasNames } from "./internal/members";
import { exemptingCluster } from "./internal/no-proxy";
import { loadPeer } from "./internal/plugins";
import { isDryRun, log } from "./internal/sdk";
import type { Args } from "./internal/settle";
import { KubeadmControlPlane } from "./kubeadm-control-plane";
import type { MirrorAccess } from "./mirror-access";
import { MirrorRegistry } from "./mirror-registry";
import { NodeRuntimeConfig } from "./node-runtime-config";
import { WorkerPool } from "./worker-pool";

export type OfflineClusterArgs = Args<ClusterInput>;

interface Parts {
  mirror?: MirrorRegistry;
  controlPlane: KubeadmControlPlane;
  addons: Addon[];
  target?: DeployTarget;
}

/** Before any part is declared, so that a stale lock stops the run while no host has been touched. */
function siteFromLock(spec: LocatedSpec, name: string): Site {
  const read = (lock: LockReader): Site => {
    for (const wanted of clusterDownloads(withLockedRuntimes(spec, lock.containerd))) lock.programs(wanted);
    const release = lock.release(spec.kubernetesVersion);
    const problems = problemsOf(spec, release);
    if (problems.length > 0) throw new SpecFailure(name, problems);
    const plan = lock.pin(planImages(release, spec.images), architecturesOf(spec));
    const site = siteOf(spec, (architecture) => lock.systemPackages(architecture), plan);
    return spec.adopt ? { ...site, pullable: pullableOf(plan, spec.images.passThrough, site.mirror?.url) } : site;
  };
  const site = fromLock(spec.lock, read, spec.publicKeyFile);
  if (spec.signatures) requireLockedSignatures(spec.signatures, readLock(spec.lock), spec.lock);
  return site;
}

function partsOf({ addons, allowPools, backups, certificates, etcd }: ClusterSpec): string[] {
  return [
    ...addons.map(({ name }) => `add-on ${name}, with all its objects`),
    ...(allowPools ? ["allowPools"] : []),
    ...(backups || certificates.autoRenew || etcd.defragment ? ["every timer on the control planes"] : []),
  ];
}

/**
 * A whole air-gapped cluster: its mirror, control planes, workers and add-ons. The arguments are the keys of a
 * `cluster.yaml`.
 *
 * @example
 * const cluster = new OfflineCluster("edge", {
 *   name: "edge",
 *   kubernetesVersion: "1.37.3",
 *   ssh: { user: "ops" },
 *   mirror: { host: { address: "10.20.0.5" } },
 *   controlPlanes: [{ name: "cp1", address: "10.20.0.11" }],
 *   workers: [{ name: "w1", address: vm.privateIp }],
 * });
 * export const kubeconfig = cluster.kubeconfig;
 */
export class OfflineCluster extends Deployable<Parts> {
  /** The address of the API server, as `host:port`. */
  readonly endpoint: pulumi.Output<string>;
  /** The cluster administrator's kubeconfig. It is a secret. */
  readonly kubeconfig: pulumi.Output<string>;
  /** A stable identifier of the cluster: the SHA-256 of its CA's public key. */
  readonly identity: pulumi.Output<string>;
  /** The URL from which nodes pull images. It is undefined if there is no mirror. */
  readonly mirrorUrl: pulumi.Output<string | undefined>;
  /** The mirror's URL, CA and pull credentials. Pass it as the `mirror` of another cluster, which then only pulls. */
  readonly mirrorPullAccess: pulumi.Output<MirrorAccess | undefined>;
  /**
   * The mirror's URLs, CA, and pull and push credentials. Pass it as the `mirror` of another cluster, which then adds
   * its own images.
   */
  readonly mirrorPushAccess: pulumi.Output<MirrorAccess | undefined>;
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

  /** @internal */
  override readonly checksHosts = true;

  constructor(name: string, args: OfflineClusterArgs, options?: pulumi.ComponentResourceOptions) {
    super("OfflineCluster", name, options);
    this.start(
      clusterSchema,
      args,
      (spec) => [...checkCluster(spec), ...checkClusterOsFiles(spec), ...checkIssuerFiles(spec)],
      (spec) => this.build(spec),
    );
    this.endpoint = this.output(({ controlPlane }) => controlPlane.endpoint);
    this.kubeconfig = this.output(({ controlPlane }) => controlPlane.kubeconfig);
    this.identity = this.output(({ controlPlane }) => controlPlane.identity);
    this.deployAccess = this.output(({ controlPlane }) => controlPlane.deployAccess);
    this.poolAccess = this.output<PoolAccess | undefined>(({ controlPlane }) => controlPlane.poolAccess);
    this.mirrorPullAccess = this.output<MirrorAccess | undefined>(({ mirror }) => mirror?.pullAccess);
    this.mirrorPushAccess = this.output<MirrorAccess | undefined>(({ mirror }) => mirror?.pushAccess);
    this.mirrorUrl = this.output<string | undefined>(({ mirror }) => mirror?.url);
  }

  private async build(given: ClusterSpec): Promise<Parts | undefined> {
    for (const text of settingWarnings(given)) log.warn(text, this);
    const isNamed = [given.controlPlanes, given.workers, given.addons].every(hasNames);
    if (!isNamed || isUnknown(given.mirror) || isUnknown(given.mirror?.hosts) || isUnknown(given.images))
      return undefined;
    const located = isUnknown(given.name) ? { bundle: UNKNOWN, lock: UNKNOWN, ...given } : withArtifacts(given);
    const spec = given.draft === true ? this.drafted(located) : located;
    if (spec.addons.length > 0) loadPeer("kubernetes", `the add-ons of ${this.resourceName}`);
    const checked = { ...spec, images: await wholePolicy(spec.images, spec.addons, spec), addons: [] };
    const site = ifKnown(checked, () => siteFromLock(checked, this.resourceName));
    const { name, kubernetesVersion, ssh, runtime, maxUnavailable, controlPlanes, workers, strict, drift } = spec;
    const driftOptions = pick(spec, "strict", "adopt", "drift", "ignoreHostChecks", "forgetHosts");
    const common = pick(spec, "ssh", "bundle", "lock", "publicKeyFile", "strict", "drift");
    const part = (suffix: string): string => `${this.resourceName}-${suffix}`;
    const hosts = isUnknown(site) ? [] : site.hosts.map(({ host }) => host);
    await this.survey(hosts, fieldOf(drift, "live"));
    const checks = this.child(
      TYPES.hostChecks,
      "host-checks",
      hostCheckInputs(site, { strict, drift }, whenKnown(spec, partsOf)),
      [],
    );

    const options = this.childOptions([checks]);
    const members = (nodes: ClusterSpec["workers"]): Member[] =>
      nodes.map(({ name, labels, taints, kubelet }) => ({ name, labels, taints, kubelet }));

    const openFirewall = whenKnown(spec, opensMirrorFirewall, UNKNOWN as never);
    const forMirror = { ...spec.mirror, ...common, ...driftOptions, openFirewall, certificates: spec.certificates };
    const nodeAddresses = [...controlPlanes, ...workers].flatMap(({ address }) => (isUnknown(address) ? [] : address));
    const hasOwn = mirrorMachines(spec.mirror).some(
      ({ machine }) => !nodeAddresses.includes(fieldOf(machine, "address")),
    );
    const mirror =
      spec.mirror && new MirrorRegistry(part("mirror"), { ...forMirror, os: hasOwn ? spec.os : undefined }, options);
    if (mirror) mirror.nodeAddresses = nodeAddresses;
    const forImages = { ...spec.images, ...common, addons: spec.addons, kubernetesVersion, mirror };
    const images = new ImageSet(part("images"), forImages, options);
    const withoutEtcd = workers.map((node) => ({
      ...node,
      dataDisks: ifKnown(node.dataDisks, () => ({ ...node.dataDisks, etcd: false as const })),
    }));
    const nodes = [...controlPlanes, ...withoutEtcd].map(
      ({ labels: _labels, taints: _taints, kubelet: _kubelet, ...machine }) => ({
        ...machine,
        runtime: machine.runtime && exemptingCluster(machine.runtime, spec),
      }),
    );
    const forRuntime = {
      images,
      nodes,
      ssh,
      runtime: exemptingCluster(runtime, spec),
      ...driftOptions,
      ...pick(spec, "os", "dataDisks"),
    };
    const machines = new NodeRuntimeConfig(part("runtime"), forRuntime, options);
    const settings = pick(spec, ...(Object.keys(clusterFields) as (keyof ClusterOptions)[]));
    const forControlPlane = { ...settings, name, runtime: machines, nodes: members(controlPlanes) };
    const controlPlane = new KubeadmControlPlane(this.resourceName, forControlPlane, options);
    const pool = new WorkerPool(part("workers"), { controlPlane, nodes: members(workers), maxUnavailable }, options);
    const [built, joined] = await Promise.all([controlPlane.built, pool.built]);
    if (!built) return undefined;
    const addons = await this.deploy(spec);
    const target = { ...built.target, ready: [...built.target.ready, ...(joined?.members ?? [])] };
    return { mirror, controlPlane, addons, target };
  }

  /** The pod network goes first, since workloads that waited for it would hold all of Pulumi's slots. */
  private async deploy(spec: LocatedSpec): Promise<Addon[]> {
    const rendered = (await renderAll(spec.addons, spec)).filter((each) => each !== undefined);
    const first = new Set(rendered.flatMap((each) => (each.isPodNetwork ? each.name : [])));
    const earlierOf = (source: LocatedSpec["addons"][number]): string[] => prerequisitesOf(source, rendered);
    for (const each of spec.addons.toReversed())
      if (first.has(each.name)) for (const name of earlierOf(each)) first.add(name);
    const made = new Map<string, Addon>();
    for (const each of spec.addons.toSorted((a, b) => Number(first.has(b.name)) - Number(first.has(a.name)))) {
      const { after: _after, ...source } = each;
      const earlier = [...earlierOf(each), ...(first.has(each.name) ? [] : first)].flatMap(
        (name) => made.get(name) ?? [],
      );
      const name = `${this.resourceName}-addon-${each.name}`;
      made.set(each.name, new Addon(name, { cluster: this, ...source }, this.childOptions(earlier)));
    }
    return [...made.values()];
  }

  private drafted(spec: LocatedSpec): LocatedSpec {
    const fix = "put in your machines, remove `draft: true`, and run `airlock bundle create`";
    if (!isDryRun()) throw new Failure(`${spec.name} is a draft`, undefined, fix);
    log.info(`This is a draft. To build it, ${fix}.`, this);
    return { ...spec, lock: UNKNOWN, drift: { ...spec.drift, live: false } };
  }
}
