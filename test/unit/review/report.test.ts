import { describe, expect, test } from "vitest";
import { COLUMNS } from "../../../src/drift/targets";
import { renderHtml } from "../../../src/review/html";
import { renderMarkdown } from "../../../src/review/markdown";
import { buildReport, type Entry } from "../../../src/review/report";
import { renderText } from "../../../src/review/text";
import { awkwardText, fc } from "../../support/property";

test("text from a node adds no line, no control character and no markup to any report", () => {
  const reportOf = (text: string) => {
    const entry = {
      node: "w1",
      status: "drift",
      check: "Host",
      subject: `s${text}`,
      found: `f${text}`,
      wanted: "w",
    } as const;
    return buildReport([{ row: { name: "w1", kind: "node" } }, { entry }], new Date(0));
  };
  const lines = (text: string) => renderText(reportOf(text), false).split(/[\p{Cc}]/u).length;
  const tags = (text: string) => renderHtml(reportOf(text)).match(/[<>"]/g)?.length;
  const outsideCode = (text: string) => renderMarkdown(reportOf(text)).replace(/(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)/g, "");
  fc.assert(
    fc.property(awkwardText, (text) => {
      for (const shape of [lines, tags, outsideCode]) expect(shape(text)).toEqual(shape(""));
    }),
  );
});

describe("the grid", () => {
  const rows = [
    { row: { name: "mirror", kind: "mirror" } },
    { row: { name: "w1", kind: "node" } },
    { row: { name: "edge", kind: "cluster" } },
  ] as const;
  const reportOf = (...entries: Pick<Entry, "node" | "status" | "check">[]) =>
    buildReport(
      [...rows, ...entries.map((each) => ({ entry: { ...each, subject: "s", found: "f", wanted: "w" } }))],
      new Date(0),
    );
  const cellsOf = ({ rows }: ReturnType<typeof reportOf>) => rows.flatMap(({ checks }) => Object.values(checks));

  test.each(["mirror", "w1", "edge", "former"])(
    "shows drift on %s under any check, in one cell and every format",
    (node) => {
      for (const check of COLUMNS) {
        const report = reportOf({ node, status: "drift", check });
        expect(report.rows.find(({ name }) => name === node)?.checks[check]).toBe("drift");
        expect(cellsOf(report).filter((status) => status !== "clean")).toEqual(["drift"]);
        expect(renderText(report, false)).toMatch(new RegExp(`^${node} .* drift`, "m"));
        expect(renderMarkdown(report)).toContain("| **drift** |");
        expect(renderHtml(report)).toContain('<td class="drift">');
      }
    },
  );

  test("calls nothing clean on a machine that only a finding names", () => {
    const { rows } = reportOf({ node: "former", status: "deferred", check: "Runtime" });
    expect(rows).toContainEqual({ name: "former", kind: "node", checks: { Runtime: "deferred" } });
    expect(cellsOf(reportOf({ node: "former", status: "unknown" }))).toContain("unknown");
  });

  test("calls nothing clean after a preview that failed, and keeps the drift that was found", () => {
    const report = reportOf({ node: "pulumi", status: "unknown" }, { node: "w1", status: "drift", check: "Host" });
    expect(report.rows).toHaveLength(3);
    expect(new Set(cellsOf(report))).toEqual(new Set(["unknown", "drift"]));
    expect(renderHtml(report)).not.toContain(">clean<");
  });
});
