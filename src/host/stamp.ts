import { type Failure, refusing, type Script, sh } from "../base";
import { differs, type Finding } from "../drift";
import { STAMPS } from "../files/places";
import type { Role } from "../render/cluster-settings";
import type { RuntimeKind } from "../runtime/drivers";
import { readRecord, writeRecord } from "./records";
import type { Survey } from "./survey/survey";

/** What a machine can be stamped as. One machine may be all three. */
export type HostRole = "registry" | "runtime" | "member";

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

export const stampPath = (hostRole: HostRole): string => `${STAMPS}/${hostRole}.json`;

export function readStamp(survey: Survey, hostRole: HostRole): Stamp | undefined {
  return readRecord<Stamp>(survey, stampPath(hostRole));
}

export function writeStamp(hostRole: HostRole, stamp: Stamp): Script {
  return writeRecord(stampPath(hostRole), stamp);
}

export function removeStamp(hostRole: HostRole): Script {
  return sh`rm -f ${stampPath(hostRole)}`;
}

export function compareStamp(node: string, survey: Survey, hostRole: HostRole): Finding[] {
  return differs({
    node,
    target: { kind: "file", path: stampPath(hostRole) },
    found: readStamp(survey, hostRole) && "present",
    wanted: "present",
    essential: true,
  });
}

export function refuseOtherStack(node: string, stamp: Stamp | undefined, stack: string, adopt: boolean): Failure[] {
  if (!stamp || stamp.stack === stack || adopt) return [];
  return refusing(
    `${node}: another stack manages this machine`,
    `it is stamped by ${stamp.stack}, and this is ${stack}`,
    "check the address and the name of the stack, or set adopt: true to take the machine over",
  );
}
