import { expect, test } from "vitest";
import { UNKNOWN, whenKnown } from "../../../src/base/unknown";

const inputs = { name: "edge", hosts: [{ address: "192.0.2.11" }, { address: UNKNOWN }] };

test("a result that needs only known values is given, whatever else is unknown", () => {
  expect(whenKnown(inputs, ({ name, hosts }) => `${name} ${hosts.length} ${hosts[0].address}`)).toBe(
    "edge 2 192.0.2.11",
  );
});

test.each([
  ["by its key", ({ hosts }) => hosts[1].address],
  ["in a loop", ({ hosts }) => hosts.map(({ address }) => address)],
  ["by a copy", ({ hosts }) => ({ ...hosts[1] })],
  ["by a serialiser", JSON.stringify],
  [
    "by code that catches errors",
    ({ hosts }) => {
      try {
        return hosts[1].address;
      } catch {
        return "a guess";
      }
    },
  ],
])("there is no result if an unknown value is read %s", (_how, compute) => {
  expect(whenKnown(inputs, compute, "none")).toBe("none");
});

test("an error that has nothing to do with an unknown value is not hidden", () => {
  expect(() => whenKnown(inputs, ({ name }) => JSON.parse(name))).toThrow(SyntaxError);
});
