import { COLUMNS } from "../drift";
import { fieldsOf, nodesOf, type Report, summaryOf } from "./report";

/** In a code span nothing is markup, a link or a mention. Its fence is longer than any run of backticks inside. */
export function code(text: string): string {
  const fence = "`".repeat(1 + Math.max(0, ...(text.match(/`+/g) ?? []).map((run) => run.length)));
  return `${fence} ${text} ${fence}`;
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
  const findings = report.findings.flatMap((group) => [
    `- **${group.status}** on ${code(nodesOf(group, 50))}: ${code(group.subject)}`,
    ...fieldsOf(group).map(([label, text]) => `  - ${label}: ${code(text)}`),
  ]);
  return [`## ${summaryOf(report)}`, grid.join("\n"), findings.join("\n")].filter(Boolean).join("\n\n");
}
