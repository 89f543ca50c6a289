import { expect, test } from "vitest";
import { assignRanges } from "../../../src/base/addresses";
import { buildReport } from "../../../src/review/report";
import { Roster } from "../../../src/run/roster";

test("a pool of another stack takes ranges from the top, and none that is taken", () => {
  expect([...assignRanges("10.0.0.0/22", ["a", "b", "c"], { x: "10.0.2.0/24", y: "10.0.0.0/24" }, "top")]).toEqual([
    ["a", "10.0.3.0/24"],
    ["b", "10.0.1.0/24"],
  ]);
});

test("two clusters of a stack need two names, and each has its own nodes", () => {
  const roster = new Roster();
  const machines = [{ name: "cp1", address: "192.0.2.1" }];
  roster.announceHost({ ...machines[0], ssh: {} });
  roster.announce({ hostRole: "runtime", machines });
  const announce = (cluster: string) =>
    roster.announce({ hostRole: "member", role: "control-plane", cluster, machines });
  expect(announce("a")).toBeUndefined();
  expect([roster.hasNode("a", "cp1"), roster.hasNode("b", "cp1")]).toEqual([true, false]);
  expect(announce("a")).toBe("two clusters of this stack have the name a");
});

test("a review tells two nodes of one name apart", () => {
  const row = { name: "cp1", kind: "node" } as const;
  const entry = { node: "cp1", status: "drift", check: "Host", subject: "s", found: "f", wanted: "w" } as const;
  const { rows } = buildReport(
    [
      { row, at: "192.0.2.1" },
      { row, at: "192.0.2.2" },
      { entry, at: "192.0.2.2" },
    ],
    new Date(),
  );
  expect(rows.map(({ name, checks }) => [name, checks.Host])).toEqual([
    ["cp1 (192.0.2.1)", "clean"],
    ["cp1 (192.0.2.2)", "drift"],
  ]);
});
