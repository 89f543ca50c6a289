import { z } from "zod";
import { ARCHITECTURES } from "../names";
import { runtimeSchema } from "./runtime";
import { sshSchema } from "./ssh";
import * as v from "./values";

export const machineFields = {
  /** The machine's own IPv4 or IPv6 address. */
  address: v.address,
  /** Of its processor. */
  architecture: z.enum(ARCHITECTURES).default("amd64"),
  /** Overrides the shared `ssh` settings, key by key. */
  ssh: sshSchema.optional(),
};
const nodeFields = {
  /** The Node's name. The machine's hostname plays no part. */
  name: v.name,
  ...machineFields,
  /** For dual stack: its address in the other family. */
  secondAddress: v.address.optional(),
  /** The files of `carry.packages` that it gets, by name. `*` stands for any text. Default all. */
  packages: z.array(v.text).optional(),
  /** Takes the place of the shared `runtime`, whole. */
  runtime: runtimeSchema.optional(),
};
export const machineSchema = z.strictObject(nodeFields);

export const taintSchema = z.strictObject({
  /** The taint's key. */
  key: v.labelKey,
  /** The taint's value. */
  value: v.labelValue.optional(),
  /** What it does to pods that do not tolerate it. */
  effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]),
});
export const labelFields = {
  /** For the Node. Labels that others set are left alone. */
  labels: z.record(v.labelKey, v.labelValue).optional(),
  /** On a control plane the default is kubeadm's taint, and `[]` lets workloads run there. */
  taints: z.array(taintSchema).optional(),
};
export const memberSchema = z.strictObject({
  /** The name of one of the machines. */
  name: v.name,
  ...labelFields,
});
export const nodeSchema = z.strictObject({ ...nodeFields, ...labelFields });
