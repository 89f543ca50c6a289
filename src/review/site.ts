import { oneLine, sortedBy } from "../base";
import type { Fact } from "../drift";
import { byName } from "./changes";

export interface SiteSummary {
  /** Whether any of its machines has answered. */
  reachable: boolean;
  /** Of Kubernetes on its nodes, the oldest first. */
  versions: string[];
  /** Absent if no API server has answered. */
  nodes?: { ready: number; total: number };
  /** The next to expire. */
  certificate?: { node: string; name: string; expires: string };
  /** The newest that a control plane knows of. */
  backup?: { node: string; takenAt: string };
  /** `pulumi up` has changed the stack since the baseline was written. */
  hasOldBaseline?: true;
}

export function summarizeSite(facts: Fact[]): SiteSummary {
  const all = <K extends Fact["kind"]>(kind: K): Extract<Fact, { kind: K }>[] =>
    facts.filter((fact): fact is Extract<Fact, { kind: K }> => fact.kind === kind);
  const readiness = all("readiness");
  const [certificate] = sortedBy(all("certificate"), ({ expires, node, name }) => `${expires} ${node} ${name}`);
  const backup = sortedBy(all("backup"), ({ takenAt, node }) => `${takenAt} ${node}`).at(-1);
  const nodes = { ready: readiness.filter(({ isReady }) => isReady).length, total: readiness.length };
  return {
    reachable: all("answer").length > 0,
    versions: [...new Set(all("version").map(({ version }) => oneLine(version, 40)))].sort(byName),
    nodes: nodes.total > 0 ? nodes : undefined,
    certificate: certificate && {
      node: certificate.node,
      name: oneLine(certificate.name),
      expires: certificate.expires,
    },
    backup: backup && { node: backup.node, takenAt: backup.takenAt },
    hasOldBaseline: all("old baseline").length > 0 || undefined,
  };
}
