import { describe, expect, test } from "vitest";
import { assignRanges, contains } from "../../../src/base/addresses";
import { fc } from "../../support/property";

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
