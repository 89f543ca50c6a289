import { groupBy, listed, omit, oneLine } from "../base";
import type { Disruption } from "../drift";

// What `pulumi up` would do because of the program, as one summary for all its resources.

/** Starts a value that is compared, and never shown. */
export const MASKED = "\0masked ";
export const NOT_KNOWN = "not known yet";

/** One key of the spec, or one thing of the lock's. A value that is missing is not set, or cannot be shown. */
export interface SpecChange {
  action: "add" | "remove" | "change";
  key: string;
  from?: string;
  to?: string;
  hosts: string[];
}

/** Some hosts, at their place in the run. */
export interface RolloutStep {
  hosts: string[];
  disturbs: (Disruption | typeof NOT_KNOWN)[];
  when?: string;
}

export interface Changes {
  /** What is built from scratch, in rows such as `workers`. */
  added: { label: string; items: string[] }[];
  changed: SpecChange[];
  order: RolloutStep[];
  /** The machines that this stack has set up already, although their resources are new. */
  takenOver: string[];
}

const MOST_NAMES = 6;
const SIGNS = { add: "+", remove: "-", change: "~" };
const TAKEN_OVER = [
  "Their resources are new, because they have another name or parent, or because the state was lost.",
  "pulumi up takes the machines over, and deleting the old resources leaves them alone. None of them is reset.",
  "A mirror among them gets a new CA and new passwords.",
  'To keep the resources instead, give the components aliases: see "Move to the separate components" in the manual.',
];

export const byName = (a: string, b: string): number => a.localeCompare(b, "en", { numeric: true });

const namesIn = (names: string[]): string => listed(names, MOST_NAMES);

/** Joins the rows that differ only in their hosts, and keeps the order of the first of each. */
function withAllHosts<T extends { hosts: string[] }>(rows: T[]): T[] {
  return [...groupBy(rows, (row) => JSON.stringify(omit(row, "hosts"))).values()].map((same) => ({
    ...(same[0] as T),
    hosts: [...new Set(same.flatMap(({ hosts }) => hosts))].sort(byName),
  }));
}

export function mergeChanges(parts: Changes[]): Changes {
  const labelled = groupBy(
    parts.flatMap(({ added }) => added),
    ({ label }) => label,
  );
  return {
    added: [...labelled].map(([label, rows]) => ({
      label,
      items: [...new Set(rows.flatMap(({ items }) => items))].sort(byName),
    })),
    changed: withAllHosts(parts.flatMap(({ changed }) => changed)),
    order: withAllHosts(parts.flatMap(({ order }) => order)),
    takenOver: [...new Set(parts.flatMap(({ takenOver }) => takenOver))].sort(byName),
  };
}

export const isEmpty = (changes: Changes): boolean => Object.values(changes).every((rows) => rows.length === 0);

function describeChange({ action, key, from, to, hosts }: SpecChange): string {
  const values = action === "change" ? (from === undefined ? "other content" : `${from} => ${to}`) : (to ?? from);
  const place = hosts.length > 0 ? `  (${namesIn(hosts)})` : "";
  return `${SIGNS[action]} ${key}${values === undefined ? "" : `: ${values}`}${place}`;
}

/** Steps that take their turns among each other have one number. */
function describeStep({ hosts, disturbs, when }: RolloutStep, index: number, all: RolloutStep[]): string {
  const place = all.slice(0, index + 1).filter((step, at) => !step.when || step.when !== all[at - 1]?.when).length;
  const effect = disturbs.includes("nothing") ? (when ? "no drain" : "no restart") : disturbs.join(", ");
  return `${place}. ${namesIn(hosts)}: ${effect}${when ? `; ${when}` : ""}`;
}

/** As plain lines, which each format of a report sets in a block of its own. */
export function describeChanges({ added, changed, order, takenOver }: Changes): string[] {
  const width = Math.max(0, ...added.map(({ label }) => label.length)) + 2;
  const block = (title: string, rows: string[]): string[] =>
    rows.length > 0 ? [title, ...rows.map((row) => `  ${oneLine(row, 800)}`)] : [];
  return [
    ...block(
      takenOver.length > 0 ? "New in the program:" : "To be built:",
      added.map(({ label, items }) => `${label.padEnd(width)}${namesIn(items)}`),
    ),
    ...block(`This stack has set up ${namesIn(takenOver)} already:`, takenOver.length > 0 ? TAKEN_OVER : []),
    ...block("Changes in the program:", changed.map(describeChange)),
    ...block("What they disturb, in this order:", order.map(describeStep)),
  ];
}
