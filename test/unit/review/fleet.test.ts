import { expect, test } from "vitest";
import { cellsOf, fleetOf, summaryOfFleet } from "../../../src/review/fleet";
import { renderFleetHtml } from "../../../src/review/html";
import { renderFleetMarkdown } from "../../../src/review/markdown";
import { renderPrometheus } from "../../../src/review/prometheus";
import { renderFleetText } from "../../../src/review/text";
import { awkwardText, fc } from "../../support/property";
import { backupOf, daysFromNow, driftIn, NOW, siteOutOfReach, siteWith } from "../../support/sites";

test("the table has each site's version, health, drift, next certificate and last backup, the most pressing first", () => {
  const soon = { kind: "certificate", node: "w1", name: "kubelet.crt", expires: daysFromNow(3) } as const;
  const down = { kind: "readiness", node: "w1", isReady: false } as const;
  const sites = [
    siteWith("a", backupOf(0.25), backupOf(9)),
    siteWith("b", driftIn("x"), soon, down),
    siteOutOfReach("c"),
  ];
  const fleet = fleetOf(sites, NOW);
  expect(fleet.sites.map((site) => cellsOf(site).map(({ text }) => text))).toEqual([
    ["c", "-", "out of reach", "-", "-", "-"],
    ["b", "1.34.3", "1 of 2 Ready", "1 drift", "in 3 days (w1: kubelet.crt)", "none known"],
    ["a", "1.34.3", "1 of 1 Ready", "none", "in 300 days (cp1: apiserver.crt)", "6 hours ago"],
  ]);
  expect([fleet.result, summaryOfFleet(fleet)]).toEqual([
    "unknown",
    "3 sites: 1 not reached, 1 with drift, 1 with no drift",
  ]);
});

test("text from a host adds no line, no markup and no label to any format", () => {
  const fleet = (text: string) => {
    const certificate = { kind: "certificate", node: "cp1", name: `c${text}`, expires: daysFromNow(1) } as const;
    return fleetOf([siteWith("a", driftIn(`s${text}`), certificate, { kind: "version", version: `v${text}` })], NOW);
  };
  const shapes = [
    (text: string) => renderFleetText(fleet(text), false).split(/[\p{Cc}]/u).length,
    (text: string) => renderFleetHtml(fleet(text)).match(/[<>"]/g)?.length,
    (text: string) => renderFleetMarkdown(fleet(text)).replace(/(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)/g, ""),
    (text: string) =>
      renderFleetMarkdown(fleet(text))
        .split("\n")
        .find((line) => line.includes("Ready"))
        ?.match(/(?<!\\)\|/g)?.length,
    (text: string) => renderPrometheus(fleet(text)).replace(/"([^"\\\n]|\\["\\n])*"/g, ""),
  ];
  fc.assert(
    fc.property(awkwardText, (text) => {
      for (const shape of shapes) expect(shape(text)).toEqual(shape(""));
    }),
  );
});
