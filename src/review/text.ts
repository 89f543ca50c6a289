import { COLUMNS } from "../drift";
import { describeChanges } from "./changes";
import { type Cell, cellsOf, FLEET_COLUMNS, type Fleet, summaryOfFleet } from "./fleet";
import { fieldsOf, listedFindings, nodesOf, type Report, type Status, summaryOf } from "./report";

const COLOURS: Record<Status | "clean", number> = {
  unknown: 35,
  drift: 31,
  deferred: 33,
  warning: 33,
  pending: 36,
  accepted: 2,
  clean: 32,
};
/** Past this many, rows with nothing to say are counted and not listed. */
const MOST_ROWS = 20;

const painter =
  (coloured: boolean) =>
  (code: number | undefined, text: string): string =>
    coloured && code ? `\x1b[${code}m${text}\x1b[0m` : text;

/** With several sites, their table comes last, where a terminal leaves it in view. */
export function renderFleetText(fleet: Fleet, coloured: boolean): string {
  const paint = painter(coloured);
  const rows: Cell[][] = [FLEET_COLUMNS.map((text) => ({ text })), ...fleet.sites.map(cellsOf)];
  const widths = FLEET_COLUMNS.map((_, at) => Math.max(...rows.map((row) => row[at]?.text.length ?? 0)));
  const table = rows.map((row, line) =>
    row
      .map(({ text, status }, at) => paint(line === 0 ? 1 : status && COLOURS[status], text.padEnd(widths[at] ?? 0)))
      .join("  ")
      .trimEnd(),
  );
  const [only, ...others] = fleet.sites;
  if (only && others.length === 0) return `${table.join("\n")}\n\n${renderText(only, coloured)}`;
  const reports = fleet.sites
    .filter(({ findings }) => findings.some(({ status }) => status !== "accepted"))
    .map((site) => `${paint(1, `== ${site.name} ==`)}\n\n${renderText({ ...site, rows: [] }, coloured)}`);
  return [...reports, table.join("\n"), paint(1, `${summaryOfFleet(fleet)}.`)].join("\n\n");
}

export function renderText(report: Report, coloured: boolean): string {
  const paint = painter(coloured);
  const isQuiet = ({ checks }: Report["rows"][number]): boolean =>
    Object.values(checks).every((status) => status === "clean");
  const rows = report.rows.filter((row) => report.rows.length <= MOST_ROWS || !isQuiet(row));
  const width = Math.max(0, ...rows.map(({ name }) => name.length));
  const cell = (text: string, index: number): string => text.padEnd(Math.max(8, COLUMNS[index]?.length ?? 0));
  const grid = [
    ["".padEnd(width), ...COLUMNS.map((check, index) => paint(1, cell(check, index)))],
    ...rows.map(({ name, checks }) => [
      name.padEnd(width),
      ...COLUMNS.map((check, index) => paint(COLOURS[checks[check] ?? "accepted"], cell(checks[check] ?? "-", index))),
    ]),
  ].map((line) => line.join("  ").trimEnd());
  if (rows.length < report.rows.length) grid.push(`${report.rows.length - rows.length} clean rows are left out.`);
  const findings = listedFindings(report).map((group) =>
    [
      `${paint(COLOURS[group.status], group.status.padEnd(8))}  ${paint(1, nodesOf(group))}: ${group.subject}`,
      ...fieldsOf(group).map(([label, text]) => `${" ".repeat(10)}${`${label}:`.padEnd(10)}${text}`),
    ].join("\n"),
  );
  const table = report.rows.length > 0 ? [grid.join("\n")] : [];
  const changes = report.changes ? [describeChanges(report.changes).join("\n")] : [];
  return [...table, ...findings, ...changes, paint(1, `${summaryOf(report)}.`)].join("\n\n");
}
