import { isTree, type Secrets, type Tree, valueAt } from "../base";
import { SIGNATURE, unpack } from "../provider/packing";
import { askPulumi, onStack } from "./pulumi";

export interface StateResource {
  urn: string;
  id: string;
  type: string;
  inputs: Tree;
  outputs: Tree;
  retainOnDelete?: boolean;
  /** It has been replaced, and waits to be deleted. */
  delete?: boolean;
}

export interface StackState {
  /** `project/stack`. Absent for a stack with no resources. */
  stack?: string;
  /** Airlock's own, each after those that it depends on. */
  resources: StateResource[];
  /** The names of the Docker provider's containers. */
  containers: string[];
  /** A run is going on, or was killed. */
  isUnfinished: boolean;
}

/** Reads `pulumi stack export --show-secrets`. `secrets` learns those of Airlock's resources. */
export function parseState(exported: string, secrets?: Secrets): StackState {
  const reveal = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(reveal);
    if (!isTree(value)) return value;
    if (!(SIGNATURE in value && typeof value.plaintext === "string"))
      return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, reveal(inner)]));
    const plain = reveal(JSON.parse(value.plaintext));
    secrets?.add(plain);
    return plain;
  };
  const deployment = valueAt(JSON.parse(exported), ["deployment"]);
  const all = (valueAt(deployment, ["resources"]) ?? []) as (StateResource & { custom?: boolean })[];
  const [, stack, project] = /^urn:pulumi:(.*?)::(.*?)::/.exec(all[0]?.urn ?? "") ?? [];
  const resources = all
    .filter(({ type, custom }) => custom && type.startsWith("airlock:"))
    .map((each) => ({
      ...each,
      inputs: unpack(reveal(each.inputs ?? {}) as Tree),
      outputs: reveal(each.outputs ?? {}) as Tree,
    }));
  const containers = all
    .filter(({ type }) => type === "docker:index/container:Container")
    // A container that the program only reads has no inputs.
    .flatMap(({ inputs }) => (inputs?.name ? String(reveal(inputs.name)) : []));
  const pending = (valueAt(deployment, ["pending_operations"]) ?? []) as unknown[];
  return { stack: stack && `${project}/${stack}`, resources, containers, isUnfinished: pending.length > 0 };
}

export const readState = (stack: string | undefined, cwd: string, secrets?: Secrets): StackState =>
  parseState(askPulumi(["stack", "export", "--show-secrets", ...onStack(stack)], cwd), secrets);
