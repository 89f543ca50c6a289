import { groupBy, listed, memo, omit, oneLine, sortedBy } from "../base";
import type { Fact } from "../drift";
import { type Check, COLUMNS, type Finding, type Notice } from "../drift";
import { byName, type Changes, mergeChanges } from "./changes";
import { type SiteSummary, summarizeSite } from "./site";

const REPORT_FORMAT = 1;
/** The most pressing first. */
export const STATUSES = ["unknown", "drift", "deferred", "warning", "pending", "accepted"] as const;
export type Status = (typeof STATUSES)[number];

export interface Entry extends Pick<Finding, "node" | "subject" | "found" | "wanted"> {
  status: Status;
  /** Absent if a whole host or run could not be checked. */
  check?: Check;
  disturbs?: Finding["disturbs"];
  fix?: Notice["fix"];
}

export interface Row {
  name: string;
  kind: "node" | "mirror" | "cluster";
}

/** One line from the provider to `airlock drift`. `at` is the address of the machine that it names. */
export type Message = ({ entry: Entry } | { row: Row }) & { at?: string };

export type ReviewLine = Message | { fact: Fact } | { changes: Changes };

/** Two clusters of one stack may each have a `cp1`. */
function disambiguate(messages: Message[]): Message[] {
  const nameIn = (message: Message): string => ("row" in message ? message.row.name : message.entry.node);
  const addresses = new Map<string, Set<string>>();
  for (const each of messages)
    if (each.at && "row" in each) memo(addresses, nameIn(each), () => new Set<string>()).add(each.at);
  return messages.map((each) => {
    if (!each.at || (addresses.get(nameIn(each))?.size ?? 0) < 2) return each;
    const name = `${nameIn(each)} (${each.at})`;
    return "row" in each ? { row: { ...each.row, name } } : { entry: { ...each.entry, node: name } };
  });
}

/** A finding with all the nodes that share it. */
export type Group = Omit<Entry, "node"> & { nodes: string[] };

export interface Report {
  format: number;
  time: string;
  result: "clean" | "drift" | "unknown";
  /** A check that does not apply to a row is left out, unless it has a finding there. */
  rows: (Row & { checks: Partial<Record<Check, Status | "clean">> })[];
  findings: Group[];
  site: SiteSummary;
  /** What `pulumi up` would do because of the program. Absent if that is nothing. */
  changes?: Changes;
}

const COLUMNS_OF: Record<Row["kind"], readonly Check[]> = {
  mirror: ["Mirror"],
  node: COLUMNS.slice(1),
  cluster: ["Cluster"],
};
const DECIDE_RESULT: readonly Status[] = ["unknown", "drift", "deferred"];
/** The node name of a failure that belongs to no node. */
const WHOLE_RUN = ["pulumi", "stack"];

function grouped(entries: Entry[]): Group[] {
  const groups = [...groupBy(entries, (entry) => JSON.stringify(omit(entry, "node"))).values()].map(
    (same): Group => ({
      ...omit(same[0] as Entry, "node"),
      nodes: [...new Set(same.map(({ node }) => node))].sort(byName),
    }),
  );
  return sortedBy(
    groups,
    ({ status, check, subject, nodes, found }) => `${STATUSES.indexOf(status)} ${check} ${subject} ${nodes} ${found}`,
  );
}

function isAboutRun({ check, status }: Group, name: string, rows: Row[]): boolean {
  return !check && status === "unknown" && WHOLE_RUN.includes(name) && !rows.some((row) => row.name === name);
}

/**
 * The findings behind one cell. What no API server has confirmed is unknown on every node, and after a failure of the
 * whole run no cell is clean.
 */
export function findingsAt(findings: Group[], rows: Row[], row: Row, check: Check): Group[] {
  const isCluster = (name: string): boolean => rows.some((each) => each.kind === "cluster" && each.name === name);
  const own = findings.filter((group) => {
    if (group.check) return group.check === check && group.nodes.includes(row.name);
    return (
      group.nodes.includes(row.name) ||
      ((check === "Cluster" || check === "Node images") && group.nodes.some(isCluster))
    );
  });
  return own.length > 0 ? own : findings.filter((group) => group.nodes.some((name) => isAboutRun(group, name, rows)));
}

