import { COLUMNS } from "../drift";
import { describeChanges } from "./changes";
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

export function renderMarkdown(report: Report): string {
  const line = (cells: readonly string[]): string => `| ${cells.join(" | ")} |`;
  const cell = (status?: string): string =>
    status === undefined || status === "clean" ? (status ?? "") : `**${status}**`;
  const grid = [
    line(["", ...COLUMNS]),
    line(Array(COLUMNS.length + 1).fill("---")),
    ...report.rows.map(({ name, checks }) =>
      line([code(name.replaceAll("|", "\\|")), ...COLUMNS.map((check) => cell(checks[check]))]),
    ),
  ];
  const findings = listedFindings(report).flatMap((group) => [
    `- **${group.status}** on ${code(nodesOf(group, 50))}: ${code(group.subject)}`,
    ...fieldsOf(group).map(([label, text]) => `  - ${label}: ${code(text)}`),
  ]);
  const changes = report.changes && codeBlock(describeChanges(report.changes).join("\n"));
  return [`## ${summaryOf(report)}`, grid.join("\n"), findings.join("\n"), changes].filter(Boolean).join("\n\n");
}
