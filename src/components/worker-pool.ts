import type * as pulumi from "@pulumi/pulumi";
import { z } from "zod";
import { ifKnown, isUnknown, valueAt } from "../base";
import { type SharedSettings, withKubelet } from "../render/cluster-settings";
import type { MemberInputs } from "../resources/member/inputs";
import { TYPES } from "../resources/tokens";
import { placed } from "../spec/checks/cluster";
import { checkOs } from "../spec/checks/os";
import { rule } from "../spec/checks/rule";
import { checkNodeKubelets, checkOwnKubelet, signsKubelets } from "../spec/checks/settings";
import { settingWarnings } from "../spec/checks/warnings";
import { checkOsFiles, mergeOs, readOs } from "../spec/file/os";
import type { Problem } from "../spec/problems";
import { labelFields, maxUnavailableSchema, memberSchema } from "../spec/schema/cluster";
import { kubeletSchema } from "../spec/schema/kubernetes-fields";
import { osSchema } from "../spec/schema/os";
import { ClusterReference } from "./cluster-reference";
import { Component, componentSchema, secrets } from "./internal/component";
import {
  checkPrepared,
  hasNames,
  machineOf,
  memberInputs,
  nodeMachine,
  type OpenCluster,
  siteFor,
} from "./internal/members";
import { mayCollect, pinWarnings } from "./internal/pin-warning";
import { log } from "./internal/sdk";
import { clusterNode, rosterMachine, workerSettings } from "./internal/settings";
import type { Args } from "./internal/settle";
import { KubeadmControlPlane } from "./kubeadm-control-plane";
import { preparedBy, runtimesSchema } from "./node-runtime-config";

export const schema = z.strictObject({
  /**
   * The cluster to join: its `KubeadmControlPlane`, or a `ClusterReference` if the cluster belongs to another stack.
   */
  controlPlane: z.union(
    [
      componentSchema(KubeadmControlPlane, "KubeadmControlPlane"),
      componentSchema(ClusterReference, "ClusterReference"),
    ],
    "must be a KubeadmControlPlane or a ClusterReference",
  ),
  /**
   * The `NodeRuntimeConfig` of every machine that this stack has in the cluster. Give it only with a
   * `ClusterReference`, and give all pools of the stack the same one.
   */
  runtime: runtimesSchema.optional(),
  /** The machines that are workers in this pool. A node's own labels and taints are added to the pool's. */
  nodes: z.array(memberSchema),
  ...labelFields,
  /** Files, kernel settings, CAs, hosts entries and time servers for the pool's machines. It is merged over the `os` of their `NodeRuntimeConfig`, and a machine's own is merged over it. */
  os: osSchema.optional(),
  /**
   * Fields of the KubeletConfiguration of this pool's nodes, such as `maxPods`. They are merged over the cluster's
   * `kubelet`, key by key.
   */
  kubelet: kubeletSchema.optional(),
  /** How many workers may be down at once during a change or an upgrade. Workers that are already down count too. */
  maxUnavailable: maxUnavailableSchema,
});

type Spec = z.output<typeof schema>;
export type WorkerPoolArgs = Args<z.input<typeof schema>>;

function checkKubelets({ kubelet, nodes }: Spec, settings: SharedSettings, isGuest: boolean): Problem[] {
  const exceptions = valueAt(settings, ["cisExceptions"]);
  const cluster = {
    apiServer: valueAt(settings, ["components", "apiServer"]),
    ...(exceptions !== undefined && { profile: "cis", profileExceptions: exceptions }),
  };
  const own = (isUnknown(nodes) ? [] : nodes).map((node, index) => ({
    path: ["nodes", index],
    of: valueAt(node, ["kubelet"]),
  }));
  const message =
    "a pool of another stack may approve its kubelets' certificates only if the cluster's own kubelet sets this";
  return [
    ...checkOwnKubelet(kubelet, cluster),
    ...checkNodeKubelets("nodes", nodes, cluster),
    ...[{ path: [], of: kubelet }, ...own].flatMap(({ path, of }) =>
      rule([...path, "kubelet", "serverTLSBootstrap"], settings, () => {
        return isGuest && valueAt(of, ["serverTLSBootstrap"]) === true && !signsKubelets(settings) && message;
      }),
    ),
  ];
}

