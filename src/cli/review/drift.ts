import { writeFile } from "node:fs/promises";
import { expandPath, Failure } from "../../base";
import { limitHeapGrowth } from "../../base/heap";
import { writeWhole } from "../../bundle/whole-file";
import { type Fleet, fleetOf, type Site } from "../../review/fleet";
import { renderFleetHtml, renderHtml } from "../../review/html";
import { renderFleetMarkdown, renderMarkdown } from "../../review/markdown";
import { renderPrometheus } from "../../review/prometheus";
import type { Report } from "../../review/report";
import { renderFleetText, renderText } from "../../review/text";
import { note } from "../terminal";
import { type ReviewOptions, reviewByPreview } from "./preview";

interface DriftFlags extends ReviewOptions {
  format: keyof typeof FOR_FLEET;
  failOn: "drift" | "warning";
  out?: string;
  baseline?: string[];
}

const json = (data: object): string => JSON.stringify(data, null, 2);
const FOR_STACK = { text: renderText, json, markdown: renderMarkdown, html: renderHtml };
const FOR_FLEET = {
  text: renderFleetText,
  json: (fleet: Fleet): string => json(fleet.sites.length === 1 ? (fleet.sites[0] as Site) : fleet),
  markdown: renderFleetMarkdown,
  html: renderFleetHtml,
  prometheus: renderPrometheus,
};

/** The code that a preview leaves to the provider is loaded only here. */
export function reviewSites(files: string[], options: ReviewOptions, say: (text: string) => void): Promise<Site[]> {
  if (!options.key)
    throw new Failure(
      "a review from a baseline needs the reviewer's key",
      "a baseline holds no credentials",
      "name the file with the private key of drift.reviewerKey, as in --key reviewer",
    );
  return (require("./from-baseline") as typeof import("./from-baseline")).reviewBaselines(files, options, say);
}

function asSite(report: Report): Site {
  const clusters = report.rows.filter(({ kind }) => kind === "cluster").map(({ name }) => name);
  return { name: clusters.join("+") || "stack", ...report };
}

const isWarned = ({ changes, findings }: Report): boolean =>
  changes !== undefined || findings.some(({ status }) => status === "warning" || status === "pending");

export async function drift(flags: DriftFlags): Promise<void> {
  const { baseline, format, out } = flags;
  if (out && [...(baseline ?? []), flags.key].some((input) => input && expandPath(input) === expandPath(out)))
    throw new Failure(`the report would overwrite ${out}`, "the review reads that file", "give --out another name");
  const report = baseline ? undefined : await reviewByPreview(flags, note);
  // The report on a terminal says the same.
  const say = format === "text" && !out ? (): void => {} : note;
  const sites = report ? [asSite(report)] : reviewSites(baseline ?? [], flags, say);
  limitHeapGrowth();
  const fleet = fleetOf(await sites, new Date());
  const { FORCE_COLOR, NO_COLOR } = process.env;
  const coloured = !out && !NO_COLOR && (process.stdout.isTTY || Number(FORCE_COLOR) > 0);
  const text = `${report && format !== "prometheus" ? FOR_STACK[format](report, coloured) : FOR_FLEET[format](fleet, coloured)}\n`;
  // The collector may read its file at any moment.
  if (out) await (format === "prometheus" ? writeWhole : writeFile)(expandPath(out), text);
  else process.stdout.write(text);
  const warned = flags.failOn === "warning" && fleet.sites.some(isWarned);
  process.exitCode = { unknown: 1, drift: 2, clean: warned ? 2 : 0 }[fleet.result];
}
