import { expect, test } from "vitest";
import { Secrets, UNKNOWN } from "../../../src/base";
import { settingRows } from "../../../src/provider/change-rows";
import { fc, replaced, table, tableAndPlace } from "../../support/property";

const rows = (before: unknown, after: unknown, secrets = new Secrets()) => settingRows("key", before, after, secrets);

test("two values get rows exactly if they differ", () => {
  fc.assert(
    fc.property(tableAndPlace, table, ([data, at], other) => {
      expect(rows(data, structuredClone(data))).toEqual([]);
      expect(rows(data, replaced(data, at, { changed: other })).length).toBeGreaterThan(0);
    }),
  );
});

test("a secret at any place is in no row, whether it comes, goes or changes", () => {
  fc.assert(
    fc.property(tableAndPlace, fc.constantFrom("MARKER", "a MARKER\nb\n", ["x", "MARKER"]), ([data, at], value) => {
      const secrets = new Secrets();
      secrets.add("MARKER");
      const holding = replaced(data, at, value);
      const all = [rows(undefined, holding, secrets), rows(holding, {}, secrets), rows(data, holding, secrets)];
      expect(JSON.stringify(all)).not.toContain("MARKER");
    }),
  );
});

test.each([
  [{ registry: { identitytoken: "MARKER" } }],
  [{ registry: { auth: "MARKER" } }],
  [{ content: "user=a\npassword=MARKER\n" }],
  [{ "https://ops:MARKER@registry.test": { port: 1 } }],
])("what looks like a secret is masked too: %j", (value) => {
  const other = JSON.parse(JSON.stringify(value).replace("MARKER", "MARKER2"));
  const all = [rows(undefined, value), rows(value, other)];
  expect(all.map(({ length }) => length > 0)).toEqual([true, true]);
  expect(JSON.stringify(all)).not.toContain("MARKER");
});

test("of a long list, only the item that comes is shown", () => {
  const names = Array.from({ length: 40 }, (_, index) => `name-${index}.site.test`);
  expect(rows(names, ["new", ...names])).toEqual([{ action: "add", key: "key", to: "new" }]);
});

test("a value that the preview does not know is said to be so", () => {
  expect(rows(1, UNKNOWN)).toEqual([{ action: "change", key: "key", from: "1", to: "(not known yet)" }]);
});

test("a line that moves is told, also beside another edit", () => {
  expect(rows("allow\ndeny\n", "deny\nallow\nlog\n")).toEqual([
    { action: "add", key: "key", to: "log" },
    { action: "change", key: "the order in key" },
  ]);
});
