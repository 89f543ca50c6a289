import type { ManagedFile } from "../render/files";
import type { Script } from "../render/shell";

export type Disturbance =
  "nothing" | "runtime restart" | "kubelet restart" | "control plane restart" | "mirror restart" | "pod restart";

/** One difference between a machine and what is wanted of it. It holds nothing that varies from look to look. */
export interface Finding {
  node: string;
  subject: string;
  found: string;
  wanted: string;
  disturbs: Disturbance;
  /** How `repairHost` mends it. A finding with none is mended by its resource. */
  repair?: Repair;
}

export interface Repair {
  write?: ManagedFile;
  run?: Script;
  start?: string;
  restart?: string[];
}

export const MISSING = "(missing)";
export const HIDDEN = "(secret)";
const MAX_VALUE = 200;

/** Text from a host may hold anything, escape sequences included. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}]/gu, (character) =>
    character === "\n" ? character : `\\u{${character.codePointAt(0)?.toString(16)}}`,
  );
}

function oneLine(text: string, limit: number): string {
  return printable(text.length > limit ? `${text.slice(0, limit)}...` : text).replaceAll("\n", "\\n");
}

export function placeOf({ node, subject }: Finding): string {
  return `${node}: ${oneLine(subject, 2 * MAX_VALUE)}`;
}

export function changeOf({ found, wanted }: Finding): string {
  return `${oneLine(found, MAX_VALUE)} => ${oneLine(wanted, MAX_VALUE)}`;
}

export function describeFinding(finding: Finding): string {
  const { found, wanted, disturbs } = finding;
  return `${placeOf(finding)}\n  found:    ${oneLine(found, MAX_VALUE)}\n  wanted:   ${oneLine(wanted, MAX_VALUE)}\n  disturbs: ${disturbs}`;
}

/** A finding, if the two values differ. */
export function differs(
  finding: Omit<Finding, "found" | "disturbs"> & { found?: string; disturbs?: Disturbance },
): Finding[] {
  const { found = MISSING, disturbs = "nothing" } = finding;
  return found === finding.wanted ? [] : [{ ...finding, found, disturbs }];
}
