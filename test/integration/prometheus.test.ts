import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { stringify } from "yaml";
import { fleetOf } from "../../src/review/fleet";
import { renderPrometheus } from "../../src/review/prometheus";
import { run } from "../lab/command";
import { promtoolPath } from "../lab/sources/debian";
import { checkout, scratchFolder } from "../support/cluster-file";
import { awkwardText, fc } from "../support/property";
import { backupOf, daysFromNow, driftIn, NOW, siteOutOfReach, siteWith } from "../support/sites";

let promtool: string;
beforeAll(async () => {
  promtool = await promtoolPath();
});

const ALERTS = join(checkout, "examples/scheduled-review/alerts.yaml");

test("promtool accepts the metrics, whatever text the hosts have put into them", async () => {
  const sites = fc.sample(awkwardText, 200).map((text, at) => siteWith(`${at}${text}`, driftIn(text), backupOf(1)));
  const input = `${renderPrometheus(fleetOf([...sites, siteOutOfReach("far")], NOW))}\n`;
  expect(await run([promtool, "check", "metrics"], { input })).toMatchObject({ code: 0, stderr: "" });
  expect((await run([promtool, "check", "metrics"], { input: input.replace('\\"', '"') })).code).not.toBe(0);
});

test("each example alert fires for the site that has its trouble, and for no other", async () => {
  const recent = backupOf(0.1);
  const troubles = {
    AirlockSiteOutOfReach: siteOutOfReach("far"),
    AirlockReviewIncomplete: siteWith("half", recent, { ...driftIn("x"), status: "unknown" }),
    AirlockDrift: siteWith("edited", recent, driftIn("x")),
    AirlockNodeNotReady: siteWith("ill", recent, { kind: "readiness", node: "w1", isReady: false }),
    AirlockCertificateExpiresSoon: siteWith("old", recent, {
      kind: "certificate",
      node: "cp1",
      name: "a",
      expires: daysFromNow(9),
    }),
    AirlockBackupTooOld: siteWith("bare", backupOf(3)),
    AirlockBaselineOutdated: siteWith("changed", recent, { kind: "old baseline" }),
  };
  // promtool's clock starts at zero, and the review is 90 minutes later.
  const shift = NOW.getTime() / 1000 - 5400;
  const samples = renderPrometheus(fleetOf([siteWith("well", recent), ...Object.values(troubles)], NOW)).matchAll(
    /^(airlock.*) (\d+)$/gm,
  );
  const input_series = [...samples].map(([, series, value]) => ({
    series,
    values: `${Number(value) - (series.includes("timestamp") ? shift : 0)}+0x60`,
  }));
  const firing = (eval_time: string, query: string, labels: string[]) => ({
    expr: `count by (alertname, site) (ALERTS{alertstate="firing"${query}})`,
    eval_time,
    exp_samples: labels.map((each) => ({ labels: `{${each}}`, value: 1 })),
  });
  const promql_expr_test = [
    firing(
      "90m",
      "",
      Object.entries(troubles).map(([alert, { name }]) => `alertname="${alert}",site="${name}"`),
    ),
    firing("4h", ',site="well"', ['alertname="AirlockReviewStopped",site="well"']),
  ];
  const file = join(scratchFolder(), "test.yaml");
  writeFileSync(file, stringify({ rule_files: [ALERTS], tests: [{ interval: "5m", input_series, promql_expr_test }] }));
  const { code, stdout, stderr } = await run([promtool, "test", "rules", file]);
  expect(code, stdout + stderr).toBe(0);
});
