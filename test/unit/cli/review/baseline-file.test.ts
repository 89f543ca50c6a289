import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { formatBaseline, readBaseline } from "../../../../src/cli/review/baseline-file";
import { airlock, scratchFolder } from "../../../support/cluster-file";
import { awkwardText, fc, table } from "../../../support/property";

const baselineWith = (...all: Record<string, unknown>[]) => ({
  ...{ name: "edge", stack: "site/dev", writtenAt: "2027-01-02T00:00:00.000Z", keyId: "00" },
  resources: all.map((inputs, at) => ({ urn: `urn-${at}`, id: "id", inputs, outputs: {} })),
});
const sound = baselineWith({ address: "192.0.2.11" });

function saved(content: string | Buffer) {
  const path = join(scratchFolder(), "edge.json");
  writeFileSync(path, content);
  return path;
}

test("any data reads back as it was written", () => {
  fc.assert(
    fc.property(table, awkwardText, (data, text) => {
      const baseline = baselineWith({ data, text }, { again: [data, text.repeat(40)] });
      expect(readBaseline(saved(formatBaseline(baseline)))).toEqual(baseline);
    }),
  );
});

test("what many nodes share stands in it once", () => {
  const nodes = Array.from({ length: 100 }, (_, name) => ({ name, shared: { ca: "x".repeat(2000) } }));
  expect(formatBaseline(baselineWith(...nodes)).split("x".repeat(2000))).toHaveLength(2);
});

test.each([
  ["CRLF", (text: string) => text.replaceAll("\n", "\r\n")],
  ["a byte order mark", (text: string) => `\uFEFF${text}`],
  ["UTF-16", (text: string) => Buffer.from(`\uFEFF${text}`, "utf16le")],
  ["another indentation", (text: string) => JSON.stringify(JSON.parse(text), null, 8)],
])("it means the same with %s", (_name, save) => {
  expect(readBaseline(saved(save(formatBaseline(sound))))).toEqual(sound);
});

test.each([
  ["cut short", (text: string) => text.slice(0, -40), /cut short/],
  ["edited", (text: string) => text.replace("192.0.2.11", "192.0.2.12"), /does not match its checksum/],
  ["empty", () => "", /not a baseline/],
  ["another program's", () => '{"version":3,"deployment":{}}', /not a baseline/],
  ["newer", (text: string) => text.replace('"format": 1', '"format": 2'), /format 2/],
])("one that is %s is refused by name", async (_name, damage, cause) => {
  const path = saved(damage(formatBaseline(sound)));
  const { code, stdout } = await airlock("drift", "--baseline", path, "--key", path);
  expect([code, stdout]).toEqual([1, expect.stringMatching(cause)]);
  expect(stdout).toContain(path);
});

test("neither command writes over what is not its own", async () => {
  const [spec, baseline] = [saved("name: edge\n"), saved(formatBaseline(sound))];
  expect((await airlock("baseline", "--out", spec)).stderr).toContain("is not a baseline");
  expect((await airlock("drift", "--baseline", baseline, "--key", spec, "--out", baseline)).stderr).toContain(
    "would overwrite",
  );
  expect([readFileSync(spec, "utf8"), readBaseline(baseline)]).toEqual(["name: edge\n", sound]);
});
