import { Failure, valueAt } from "../../base";
import { TYPES } from "../../resources/tokens";
import { projectFileIn } from "../../spec/file/project-file";
import type { Host } from "../../ssh/host";
import { readState, type StackState } from "../stack-state";
import { note } from "../terminal";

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

export function readStack({ stack, cwd, up }: { stack?: string; cwd: string; up: boolean }): StackMachines {
  if (projectFileIn(cwd) === undefined) return { machines: [] };
  try {
    return machinesIn(readState(stack, cwd));
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    if (up)
      throw new Failure("cannot open the stack, so nothing was changed", error.reason, "correct that, or add --no-up");
    note("The stack cannot be opened, so it was not checked for machines that have left the spec.");
    return { machines: [] };
  }
}
