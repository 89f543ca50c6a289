import type * as pulumi from "@pulumi/pulumi";
import type { NodeImage } from "../images/staging";
import type { ClusterNode, NodeMachine, SharedSettings } from "../render/cluster-settings";
import type { Care } from "../resources/kind";
import type { MemberInputs } from "../resources/member-inputs";
import { placed } from "../spec/checks";
import { fieldOf, isUnknown } from "../spec/data";
import { nearMiss } from "../spec/parse";
import type { Problem } from "../spec/problems";
import type { Member } from "../spec/schema";
import type { Host } from "../ssh/host";
import { type BuiltImages, imagesFor } from "./image-set";
import type { PreparedMachine } from "./node-runtime-config";
import type { Args } from "./settle";

/** What any member needs to know of its cluster. */
export interface ClusterFrame {
  identity: pulumi.Output<string>;
  epoch: pulumi.Output<string>;
  care: Care;
  /** Under `cni: bridge`. */
  ranges?: pulumi.Output<Record<string, string>>;
  controlPlanes: Host[];
  /** By node name. */
  machines: Map<string, PreparedMachine>;
  images: BuiltImages;
}

export function checkPrepared(nodes: Member[], prepared: string[]): Problem[] {
  return placed("nodes", nodes).flatMap(({ path, name = "" }) => {
    if (isUnknown(name) || prepared.includes(name)) return [];
    const near = nearMiss(name, prepared);
    return [
      {
        path: [...path, "name"],
        message: `the cluster's NodeRuntimeConfig has no node ${name}${near ? `; did you mean "${near}"?` : ""}`,
      },
    ];
  });
}

export function machineOf(machines: ClusterFrame["machines"], name: string): PreparedMachine {
  const machine = machines.get(name);
  if (!machine) throw new Error(`no machine is named ${name}`);
  return machine;
}

export function nodeMachine(machines: ClusterFrame["machines"], name: string): NodeMachine {
  const { host, secondAddress, runtime } = machineOf(machines, name);
  return { address: host.address, secondAddress, runtime: fieldOf(runtime, "kind") };
}

/** The images that only this node's role runs. */
export function roleImages(
  { images, machines }: Pick<ClusterFrame, "images" | "machines">,
  { name, role }: Pick<ClusterNode, "name" | "role">,
): NodeImage[] {
  const { architecture, runtime } = machineOf(machines, name);
  return imagesFor(images, architecture, fieldOf(runtime, "kind"), role === "worker" ? "workers" : "controlPlanes");
}

export function memberInputs(
  frame: ClusterFrame,
  node: ClusterNode,
  settings: SharedSettings,
  { maxUnavailable, retained, after }: { maxUnavailable: number; retained: boolean; after?: string },
): Args<MemberInputs> {
  const { identity, epoch, care, ranges, controlPlanes } = frame;
  const { bundle, mirror } = frame.images;
  const { host, resource, daemons, strict, adopt, drift, waived } = machineOf(frame.machines, node.name);
  return {
    ...{ node, settings, identity, epoch, daemons, images: roleImages(frame, node), hasMirror: mirror !== undefined },
    podRange: ranges?.apply((all) => all[node.name]),
    generation: resource.generation,
    retained: retained || undefined,
    access: {
      host,
      controlPlanes,
      bundle,
      login: mirror?.pull,
      strict,
      adopt,
      drift,
      waived,
      maxUnavailable,
      care,
      after,
    },
  };
}
