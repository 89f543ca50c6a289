import { writeFile } from "node:fs/promises";
import { renderHtml } from "../review/html";
import { renderMarkdown } from "../review/markdown";
import type { Report } from "../review/report";
import { renderText } from "../review/text";
import { type ReviewOptions, reviewByPreview } from "./review";
import { note } from "./terminal";

interface DriftFlags extends ReviewOptions {
  format: keyof typeof RENDERERS;
  failOn: "drift" | "warning";
  out?: string;
}

const RENDERERS = {
  text: renderText,
  json: (report: Report): string => JSON.stringify(report, null, 2),
  markdown: renderMarkdown,
  html: renderHtml,
};

export async function drift(flags: DriftFlags): Promise<void> {
  const report = await reviewByPreview(flags, note);
  const { FORCE_COLOR, NO_COLOR } = process.env;
  const coloured = !flags.out && !NO_COLOR && (process.stdout.isTTY || Number(FORCE_COLOR) > 0);
  const text = `${RENDERERS[flags.format](report, coloured)}\n`;
  if (flags.out) await writeFile(flags.out, text);
  else process.stdout.write(text);
  const warned =
    flags.failOn === "warning" &&
    (report.changes !== undefined ||
      report.findings.some(({ status }) => status === "warning" || status === "pending"));
  process.exitCode = { unknown: 1, drift: 2, clean: warned ? 2 : 0 }[report.result];
}
