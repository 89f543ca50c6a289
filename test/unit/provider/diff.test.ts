import { isDeepStrictEqual } from "node:util";
import { describe, expect, test } from "vitest";
import { UNKNOWN } from "../../../src/base/unknown";
import { changesBetween } from "../../../src/provider/diff";
import { formatPath } from "../../../src/spec/problems";
import { fc, reordered, replaced, table, tableAndPlace } from "../../support/property";

const same = (a: unknown, b: unknown) => isDeepStrictEqual(a, b);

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
