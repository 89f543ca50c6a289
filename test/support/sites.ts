import type { Fact } from "../../src/drift";
import type { Site } from "../../src/review/fleet";
import { buildReport, type Entry, type ReviewLine } from "../../src/review/report";

export const NOW = new Date("2027-01-02T12:00:00Z");
export const daysFromNow = (days: number) => new Date(NOW.getTime() + days * 86_400_000).toISOString();

/** The report of a healthy site with one node, to which `more` is added. */
export function siteWith(name: string, ...more: (Entry | Fact)[]): Site {
  const all: (Entry | Fact)[] = [
    { kind: "answer" },
    { kind: "version", version: "1.34.3" },
    { kind: "readiness", node: "cp1", isReady: true },
    { kind: "certificate", node: "cp1", name: "/etc/kubernetes/pki/apiserver.crt", expires: daysFromNow(300) },
    ...more,
  ];
  const lines = all.map((each): ReviewLine => ("kind" in each ? { fact: each } : { entry: each }));
  return { name, ...buildReport([{ row: { name: "cp1", kind: "node" } }, ...lines], NOW) };
}

export function siteOutOfReach(name: string): Site {
  const entry: Entry = { node: "cp1", status: "unknown", subject: "cannot reach it", found: "no answer", wanted: "" };
  return { name, ...buildReport([{ row: { name: "cp1", kind: "node" } }, { entry }], NOW) };
}

export const driftIn = (subject: string): Entry => ({
  node: "cp1",
  status: "drift",
  check: "Host",
  subject,
  found: "a",
  wanted: "b",
});
export const backupOf = (daysAgo: number): Fact => ({ kind: "backup", node: "cp1", takenAt: daysFromNow(-daysAgo) });
