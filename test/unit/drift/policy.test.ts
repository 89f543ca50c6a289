import { expect, test } from "vitest";
import { matchesPattern } from "../../../src/base/text";
import { applyPolicy } from "../../../src/drift/policy";
import { fc } from "../../support/property";

test("a pattern matches as the regular expression that it stands for", () => {
  const text = (unit: string[]) => fc.string({ unit: fc.constantFrom(...unit), maxLength: 6 });
  fc.assert(
    fc.property(text(["a", "b", "*"]), text(["a", "b"]), (pattern, subject) => {
      expect(matchesPattern(pattern, subject)).toBe(new RegExp(`^${pattern.replaceAll("*", ".*")}$`).test(subject));
    }),
    { numRuns: 2000 },
  );
});

test("a finding is accepted only with the stated value, and bookkeeping is never held", () => {
  const finding = { node: "w1", subject: "a", found: "1", wanted: "0", disturbs: "API server restart" } as const;
  const policy = {
    live: true,
    maxDisruption: "runtime-restart" as const,
    accept: [{ node: "*", subject: "*", found: 1 }],
  };
  const findings = [
    finding,
    { ...finding, found: "2" },
    { ...finding, found: "2", disturbs: "kubelet restart" as const },
    { ...finding, essential: true },
  ];
  expect(applyPolicy(findings, policy).map(({ held }) => held)).toEqual(["accepted", "deferred", undefined, undefined]);
});
