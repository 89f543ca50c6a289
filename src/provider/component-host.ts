import { type ConstructResult, main } from "@pulumi/pulumi/provider";
import { registerResourceModule } from "@pulumi/pulumi/runtime/rpc";
import { Failure, VERSION } from "../base";
import { CATALOGUE, type Entry } from "../components/internal/catalogue";
import type { Component } from "../components/internal/component";
import { Deployable } from "../components/internal/deployable";
import * as pulumi from "../components/internal/sdk";
import { OfflineCluster } from "../components/offline-cluster";
import { readClusterFile } from "../components/read-cluster-file";

// The process in which components run for programs in other languages. The SDK serves them only from its own `main`.

/** By URN, so that one component can be an argument of the next. */
const made = new Map<string, Component<unknown>>();

function outputsOf(component: Component<unknown>): Record<string, unknown> {
  const own = Object.entries(component).filter(([key, value]) => key !== "urn" && pulumi.Output.isInstance(value));
  if (!(component instanceof Deployable)) return Object.fromEntries(own);
  const imageRefs = component.images.plan.apply((plan) =>
    Object.fromEntries(plan.map(({ source, target }) => [source, target])),
  );
  return { ...Object.fromEntries(own), imageRefs };
}

async function construct(
  name: string,
  type: string,
  inputs: Record<string, unknown>,
  options: pulumi.ComponentResourceOptions,
): Promise<ConstructResult> {
  const entry = (CATALOGUE as Record<string, Entry>)[type.replace("airlock:index:", "")];
  if (!entry) throw new pulumi.RunError(new Failure(`Airlock has no component ${type}`).message);
  const { file, ...stated } = inputs;
  const args =
    entry.make === OfflineCluster && typeof file === "string" ? { ...readClusterFile(file), ...stated } : inputs;
  const component = new entry.make(name, args as never, options);
  const urn = await new Promise<string>((resolve) => component.urn.apply(resolve));
  made.set(urn, component);
  // The reply ends this call's right to declare resources.
  await component.built;
  if (component instanceof OfflineCluster)
    await Promise.all((await component.built)?.addons.map(({ built }) => built) ?? []);
  return { urn, state: outputsOf(component) };
}

registerResourceModule("airlock", "index", {
  version: VERSION,
  construct: (name, _type, urn) => made.get(urn) ?? (name as never),
});

// The provider holds the other end, so this never outlives it.
process.stdin.on("end", () => process.exit(0)).resume();
process.on("SIGINT", () => {});
void main({ version: VERSION, construct }, process.argv.slice(2));
