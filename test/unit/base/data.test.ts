import { describe, expect, test } from "vitest";
import { fingerprint, merge } from "../../../src/base/data";
import { changesBetween } from "../../../src/provider/diff";
import { fc, reordered, replaced, table, tableAndPlace } from "../../support/property";

describe("merge", () => {
  test("joins tables and replaces lists", () => {
    expect(merge({ t: { a: 1, b: 1 }, l: [1, 2] }, { t: { b: 2 }, l: [3] })).toEqual({ t: { a: 1, b: 2 }, l: [3] });
  });

  test("keeps all of the overlay and every other key of the base, and changes neither", () => {
    fc.assert(
      fc.property(table, table, (base, over) => {
        const before = JSON.stringify([base, over]);
        const merged = merge(base, over);
        expect(JSON.stringify([base, over])).toBe(before);
        expect(changesBetween(over, merged).filter(([, change]) => change !== "add")).toEqual([]);
        for (const name of Object.keys(base)) if (!Object.hasOwn(over, name)) expect(merged[name]).toBe(base[name]);
      }),
    );
  });

  test("treats __proto__ as a key like any other", () => {
    const text = '{"__proto__":{"a":1}}';
    expect(JSON.stringify(merge({}, JSON.parse(text)))).toBe(text);
  });
});

describe("fingerprint", () => {
  test("ignores the order of keys", () => {
    fc.assert(fc.property(table, (data) => fingerprint(data) === fingerprint(reordered(data))));
  });

  test("changes with any value", () => {
    fc.assert(fc.property(tableAndPlace, ([data, at]) => fingerprint(data) !== fingerprint(replaced(data, at, "new"))));
  });
});
