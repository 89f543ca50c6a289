import { MAX_VALUE, oneLine, type Script } from "../base";
import type { ManagedFile } from "../files/managed";
import { MISSING } from "../files/settings";
import { type Check, describeTarget, type Target } from "./targets";

export type Disruption =
  | "nothing"
  | "mirror restart"
  | "service restart"
  | "pod restart"
  | "kubelet restart"
  | "runtime restart"
  | "control plane pod restart"
  | "API server restart"
  | "drain";

interface Observation {
  node: string;
  target: Target;
  /** These two follow from `target`. */
  check: Check;
  subject: string;
  found: string;
  wanted: string;
}

/** One difference between a machine and its desired state. It holds nothing that varies between surveys. */
export interface Finding extends Observation {
  disturbs: Disruption;
  /** What else its repair disturbs, none of which needs more of the drift policy. */
  alsoDisturbs?: Disruption[];
  /** How `repairHost` repairs it. If absent, its resource does. */
  repair?: Repair;
  /** Why it is not repaired. */
  held?: "accepted" | "deferred";
  /** Part of Airlock's own bookkeeping, without which no other repair is sound. It is never held. */
  essential?: boolean;
}

/** What is wrong and not Airlock's to repair. It is reported with its remedy, and causes no update. */
export interface Notice extends Observation {
  fix: string;
}

export interface Repair {
  write?: ManagedFile;
  /** For a text file: this finding's setting, and the text with all but the `held` settings repaired. */
  setting?: string;
  mended?(held: string[]): string;
  run?: Script;
  /** Runs before all else, and once however many repairs name it. */
  first?: Script;
  /** Runs after all files are written, and once however many repairs name it. */
  finally?: Script;
  start?: string;
  restart?: string[];
}

export function placeOf({ node, subject }: Pick<Finding, "node" | "subject">): string {
  return `${node}: ${oneLine(subject, 2 * MAX_VALUE)}`;
}

export function changeOf({ found, wanted }: Finding): string {
  return `${oneLine(found)} => ${oneLine(wanted)}`;
}

export function describeFinding(finding: Finding | Notice): string {
  const { found, wanted } = finding;
  const last = "fix" in finding ? `fix:      ${finding.fix}` : `disturbs: ${finding.disturbs}`;
  return `${placeOf(finding)}\n  found:    ${oneLine(found)}\n  wanted:   ${oneLine(wanted)}\n  ${last}`;
}

type Stated<T> = Omit<T, "check" | "subject">;

export const notice = (stated: Stated<Notice>): Notice => ({ ...stated, ...describeTarget(stated.target) });

export function finding(
  stated: Omit<Stated<Finding>, "found" | "disturbs"> & Partial<Pick<Finding, "found" | "disturbs">>,
): Finding {
  const { target, found = MISSING, disturbs = "nothing" } = stated;
  return { ...stated, ...describeTarget(target), found, disturbs };
}

/** A finding, if the two values differ. */
export function differs(stated: Parameters<typeof finding>[0]): Finding[] {
  return (stated.found ?? MISSING) === stated.wanted ? [] : [finding(stated)];
}

/** A finding for something that exists and should not. */
export const unwanted = (node: string, target: Target, repair: Repair): Finding =>
  finding({ node, target, found: "present", wanted: "absent", repair });
