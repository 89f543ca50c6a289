import { expect, test } from "vitest";
import { labelsAndTaintsPatch } from "../../../src/kube/labels-and-taints";
import { fc } from "../../support/property";

test("a Node gets the spec's taints, loses those that left the spec, and keeps all others", () => {
  const taints = fc.uniqueArray(
    fc.record({
      key: fc.constantFrom("a", "b", "c"),
      value: fc.constantFrom("x", "y"),
      effect: fc.constant("NoSchedule"),
    }),
    { selector: ({ key }) => key },
  );
  fc.assert(
    fc.property(taints, taints, taints, (found, old, wanted) => {
      const marks = { node: { name: "n", labels: {}, taints: wanted }, old: { labels: {}, taints: old }, stack: "s" };
      const { spec, metadata } = labelsAndTaintsPatch(
        marks,
        { metadata: { resourceVersion: "7" }, spec: { taints: found } },
        [],
      );
      const others = found.filter(({ key }) => ![...old, ...wanted].some((each) => each.key === key));
      expect(new Set(spec.taints ?? found)).toEqual(new Set([...others, ...wanted]));
      expect(metadata.resourceVersion).toBe(spec.taints && "7");
    }),
  );
});
