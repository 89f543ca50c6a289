import { expect, test } from "vitest";
import { readDocuments } from "../../../src/addons/yaml";

const read = (text: string) => readDocuments(text, "m").map(({ value }) => value);

test("documents keep their lines, also in a stream of JSON", () => {
  const lines = (text: string) => readDocuments(text, "m").map(({ line }) => line);
  expect(lines("# c\na: 1\n---\n---\n\nb: 2\n")).toEqual([2, 6]);
  expect(lines('{"a":\n1}\n\n{"b":2}')).toEqual([1, 4]);
});

test.each([
  ["an alias", "a: *hunter2"],
  ["a tag", "a: !!int hunter2"],
  ["a handle", "a: !hunter2!x y"],
  ["an escape", 'a: "hunter2\\q"'],
])("an error in %s quotes nothing", (_name, text) => {
  expect(() => read(text)).toThrow(/^(?!.*hunter2)m is not valid YAML\s+cause: line 1: /s);
});

test("aliases that explode or never end, and deep nesting, are refused", () => {
  const levels = Array.from({ length: 12 }, (_, n) => `a${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`)}]`);
  expect(() => read(["a0: &a0 x", ...levels].join("\n"))).toThrow("more than 1,000,000 values");
  expect(() => read("a: &a [*a]")).toThrow("more than 64 levels");
  expect(() => read("[".repeat(100_000))).toThrow("more than 64 levels");
});
