import { COLUMNS } from "../drift";
import { describeChanges } from "./changes";
import { type Cell, cellsOf, FLEET_COLUMNS, type Fleet, summaryOfFleet } from "./fleet";
import { fieldsOf, listedFindings, nodesOf, type Report, summaryOf } from "./report";

/** Longer than any run of backticks in the text. */
const fenceFor = (text: string, least: number): string =>
  "`".repeat(Math.max(least, ...(text.match(/`+/g) ?? []).map((run) => run.length + 1)));

/** In a code span nothing is markup, a link or a mention. */
export function code(text: string): string {
  const fence = fenceFor(text, 1);
  return `${fence} ${text} ${fence}`;
}

function codeBlock(text: string): string {
  const fence = fenceFor(text, 3);
  return `${fence}\n${text}\n${fence}`;
}

const line = (cells: readonly string[]): string => `| ${cells.join(" | ")} |`;
const codeInCell = (text: string): string => code(text.replaceAll("|", "\\|"));

export function renderFleetMarkdown(fleet: Fleet): string {
  const cell = ({ text, status }: Cell): string =>
    status && status !== "clean" ? `**${codeInCell(text)}**` : codeInCell(text);
  const table = [FLEET_COLUMNS, FLEET_COLUMNS.map(() => "---"), ...fleet.sites.map((site) => cellsOf(site).map(cell))];
  const reports = fleet.sites
    .filter(({ findings }) => findings.length > 0 || fleet.sites.length === 1)
    .map((site) => renderMarkdown(site).replace(/^## /, () => `## ${code(site.name)}: `));
  return [`# ${summaryOfFleet(fleet)}`, table.map(line).join("\n"), ...reports].join("\n\n");
}

export function renderMarkdown(report: Report): string {
  const cell = (status?: string): string =>
    status === undefined || status === "clean" ? (status ?? "") : `**${status}**`;
  const grid = [
    line(["", ...COLUMNS]),
    line(Array(COLUMNS.length + 1).fill("---")),
    ...report.rows.map(({ name, checks }) => line([codeInCell(name), ...COLUMNS.map((check) => cell(checks[check]))])),
  ];
  const findings = listedFindings(report).flatMap((group) => [
    `- **${group.status}** on ${code(nodesOf(group, 50))}: ${code(group.subject)}`,
    ...fieldsOf(group).map(([label, text]) => `  - ${label}: ${code(text)}`),
  ]);
  const changes = report.changes && codeBlock(describeChanges(report.changes).join("\n"));
  return [`## ${summaryOf(report)}`, grid.join("\n"), findings.join("\n"), changes].filter(Boolean).join("\n\n");
}
