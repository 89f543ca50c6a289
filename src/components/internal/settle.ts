import type { OutputInstance } from "@pulumi/pulumi";
import { isTree, isUnknown, MAX_DEPTH, mapLeaves, type Secrets, UNKNOWN } from "../../base";
import * as pulumi from "./sdk";

/** A value in which any part, at any depth, may be an Output or a promise. An object has one plain form, or editors would not describe its keys. */
export type DeepInput<T> =
  | Promise<T>
  | OutputInstance<T>
  | (T extends pulumi.Resource
      ? T
      : T extends (infer Item)[]
        ? pulumi.Input<DeepInput<Item>[]>
        : T extends object
          ? pulumi.Input<Args<T>>
          : T);

/** A component's arguments. */
export type Args<T> = { [K in keyof T]: DeepInput<T[K]> };

/** What the SDK has on every Output but does not publish. `apply` cannot serve: one unknown part would hide all the rest. */
interface OutputInternals {
  isKnown: Promise<boolean>;
  promise(withUnknowns: boolean): Promise<unknown>;
  allResources(): Promise<Set<pulumi.Resource>>;
}

/** Waits for every Output in `value`, and gives plain data with `UNKNOWN` for each part that a preview cannot know. */
export async function settle(
  value: unknown,
  secrets: Secrets,
  dependencies: Set<pulumi.Resource>,
  depth: number = 0,
): Promise<unknown> {
  const inner = (part: unknown): Promise<unknown> => settle(part, secrets, dependencies, depth + 1);
  if (depth > 2 * MAX_DEPTH)
    throw new pulumi.RunError(`an argument is nested more than ${MAX_DEPTH} levels deep, or contains itself`);
  if (pulumi.Output.isInstance(value)) {
    const output = value as unknown as OutputInternals;
    for (const resource of await output.allResources()) dependencies.add(resource);
    const raw = await output.promise(true);
    const plain = (await output.isKnown) || pulumi.containsUnknowns(raw) ? await inner(raw) : UNKNOWN;
    // A stack reference makes all of an output secret. Airlock's own say which parts are.
    const isShared = isTree(plain) && "sharedFormat" in plain;
    if (isShared) secrets.add([plain.hidden, secrets.within(plain)]);
    else if (await pulumi.isSecret(value)) secrets.add(plain);
    return plain;
  }
  if (pulumi.isUnknown(value)) return UNKNOWN;
  if (value instanceof Promise) return inner(await value);
  if (Array.isArray(value)) return Promise.all(value.map(inner));
  if (!isTree(value)) return value;
  const entries = await Promise.all(Object.entries(value).map(async ([key, part]) => [key, await inner(part)]));
  return Object.fromEntries(entries.filter(([, part]) => part !== undefined));
}

const withUnknowns = (value: unknown): unknown => mapLeaves(value, (leaf) => (isUnknown(leaf) ? pulumi.unknown : leaf));

/** The reverse of `settle`: an Output that waits for some resources and depends on them. Its known parts stay known. */
export function after<T>(ready: pulumi.Resource[], value: T): pulumi.Output<T> {
  type Lenient = { apply(pick: (all: unknown[]) => unknown, runWithUnknowns: true): pulumi.Output<T> };
  const all = pulumi.output([withUnknowns(value), ...ready.map(({ urn }) => urn)]);
  return (all as unknown as Lenient).apply(([first]) => first, true);
}
