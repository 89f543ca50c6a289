import { isDeepStrictEqual } from "node:util";
import { describe, expect, test } from "vitest";
import { assignRanges, contains } from "../../src/base/addresses";
import { fingerprint, merge } from "../../src/base/data";
import { UNKNOWN } from "../../src/base/unknown";
import { changesBetween } from "../../src/provider/diff";
import { formatPath } from "../../src/spec/problems";
import { fc, reordered, replaced, table, tableAndPlace } from "../support/property";

const same = (a: unknown, b: unknown) => isDeepStrictEqual(a, b);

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

describe("changesBetween", () => {
  test("finds nothing exactly when the two are equal", () => {
    fc.assert(
      fc.property(table, table, (a, b) => {
        expect(changesBetween(a, reordered(a))).toEqual([]);
        expect(changesBetween(a, b).length === 0).toBe(same(a, b));
      }),
    );
  });

  test("names the one place that changed, appeared, went or is unknown", () => {
    fc.assert(
      fc.property(tableAndPlace, ([data, at]) => {
        const [path, without, unknown] = [formatPath(at), replaced(data, at, undefined), replaced(data, at, UNKNOWN)];
        expect(changesBetween(data, replaced(data, at, "new"))).toEqual([[path, "update"]]);
        expect(changesBetween(without, data)).toEqual([[path, "add"]]);
        expect(changesBetween(data, without)).toEqual([[path, "delete"]]);
        expect(changesBetween(unknown, unknown)).toEqual([[path, "update"]]);
      }),
    );
  });

  test("writes paths as Pulumi reads them", () => {
    expect(changesBetween({ n: [{ "a.b/c": 1 }] }, { n: [{ "a.b/c": 2 }] })).toEqual([['n[0]["a.b/c"]', "update"]]);
  });
});

describe("assignRanges", () => {
  const names = fc.uniqueArray(fc.stringMatching(/^([a-e]\d?|constructor)$/), { maxLength: 8 });
  const podCidr = fc.constantFrom("10.244.0.0/16", "192.168.240.0/20", "10.0.0.0/8");

  test("gives each node a range of its own in the pod range, whatever their order", () => {
    fc.assert(
      fc.property(podCidr, names, (cidr, nodes) => {
        const ranges = assignRanges(cidr, nodes, {});
        expect(new Set(ranges.values()).size).toBe(nodes.length);
        for (const range of ranges.values()) expect(contains(cidr, range.replace(/\.0\/24$/, ".255"))).toBe(true);
        expect(assignRanges(cidr, nodes.toReversed(), {})).toEqual(ranges);
      }),
    );
  });

  test("moves no node, and gives no newcomer the range of one that is leaving", () => {
    fc.assert(
      fc.property(podCidr, names, names, (cidr, earlier, later) => {
        const before = assignRanges(cidr, earlier, {});
        const after = assignRanges(cidr, later, Object.fromEntries(before));
        expect(new Set(after.values()).size).toBe(later.length);
        for (const [name, range] of after) {
          if (before.has(name)) expect(range).toBe(before.get(name));
          else expect([...before.values()]).not.toContain(range);
        }
      }),
    );
  });

  test("leaves out a node for which no range is left", () => {
    expect([...assignRanges("10.0.0.0/23", ["a", "b"], { gone: "10.0.0.0/24" })]).toEqual([["a", "10.0.1.0/24"]]);
  });
});
