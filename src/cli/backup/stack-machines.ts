import { Failure, valueAt } from "../../base";
import { TYPES } from "../../resources/tokens";
import { projectAround, projectFileIn } from "../../spec/file/project-file";
import type { Host } from "../../ssh/host";
import { askPulumi, onStack } from "../pulumi";
import { readState, type StackState } from "../stack-state";
import { note } from "../terminal";

// What a stack's state says of its machines. `pulumi up` removes each one that has left the spec, and must reach it for that.

export interface StackMachines extends Pick<StackState, "resources" | "containers"> {
  /** `project/stack`. Absent if the stack was not opened. */
  stack?: string;
  machines: { host: Host; isControlPlane: boolean }[];
}

const UNOPENED: StackMachines = { machines: [], resources: [], containers: [] };

const ON_MACHINES: string[] = [TYPES.registry, TYPES.nodeRuntime, TYPES.controlPlaneNode, TYPES.workerNode];

export function machinesIn({ stack, resources, containers }: StackState): StackMachines {
  const machines = resources.flatMap(({ type, inputs, retainOnDelete }) => {
    const host = valueAt(inputs, ["access", "host"]) as Host | undefined;
    return host && ON_MACHINES.includes(type) && !retainOnDelete
      ? { host, isControlPlane: type === TYPES.controlPlaneNode }
      : [];
  });
  return { stack, machines, resources, containers };
}

/** Its state has no URN to tell it. */
function nameOfEmptyStack(stack: string | undefined, cwd: string): string {
  const name = askPulumi(["stack", "--show-name", ...onStack(stack)], cwd);
  return `${projectAround(cwd)?.name}/${name.trim().split("/").at(-1)}`;
}

export function readStack({ stack, cwd, up }: { stack?: string; cwd: string; up: boolean }): StackMachines {
  if (projectFileIn(cwd) === undefined) return UNOPENED;
  try {
    const state = readState(stack, cwd);
    return machinesIn({ ...state, stack: state.stack ?? nameOfEmptyStack(stack, cwd) });
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    if (up)
      throw new Failure("cannot open the stack, so nothing was changed", error.reason, "correct that, or add --no-up");
    note("The stack cannot be opened, so it was not checked for machines that have left the spec.");
    return UNOPENED;
  }
}
