import { z } from "zod";
import { ARCHITECTURES } from "../names";
import { dataDisksSchema } from "./disks";
import { kubeletSchema } from "./kubernetes-fields";
import { osSchema } from "./os";
import { runtimeSchema } from "./runtime";
import { sshSchema } from "./ssh";
import * as v from "./values";

export const machineFields = {
  /**
   * The IP address of the machine. It must be on one of the machine's own interfaces. If SSH must connect to another
   * address, set `ssh.host`.
   */
  address: v.address,
  /** The CPU architecture of the machine. */
  architecture: z.enum(ARCHITECTURES).default("amd64"),
  /** SSH settings for this machine. They override the shared `ssh` settings, key by key. */
  ssh: sshSchema.optional(),
  /** Files, kernel settings, CAs, hosts entries and time servers for this machine. It is merged over the shared `os`. */
  os: osSchema.optional(),
};
const nodeFields = {
  /** The name of the Kubernetes Node. It need not be the machine's hostname. */
  name: v.name,
  ...machineFields,
  /** For dual stack: the machine's IPv6 address if `address` is IPv4, or the other way round. */
  secondAddress: v.address.optional(),
  /**
   * Which files of `carry.packages` this node installs, by name. `*` matches any text. Default: all that suit the node.
   */
  packages: z.array(v.text).optional(),
  /** The container runtime of this node. It replaces the shared `runtime` completely, not key by key. */
  runtime: runtimeSchema.optional(),
  /** The disks of this node. Each entry replaces that of the shared `dataDisks`. */
  dataDisks: dataDisksSchema.optional(),
};
export const machineSchema = z.strictObject(nodeFields);

export const taintSchema = z.strictObject({
  /** The key of the taint. */
  key: v.labelKey,
  /** The value of the taint. */
  value: v.labelValue.optional(),
  /** What the taint does to pods that do not tolerate it. */
  effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]),
});
export const labelFields = {
  /** Kubernetes labels to put on the Node. Labels that others have set are left alone. */
  labels: z.record(v.labelKey, v.labelValue).optional(),
  /**
   * Kubernetes taints to put on the Node. A control plane has kubeadm's taint by default, and `[]` lets workloads run
   * there.
   */
  taints: z.array(taintSchema).optional(),
};
const memberFields = {
  ...labelFields,
  /**
   * Fields of this node's KubeletConfiguration, such as `maxPods`. They are merged over the cluster's `kubelet`, and over
   * the pool's, key by key.
   */
  kubelet: kubeletSchema.optional(),
};
export const memberSchema = z.strictObject({
  /** The name of a machine in the `nodes` of the `NodeRuntimeConfig`. */
  name: v.name,
  ...memberFields,
});
export const nodeSchema = z.strictObject({ ...nodeFields, ...memberFields });
