import type * as pulumi from "@pulumi/pulumi";
import { z } from "zod";
import { clusterNode, workerSettings } from "../render/cluster-settings";
import type { MemberInputs } from "../resources/member-inputs";
import { TYPES } from "../resources/types";
import { placed } from "../spec/checks";
import { ifKnown, isUnknown } from "../spec/data";
import type { Problem } from "../spec/problems";
import { markFields, maxUnavailableSchema, memberSchema } from "../spec/schema";
import { Component, componentSchema } from "./component";
import { KubeadmControlPlane } from "./kubeadm-control-plane";
import { checkPrepared, memberInputs, nodeMachine } from "./members";
import { hasNames } from "./node-runtime-config";
import type { Args } from "./settle";

const schema = z.strictObject({
  controlPlane: componentSchema(KubeadmControlPlane, "KubeadmControlPlane"),
  /** Machines of the control plane's `runtime`. Their own labels and taints add to the pool's. */
  nodes: z.array(memberSchema),
  ...markFields,
  maxUnavailable: maxUnavailableSchema,
});

type Spec = z.output<typeof schema>;
export type WorkerPoolArgs = Args<z.input<typeof schema>>;

async function check({ controlPlane, nodes }: Spec): Promise<Problem[]> {
  const cluster = await controlPlane.built;
  if (!cluster) return [];
  const problems = checkPrepared(nodes, [...cluster.machines.keys()]);
  for (const { path, name = "" } of placed("nodes", nodes).filter((node) => !isUnknown(node.name))) {
    if (cluster.taken.has(name))
      problems.push({ path: [...path, "name"], message: `${name} is listed as a member of this cluster already` });
    cluster.taken.add(name);
  }
  return problems;
}

/**
 * Workers of a cluster. One that is dropped from the list is drained, removed and reset.
 *
 * @example
 * new WorkerPool("workers", { controlPlane, nodes: [{ name: "w1" }, { name: "w2" }], labels: { line: "paint" } });
 */
export class WorkerPool extends Component<object> {
  constructor(name: string, args: WorkerPoolArgs, options?: pulumi.ComponentResourceOptions) {
    super("WorkerPool", name, options);
    this.start(schema, args, check, (spec) => this.build(spec));
  }

  private async build(pool: Spec): Promise<object | undefined> {
    const cluster = await pool.controlPlane.built;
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
    const machines = nodes.map(({ name, address }) => ({ name, address }));
    await this.announce({ duty: "member", cluster: cluster.settings.name, role: "worker", machines, maxUnavailable });
    const settings = workerSettings(cluster.settings);
    for (const node of nodes) {
      this.child<MemberInputs>(
        TYPES.workerNode,
        node.name,
        memberInputs(cluster, node, settings, { maxUnavailable, retained: this.retained }),
        [],
        cluster.ready,
      );
    }
    return {};
  }
}
