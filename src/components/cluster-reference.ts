import { z } from "zod";
import { Failure, hasUnknown, ifKnown, isTree } from "../base";
import { readLock } from "../bundle/lock-file";
import type { Site } from "../host/checks/site";
import type { ApiLogin } from "../kube/direct-api";
import type { GuestPoolInputs } from "../resources/pool/guest-pool";
import { TYPES } from "../resources/tokens";
import { rule } from "../spec/checks/rule";
import { SHARED_FORMAT } from "../spec/names";
import type { Problem } from "../spec/problems";
import { artifactFields, driftFields } from "../spec/schema/cluster";
import { handedOver, name as nameSchema } from "../spec/schema/values";
import type { DeployAccess, PoolAccess } from "./access";
import { type BuiltImages, supplyOf } from "./image-set";
import { ClusterBase } from "./internal/cluster-base";
import type { ClusterHandle } from "./internal/deployable";
import { hostCheckInputs } from "./internal/host-checks";
import type { BuiltRuntime, OpenCluster } from "./internal/members";
import type { ComponentResourceOptions } from "./internal/sdk";
import type { Args } from "./internal/settle";
import { replicasOf } from "./mirror-access";

export const schema = z.strictObject({
  /** The `deployAccess` output of the cluster's stack. With it, this stack can use `provider`, `images` and `Addon`. */
  deployAccess: (handedOver as z.ZodType<DeployAccess, DeployAccess>).optional(),
  /**
   * The `poolAccess` output of the cluster's stack. With it, a `WorkerPool` in this stack can join the cluster. It
   * needs `bundle` and `lock`.
   */
  poolAccess: (handedOver as z.ZodType<PoolAccess, PoolAccess>).optional(),
  /** The path of the cluster's bundle. It is required with `poolAccess`. */
  bundle: artifactFields.bundle.optional(),
  /** The path of the cluster's lock file. It is required with `poolAccess`. */
  lock: artifactFields.lock.optional(),
  /**
   * The path of a public key, such as `cosign.pub`. Airlock then refuses a lock or a bundle that is not signed with the
   * matching private key.
   */
  publicKeyFile: artifactFields.publicKeyFile,
  /**
   * The names of this stack's nodes that may be removed although they hold local PersistentVolumes. The cluster loses
   * the data in those volumes.
   */
  discardVolumesOn: z.array(nameSchema).default([]),
  /** Fails the preview if a machine or a service cannot be checked. By default that is only a warning. */
  strict: driftFields.strict,
  /** How Airlock checks for drift (changes made outside Pulumi), and which repairs it may make. */
  drift: driftFields.drift,
});

type Spec = z.output<typeof schema>;
export type ClusterReferenceArgs = Args<z.input<typeof schema>>;

export interface PoolCluster extends Omit<PoolAccess, "images">, Pick<Spec, "strict" | "drift"> {
  login: ApiLogin;
  images: BuiltImages;
  /** The nodes that a pool has declared already. */
  taken: Set<string>;
}

const MARKS = { deployAccess: "adminKubeconfig", poolAccess: "poolToken" } as const;

function check(spec: Spec): Problem[] {
  const problemOf = (key: keyof typeof MARKS): string | false => {
    const given: unknown = spec[key];
    if (!isTree(given)) return false;
    if (Number(given.sharedFormat) > SHARED_FORMAT) return "comes from a later release of Airlock; update this one";
    return !(MARKS[key] in given) && `must be the ${key} output of a cluster`;
  };
  const needsPools = "give deployAccess or poolAccess; a cluster has poolAccess only with allowPools: true";
  return [
    ...rule([], [], () => !spec.deployAccess && !spec.poolAccess && needsPools),
    ...(["deployAccess", "poolAccess"] as const).flatMap((key) => rule([key], [], () => problemOf(key))),
    ...(["bundle", "lock"] as const).flatMap((key) =>
      rule([key], [], () => spec.poolAccess && !spec[key] && "is required with poolAccess"),
    ),
  ];
}

