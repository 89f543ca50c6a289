import { expect, test, vi } from "vitest";
import { cached } from "../../../src/base";
import { yamlDocuments } from "../../../src/files/formats";

test("a text is read once, also where that gives nothing, and one past the limit is read each time", () => {
  const read = vi.fn((text: string) => text.length || undefined);
  const [lengthOf, large] = [cached(read), "x".repeat(2 ** 21)];
  expect(["", "ab", large, "", "ab", large].map(lengthOf)).toEqual([undefined, 2, 2 ** 21, undefined, 2, 2 ** 21]);
  expect(read).toHaveBeenCalledTimes(4);
});

test("a change to parsed YAML does not reach the next reader of the same text", () => {
  Object.assign(yamlDocuments("a: 1")[0] as object, { a: 2 });
  expect(yamlDocuments("a: 1")).toEqual([{ a: 1 }]);
});
