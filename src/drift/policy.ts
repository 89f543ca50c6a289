import { matchesPattern, oneLine, type Progress } from "../base";
import { DISRUPTION_LIMITS } from "../spec/names";
import type { DriftPolicy } from "../spec/schema/cluster";
import type { Disruption, Finding } from "./finding";

/** The lowest `maxDisruption` that allows each. */
export const NEEDS: Record<Disruption, DriftPolicy["maxDisruption"]> = {
  nothing: "none",
  "mirror restart": "runtime-restart",
  "service restart": "runtime-restart",
  "pod restart": "runtime-restart",
  "kubelet restart": "runtime-restart",
  "runtime restart": "runtime-restart",
  "control plane pod restart": "api-server-restart",
  "API server restart": "api-server-restart",
  drain: "drain",
};

/** Work that repairs findings. */
export interface Repairing extends Progress {
  /** Marks the findings that the user's policy holds back. */
  applyPolicy(findings: Finding[]): Finding[];
}

export const unheld = (findings: Finding[]): Finding[] => findings.filter(({ held }) => !held);
export const isDisruptive = (findings: Finding[]): boolean =>
  unheld(findings).some(({ disturbs }) => disturbs !== "nothing");

export function isAccepted(finding: Pick<Finding, "node" | "subject" | "found">, { accept }: DriftPolicy): boolean {
  return accept.some(
    ({ node, subject, found }) =>
      matchesPattern(node, finding.node) &&
      matchesPattern(subject, finding.subject) &&
      (found === undefined || [String(found), `"${found}"`].includes(oneLine(finding.found))),
  );
}

export function exceeds(disturbs: Disruption, { maxDisruption }: DriftPolicy): boolean {
  return DISRUPTION_LIMITS.indexOf(NEEDS[disturbs]) > DISRUPTION_LIMITS.indexOf(maxDisruption);
}

export function applyPolicy(findings: Finding[], policy: DriftPolicy): Finding[] {
  return findings.map((finding) => {
    if (finding.essential) return finding;
    if (isAccepted(finding, policy)) return { ...finding, held: "accepted" };
    return exceeds(finding.disturbs, policy) ? { ...finding, held: "deferred" } : finding;
  });
}
