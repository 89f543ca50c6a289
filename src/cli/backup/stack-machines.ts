import { isTree, type Tree, valueAt } from "../../base";
import { SIGNATURE, unpack } from "../../provider/packing";
import { TYPES } from "../../resources/tokens";
import type { Host } from "../../ssh/host";

// What a stack's state says of its machines. `pulumi up` removes each one that has left the spec, and must reach it for that.

export interface StackMachines {
  /** `project/stack`. Absent for a stack with no resources. */
  stack?: string;
  machines: { host: Host; isControlPlane: boolean }[];
}

const ON_MACHINES: string[] = [TYPES.registry, TYPES.nodeRuntime, TYPES.controlPlaneNode, TYPES.workerNode];

/** Reads `pulumi stack export --show-secrets`. */
export function machinesIn(exported: string): StackMachines {
  const reveal = (_key: string, value: unknown): unknown =>
    isTree(value) && SIGNATURE in value && typeof value.plaintext === "string"
      ? JSON.parse(value.plaintext, reveal)
      : value;
  type Resource = { urn: string; type: string; inputs?: Tree; retainOnDelete?: boolean };
  const resources = (valueAt(JSON.parse(exported, reveal), ["deployment", "resources"]) ?? []) as Resource[];
  const [, stack, project] = /^urn:pulumi:(.*?)::(.*?)::/.exec(resources[0]?.urn ?? "") ?? [];
  const machines = resources.flatMap(({ type, inputs, retainOnDelete }) => {
    const host = valueAt(unpack(inputs ?? {}), ["access", "host"]) as Host | undefined;
    return host && ON_MACHINES.includes(type) && !retainOnDelete
      ? { host, isControlPlane: type === TYPES.controlPlaneNode }
      : [];
  });
  return { stack: stack && `${project}/${stack}`, machines };
}
