import { expect, test } from "vitest";
import { compareVersions } from "../../../src/base";
import { fc } from "../../support/property";

test("versions are ordered by their numbers, and a shorter one comes first", () => {
  const version = fc.array(fc.nat(12), { minLength: 1, maxLength: 3 }).map((numbers) => numbers.join("."));
  fc.assert(
    fc.property(version, version, (a, b) => {
      expect(Math.sign(compareVersions(a, b))).toBe(a.localeCompare(b, "en", { numeric: true }));
    }),
  );
});