function hosting({ bundle = "", lock = "", discardVolumesOn, strict, drift }: Spec, access: PoolAccess): PoolCluster {
  const { settings, ca, poolToken, mirror } = access;
  const { name, endpoint, kubernetesVersion } = settings;
  const theirs = mirror && {
    ...mirror,
    replicas: replicasOf(mirror),
    pushUrl: mirror.url,
    keeper: "others" as const,
    claims: "",
    ready: [],
  };
  return {
    ...access,
    strict,
    drift,
    care: { ...access.care, discardVolumesOn },
    login: { name, endpoint, ca, poolToken },
    images: { ...access.images, kubernetesVersion, bundle, lock, mirror: theirs, ready: [], builds: [] },
    taken: new Set(),
  };
}

/**
 * Refers to a cluster that another Pulumi stack manages, so that this stack can deploy on it or add workers to it.
 *
 * @example
 * const site = new pulumi.StackReference("organization/site/prod");
 * const cluster = new ClusterReference("edge", { deployAccess: site.requireOutput("deployAccess") });
 * new k8s.apps.v1.Deployment("shop", shop, { provider: cluster.provider, transforms: [cluster.images.transform] });
 */
export class ClusterReference extends ClusterBase<ClusterHandle & { hosting?: PoolCluster }> {
  private admitted?: OpenCluster;

  constructor(name: string, args: ClusterReferenceArgs, options?: ComponentResourceOptions) {
    super("ClusterReference", name, options);
    this.start(schema, args, check, async (spec) => {
      const { deployAccess, poolAccess, publicKeyFile, strict, drift } = spec;
      if (hasUnknown([deployAccess, poolAccess])) return undefined;
      const { bundle = `${deployAccess?.name}.bundle`, lock = `${deployAccess?.name}.lock.json` } = spec;
      if (publicKeyFile) ifKnown([lock, publicKeyFile], () => readLock(lock, publicKeyFile));
      const hosted = poolAccess && hosting(spec, poolAccess);
      const images = deployAccess && { plan: deployAccess.plan, rules: deployAccess.rules, ready: [] };
      return {
        target: deployAccess && images && { ...deployAccess, images, bundle, lock, strict, drift, ready: [] },
        hosting: hosted,
        supply: hosted && supplyOf(hosted.images),
      };
    });
  }

  /** @internal */
  async hosting(): Promise<PoolCluster | undefined> {
    const built = await this.built;
    if (!built || built.hosting) return built?.hosting;
    throw new Failure("this ClusterReference cannot take workers", undefined, "give it the cluster's poolAccess");
  }

  /** @internal Declares what this stack's pools share. */
  admit(cluster: PoolCluster, prepared: BuiltRuntime, site: Site): OpenCluster {
    const { identity, epoch, care, settings, images, login: pool } = cluster;
    const machines = new Map(prepared.machines.map((machine) => [machine.host.name, machine]));
    if (this.admitted && `${[...this.admitted.machines.keys()]}` !== `${[...machines.keys()]}`)
      throw new Failure(
        `the WorkerPools of ${settings.name} have different machines in their runtime argument`,
        undefined,
        "give every pool the same list of all NodeRuntimeConfigs",
      );
    if (this.admitted) return this.admitted;

    const nodes = prepared.machines.map(({ host: { name, address } }) => ({ name, address }));
    const { strict, drift } = cluster;
    const access = { controlPlanes: [], pool, strict, drift };
    const forPool = {
      ...{ cluster: settings.name, kubernetesVersion: settings.kubernetesVersion, nodes: [...machines.keys()] },
      hasRoutes: settings.network.cni === "bridge",
      access: { ...access, nodes, discardVolumesOn: care.discardVolumesOn },
    };
    const first = [
      this.child(TYPES.hostChecks, "host-checks", hostCheckInputs(site, { strict, drift }), []),
      this.child<GuestPoolInputs>(TYPES.guestPool, "pools", forPool, []),
    ];
    const reach = { identity, cluster: settings.name, access: { ...access, shared: true } };
    const { ranges, routes } = this.bridge(settings.network, prepared, reach, first);
    const ready = [...first, ...routes];
    this.admitted = { identity, epoch, care, settings, images, pool, machines, ranges, controlPlanes: [], ready };
    return this.admitted;
  }
}