async function check(pool: Spec): Promise<Problem[]> {
  const { controlPlane, runtime, nodes } = pool;
  const isGuest = controlPlane instanceof ClusterReference;
  if (isGuest && runtime === undefined) return [{ path: ["runtime"], message: "is required with a ClusterReference" }];
  if (!isGuest && runtime !== undefined)
    return [{ path: ["runtime"], message: "must be left out with a KubeadmControlPlane, which has it already" }];
  const cluster = await (isGuest ? controlPlane.hosting() : controlPlane.built);
  const prepared = runtime && (await preparedBy(runtime));
  const names =
    cluster && "machines" in cluster ? [...cluster.machines.keys()] : prepared?.machines.map(({ host }) => host.name);
  if (!cluster || !names) return [];
  const problems = [...checkPrepared(nodes, names), ...checkKubelets(pool, cluster.settings, isGuest)];
  if (prepared && prepared.images !== cluster.images)
    problems.push({
      path: ["runtime"],
      message: "must take its images from the same ClusterReference, as a cluster has one image policy",
    });
  for (const { path, name = "" } of placed("nodes", nodes).filter((node) => !isUnknown(node.name))) {
    if (cluster.taken.has(name))
      problems.push({ path: [...path, "name"], message: `${name} is listed as a member of this cluster already` });
    cluster.taken.add(name);
  }
  return problems;
}

async function clusterOf({ controlPlane, runtime = [] }: Spec): Promise<OpenCluster | undefined> {
  if (controlPlane instanceof KubeadmControlPlane) return controlPlane.built;
  const [hosting, prepared] = await Promise.all([controlPlane.hosting(), preparedBy(runtime)]);
  if (!hosting || !prepared) return undefined;
  const site = siteFor(hosting.site, prepared, hosting.settings.endpoint, []);
  return controlPlane.admit(hosting, prepared, site);
}

/**
 * Joins prepared machines to a cluster as workers. A node that you remove from `nodes` is drained, deleted from the
 * cluster and reset.
 *
 * @example
 * new WorkerPool("workers", { controlPlane, nodes: [{ name: "w1" }, { name: "w2" }], labels: { line: "paint" } });
 */
export class WorkerPool extends Component<{ members: pulumi.Resource[] }> {
  constructor(name: string, args: WorkerPoolArgs, options?: pulumi.ComponentResourceOptions) {
    super("WorkerPool", name, options);
    this.start(
      schema,
      args,
      async (spec) => [...(await check(spec)), ...checkOs(spec.os), ...checkOsFiles(spec.os)],
      (spec) => this.build(spec),
    );
  }

  private async build(pool: Spec): Promise<{ members: pulumi.Resource[] } | undefined> {
    // An OfflineCluster gives these itself, with the places of its own arguments.
    for (const text of this.owner?.checksHosts ? [] : settingWarnings(pool)) log.warn(text, this);
    const cluster = await clusterOf(pool);
    if (!cluster || !hasNames(pool.nodes)) return undefined;
    const { maxUnavailable } = pool;
    const nodes = pool.nodes.map((own) => {
      const labels = ifKnown([pool.labels, own.labels], () => ({ ...pool.labels, ...own.labels }));
      const taints = ifKnown([pool.taints, own.taints], () => {
        const all = [...(pool.taints ?? []), ...(own.taints ?? [])];
        return [...new Map(all.map((taint) => [`${taint.key}:${taint.effect}`, taint])).values()];
      });
      return clusterNode({ name: own.name, labels, taints }, nodeMachine(cluster.machines, own.name), "worker");
    });
    const machines = nodes.map(({ name }) => rosterMachine(machineOf(cluster.machines, name).host));
    const guest = cluster.pool && {
      pool: cluster.pool,
      care: cluster.care,
      startTimeout: cluster.settings.startTimeout,
    };
    await this.announce({
      hostRole: "member",
      cluster: cluster.settings.name,
      role: "worker",
      machines,
      maxUnavailable,
      ...guest,
    });
    const settings = workerSettings(cluster.settings);
    const turn = { maxUnavailable, retained: this.retained };
    const poolOs = readOs(pool.os, secrets);
    const settingsOf = (name: string): SharedSettings =>
      withKubelet(settings, pool.kubelet, pool.nodes.find((own) => own.name === name)?.kubelet);
    // The control plane has warned of those that collect images by the cluster's settings.
    const collecting = mayCollect(settings.kubelet)
      ? []
      : nodes.filter(({ name }) => mayCollect(settingsOf(name).kubelet));
    for (const text of pinWarnings(collecting.map(({ name }) => machineOf(cluster.machines, name))))
      log.warn(text, this);
    const members = nodes.map((node) => {
      const inputs = memberInputs(cluster, node, settingsOf(node.name), turn);
      const { shared, own } = machineOf(cluster.machines, node.name).os;
      // A pool that has lost its `os` hands the rest back. That of an `OfflineCluster` never had one.
      const os = this.owner ? {} : { os: mergeOs(shared, poolOs, own), hasPoolOs: poolOs && true };
      return this.child<MemberInputs>(TYPES.workerNode, node.name, { ...inputs, ...os }, [], cluster.ready);
    });
    return { members };
  }
}
