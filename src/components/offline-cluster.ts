import type * as pulumi from "@pulumi/pulumi";
import { fromLock } from "../bundle/lock-file";
import type { LockReader } from "../images/lock";
import { architecturesOf, clusterPackages } from "../images/packages";
import { planImages } from "../images/plan";
import { pullableOf, type Site, siteOf } from "../node/site";
import type { HostCheckInputs } from "../resources/host-checks";
import { TYPES } from "../resources/types";
import { checkCluster } from "../spec/checks";
import { type LocatedSpec, withCargo } from "../spec/cluster-file";
import { fieldOf, ifKnown, isUnknown, UNKNOWN } from "../spec/data";
import { exemptingCluster } from "../spec/proxies";
import {
  type ClusterInput,
  type ClusterOptions,
  type ClusterSpec,
  clusterFields,
  clusterSchema,
  type Member,
} from "../spec/schema";
import { Component } from "./component";
import { ImageSet, type LockedPlannedImage } from "./image-set";
import { CHECKING, KubeadmControlPlane } from "./kubeadm-control-plane";
import { MirrorRegistry } from "./mirror-registry";
import { hasNames, NodeRuntimeConfig } from "./node-runtime-config";
import type { Args } from "./settle";
import { WorkerPool } from "./worker-pool";

export type OfflineClusterArgs = Args<ClusterInput>;

interface Parts {
  mirror?: MirrorRegistry;
  images: ImageSet;
  controlPlane: KubeadmControlPlane;
}

/** Before any part is declared, so that a stale lock stops the run while no host has been touched. */
function siteFromLock(spec: LocatedSpec): Site {
  const read = (lock: LockReader): Site => {
    for (const wanted of clusterPackages(spec)) lock.programs(wanted);
    const plan = lock.pin(planImages(lock.release(spec.kubernetesVersion), spec.images), architecturesOf(spec));
    const site = siteOf(spec, (architecture) => lock.systemPackages(architecture));
    return spec.adopt ? { ...site, pullable: pullableOf(plan, spec.images.passThrough, site.mirror?.url) } : site;
  };
  return fromLock(spec.lock, read, spec.publicKeyFile);
}

/**
 * A whole cluster from one spec: the arguments are exactly the keys of a `cluster.yaml`.
 *
 * @example
 * const cluster = new OfflineCluster("edge", {
 *   name: "edge",
 *   kubernetesVersion: "1.34.3",
 *   ssh: { user: "ops" },
 *   mirror: { host: { address: "10.20.0.5" } },
 *   controlPlanes: [{ name: "cp1", address: "10.20.0.11" }],
 *   workers: [{ name: "w1", address: vm.privateIp }],
 * });
 * export const kubeconfig = cluster.kubeconfig;
 */
export class OfflineCluster extends Component<Parts> {
  /** `host:port` of the API server. */
  readonly endpoint: pulumi.Output<string>;
  /** The administrator's. Always a secret. */
  readonly kubeconfig: pulumi.Output<string>;
  /** Each image's role, source, target and digest. */
  readonly images: pulumi.Output<LockedPlannedImage[]>;
  /** Where nodes pull, if there is a mirror. */
  readonly mirrorUrl: pulumi.Output<string | undefined>;

  constructor(name: string, args: OfflineClusterArgs, options?: pulumi.ComponentResourceOptions) {
    super("OfflineCluster", name, options);
    this.start(clusterSchema, args, checkCluster, (spec) => this.build(spec));
    this.endpoint = this.output(({ controlPlane }) => controlPlane.endpoint);
    this.kubeconfig = this.output(({ controlPlane }) => controlPlane.kubeconfig);
    this.images = this.output(({ images }) => images.plan);
    this.mirrorUrl = this.output<string | undefined>(({ mirror }) => mirror?.url);
  }

  private async build(given: ClusterSpec): Promise<Parts | undefined> {
    if (
      !hasNames(given.controlPlanes) ||
      !hasNames(given.workers) ||
      isUnknown(given.mirror) ||
      isUnknown(given.images)
    )
      return undefined;
    const spec = isUnknown(given.name) ? { bundle: UNKNOWN, lock: UNKNOWN, ...given } : withCargo(given);
    const site = ifKnown(spec, () => siteFromLock(spec));
    const {
      name,
      kubernetesVersion,
      bundle,
      lock,
      publicKeyFile,
      ssh,
      runtime,
      maxUnavailable,
      controlPlanes,
      workers,
    } = spec;
    const { strict, adopt, drift, ignoreHostChecks, forgetHosts, certificates } = spec;
    const conduct = { strict, adopt, drift, ignoreHostChecks, forgetHosts };
    const part = (suffix: string): string => `${this.resourceName}-${suffix}`;
    const hosts = isUnknown(site) ? [] : site.hosts.map(({ host }) => host);
    await this.survey(hosts, fieldOf(drift, "live"));
    const listed = ifKnown(site, () => hosts.map((host) => `${host.name} ${host.address}`).sort());
    const checks = this.child<HostCheckInputs>(
      TYPES.hostChecks,
      "host-checks",
      { machines: listed, access: { strict, drift, site } },
      [],
    );
    CHECKING.add(this);
    const options = this.childOptions([checks]);
    const members = (nodes: ClusterSpec["workers"]): Member[] =>
      nodes.map(({ name, labels, taints }) => ({ name, labels, taints }));

    const mirror =
      spec.mirror &&
      new MirrorRegistry(
        part("mirror"),
        { ...spec.mirror, ssh, bundle, lock, publicKeyFile, certificates, ...conduct },
        options,
      );
    const images = new ImageSet(
      part("images"),
      { ...spec.images, kubernetesVersion, mirror, bundle, lock, publicKeyFile, strict, drift },
      options,
    );
    const nodes = [...controlPlanes, ...workers].map(({ labels: _labels, taints: _taints, ...machine }) => ({
      ...machine,
      runtime: machine.runtime && exemptingCluster(machine.runtime, spec),
    }));
    const machines = new NodeRuntimeConfig(
      part("runtime"),
      { images, nodes, ssh, runtime: exemptingCluster(runtime, spec), ...conduct },
      options,
    );
    const controlPlane = new KubeadmControlPlane(
      this.resourceName,
      {
        ...Object.fromEntries(Object.keys(clusterFields).map((key) => [key, spec[key as keyof ClusterOptions]])),
        name,
        runtime: machines,
        nodes: members(controlPlanes),
      },
      options,
    );
    const pool = new WorkerPool(part("workers"), { controlPlane, nodes: members(workers), maxUnavailable }, options);
    await pool.built;
    return { mirror, images, controlPlane };
  }
}
