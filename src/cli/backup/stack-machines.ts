import { valueAt } from "../../base";
import { TYPES } from "../../resources/tokens";
import type { Host } from "../../ssh/host";
import type { StackState } from "../stack-state";

// What a stack's state says of its machines. `pulumi up` removes each one that has left the spec, and must reach it for that.

export interface StackMachines {
  /** `project/stack`. Absent for a stack with no resources. */
  stack?: string;
  machines: { host: Host; isControlPlane: boolean }[];
}

const ON_MACHINES: string[] = [TYPES.registry, TYPES.nodeRuntime, TYPES.controlPlaneNode, TYPES.workerNode];

export function machinesIn({ stack, resources }: StackState): StackMachines {
  const machines = resources.flatMap(({ type, inputs, retainOnDelete }) => {
    const host = valueAt(inputs, ["access", "host"]) as Host | undefined;
    return host && ON_MACHINES.includes(type) && !retainOnDelete
      ? { host, isControlPlane: type === TYPES.controlPlaneNode }
      : [];
  });
  return { stack, machines };
}