/** The rows with their columns. A finding gets a cell of its own where the resources have covered none that fits. */
function gridOf(covered: Row[], findings: Group[]): { row: Row; columns: Set<Check> }[] {
  const grid = covered.map((row) => ({ row, columns: new Set(COLUMNS_OF[row.kind]) }));
  for (const group of findings) {
    const { check, status } = group;
    for (const name of group.nodes.filter((each) => !isAboutRun(group, each, covered))) {
      const named = grid.filter(({ row }) => row.name === name);
      if (named.length === 0 && DECIDE_RESULT.includes(status)) {
        const kind = check === "Mirror" ? "mirror" : check === "Cluster" ? "cluster" : "node";
        grid.push({ row: { name, kind }, columns: new Set(check ? [check] : COLUMNS_OF[kind]) });
      } else if (check && !named.some(({ columns }) => columns.has(check))) named[0]?.columns.add(check);
    }
  }
  const kinds = Object.keys(COLUMNS_OF);
  return grid.sort(({ row: a }, { row: b }) => kinds.indexOf(a.kind) - kinds.indexOf(b.kind) || byName(a.name, b.name));
}

export function buildReport(received: ReviewLine[], time: Date): Report {
  const messages = disambiguate(received.filter((each) => "entry" in each || "row" in each));
  const changes = received.flatMap((each) => ("changes" in each ? each.changes : []));
  const covered = new Map(
    messages.flatMap((each) => ("row" in each ? [[`${each.row.kind} ${each.row.name}`, each.row]] : [])),
  );
  const findings = grouped(
    messages.flatMap((each) => {
      if (!("entry" in each)) return [];
      const { node, subject, found, wanted, fix } = each.entry;
      // Text from a host is escaped once, here, for all report formats.
      const plain = {
        node: oneLine(node),
        subject: oneLine(subject, 400),
        found: oneLine(found, 600),
        wanted: oneLine(wanted),
      };
      return { ...each.entry, ...plain, fix: fix && oneLine(fix, 600) };
    }),
  );
  const has = (...statuses: Status[]): boolean => findings.some(({ status }) => statuses.includes(status));
  const grid = gridOf([...covered.values()], findings);
  const rows = grid.map(({ row }) => row);
  const checksOf = (row: Row, columns: Set<Check>): Report["rows"][number]["checks"] =>
    Object.fromEntries(
      COLUMNS.filter((check) => columns.has(check)).map((check) => [
        check,
        findingsAt(findings, rows, row, check)[0]?.status ?? "clean",
      ]),
    );
  return {
    format: REPORT_FORMAT,
    time: time.toISOString(),
    result: has("unknown") ? "unknown" : has("drift", "deferred") ? "drift" : "clean",
    rows: grid.map(({ row, columns }) => ({ ...row, checks: checksOf(row, columns) })),
    findings,
    site: summarizeSite(received.flatMap((each) => ("fact" in each ? each.fact : []))),
    changes: changes.length > 0 ? mergeChanges(changes) : undefined,
  };
}

/** The statuses that occur, the most pressing first. A finding counts once for each of its nodes. */
export function countsOf({ findings }: Report): [Status, number][] {
  return STATUSES.flatMap((status): [Status, number][] => {
    const count = findings.filter((each) => each.status === status).reduce((sum, { nodes }) => sum + nodes.length, 0);
    return count > 0 ? [[status, count]] : [];
  });
}

export function summaryOf(report: Report): string {
  const { result } = report;
  const counts = countsOf(report).map(([status, count]) => `${count} ${status}`);
  const verdict = { clean: "No drift", drift: "Drift", unknown: "Not all could be checked" }[result];
  return counts.length > 0 ? `${verdict}: ${counts.join(", ")}` : verdict;
}

/** A finding's values under their labels. */
export function fieldsOf({ status, found, wanted, disturbs, fix }: Group): [label: string, text: string][] {
  const fields = status === "unknown" ? { cause: found, fix } : { found, wanted, disturbs, fix };
  return Object.entries(fields).filter((field): field is [string, string] => Boolean(field[1]));
}

export const nodesOf = ({ nodes }: Group, most: number = 8): string => listed(nodes, most);

/** The summary of the changes says what the pending findings would, once and in the spec's terms. */
export function listedFindings({ findings, changes }: Report): Group[] {
  return changes ? findings.filter(({ status }) => status !== "pending") : findings;
}
