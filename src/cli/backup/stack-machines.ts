import { Failure, valueAt } from "../../base";
import type { MirrorImage } from "../../bundle/mirror-survey";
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
  /** The images that its last run had at a mirror, for each set of them. Absent if the stack was not opened. */
  pushed?: MirrorImage[][];
}

const ON_MACHINES: string[] = [TYPES.registry, TYPES.nodeRuntime, TYPES.controlPlaneNode, TYPES.workerNode];

export function machinesIn({ stack, resources }: StackState): StackMachines {
  const machines = resources.flatMap(({ type, inputs, retainOnDelete }) => {
    const host = valueAt(inputs, ["access", "host"]) as Host | undefined;
    return host && ON_MACHINES.includes(type) && !retainOnDelete
      ? { host, isControlPlane: type === TYPES.controlPlaneNode }
      : [];
  });
  const pushed = resources.flatMap(({ type, inputs }) =>
    type === TYPES.mirrorImages ? [inputs.images as unknown as MirrorImage[]] : [],
  );
  return { stack, machines, pushed };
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
