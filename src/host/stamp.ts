import { Failure } from "../base/failure";
import { type Script, sh } from "../base/shell";
import { differs, type Finding } from "../drift/finding";
import { ATTEMPT, CLUSTER_CA, ETCD_DATA, MANIFESTS, STAMPS } from "../files/places";
import { hasGenerated } from "../kubeadm/generated";
import type { Role } from "../render/cluster-settings";
import { KUBELET_KUBECONFIG } from "../render/runtime";
import type { RuntimeKind } from "../spec/schema/cluster";
import { readRecord, writeRecord } from "./records";
import type { Survey } from "./survey/survey";

/** What a machine can be stamped as. One machine may be all three. */
export type Duty = "registry" | "runtime" | "member";

/** Says who manages a machine. */
export interface Stamp {
  /** `project/stack`. */
  stack: string;
  /** Random, and new at each Create. Delete acts only on its own. */
  id: string;
  node: string;
  address: string;
  cluster?: string;
  role?: Role;
  runtime?: RuntimeKind;
  /** The settings that the cluster has built in, so that they hold without the stack's state. */
  fixed?: Record<string, unknown>;
}

const pathOf = (duty: Duty): string => `${STAMPS}/${duty}.json`;

export function readStamp(survey: Survey, duty: Duty): Stamp | undefined {
  return readRecord<Stamp>(survey, pathOf(duty));
}

export function writeStamp(duty: Duty, stamp: Stamp): Script {
  return writeRecord(pathOf(duty), stamp);
}

export function removeStamp(duty: Duty): Script {
  return sh`rm -f ${pathOf(duty)}`;
}

export function compareStamp(node: string, survey: Survey, duty: Duty): Finding[] {
  return differs({
    node,
    subject: pathOf(duty),
    found: readStamp(survey, duty) && "present",
    wanted: "present",
    essential: true,
  });
}

export function refuseOtherStack(node: string, stamp: Stamp | undefined, stack: string, adopt: boolean): Failure[] {
  if (!stamp || stamp.stack === stack || adopt) return [];
  return [
    new Failure(
      `${node}: another stack manages this machine`,
      `it is stamped by ${stamp.stack}, and this is ${stack}`,
      "check the address and the name of the stack, or set adopt: true to take the machine over",
    ),
  ];
}

/** `partial` is an init or a join of Airlock's own that did not finish. `remains` is Kubernetes data of unknown origin. */
export type Membership = "empty" | "partial" | "joined" | "remains";

export function membershipOf(survey: Survey): Membership {
  const { files, present } = survey;
  if (files.has(ATTEMPT)) return "partial";
  if (files.has(KUBELET_KUBECONFIG) || (files.has(CLUSTER_CA) && hasGenerated(survey))) return "joined";
  const hasManifests = [...files.keys()].some((path) => path.startsWith(`${MANIFESTS}/`));
  return hasManifests || files.has(CLUSTER_CA) || present.includes(`${ETCD_DATA}/member`) ? "remains" : "empty";
}

/** A machine in a cluster keeps its name and its address, since its certificates hold them. */
export function refuseRenaming(node: { name: string; address: string }, survey: Survey): Failure[] {
  const stamp = membershipOf(survey) === "joined" ? readStamp(survey, "member") : undefined;
  return (
    [
      ["name", node.name, stamp?.node],
      ["address", node.address, stamp?.address],
    ] as const
  )
    .filter(([, wanted, found]) => found !== undefined && found !== wanted)
    .map(
      ([what, wanted, found]) =>
        new Failure(
          `${node.name}: a node cannot change its ${what}`,
          `this machine is in the cluster ${stamp?.cluster} as ${found}, and the spec says ${wanted}`,
          `put the ${what} back, or remove the node with one pulumi up and add it with the next`,
        ),
    );
}
