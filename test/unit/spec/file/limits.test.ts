import { expect, test, vi } from "vitest";
import { parseAllDocuments, parseDocument, stringify } from "yaml";
import { yamlDocuments } from "../../../../src/files/formats";
import { loadClusterFile } from "../../../../src/spec/file/cluster-file";
import { clusterFile, smallCluster } from "../../../support/cluster-file";

vi.mock("yaml", async (original) => {
  const yaml = await original<typeof import("yaml")>();
  return { ...yaml, parseDocument: vi.fn(yaml.parseDocument), parseAllDocuments: vi.fn(yaml.parseAllDocuments) };
});

const load = (text: string) => loadClusterFile(clusterFile(`${text}${stringify(smallCluster)}`));
const lines = (length: number, line: (index: number) => string) =>
  Array.from({ length }, (_, index) => `${line(index)}\n`).join("");

test("a repeated key is found at any depth, without the parser's comparison of every pair of keys", () => {
  expect(() => load("kubelet:\n  a: [{ b: 1,\n    'b': 2 }]\n")).toThrow("line 3: Map keys must be unique");
  expect(() => yamlDocuments("a: 1\n---\nb: { c: 1, c: 2 }\n")).toThrow("Map keys must be unique");
  expect(load("kubelet: { a: { a: 1 }, <<: { a: 2 }, <<: { b: 3 } }\n").kubelet).toEqual({ a: { a: 1 }, b: 3 });
  for (const parser of [parseDocument, parseAllDocuments])
    expect(parser).toHaveBeenLastCalledWith(expect.anything(), expect.objectContaining({ uniqueKeys: false }));
});

test("past 100 problems, the rest are counted and their lines are not looked up", () => {
  expect(() => load(lines(250, (index) => `key${index}: 1`))).toThrow(
    /has 250 problems:\n( {2}key\d+ \(line \d+\).*\n){100} {2}and 150 more$/,
  );
});

test("a file with more than 10,000 aliases is refused before any is resolved", () => {
  const text = `kubelet:\n  a: &a0 1\n  b: &a1 1\n${lines(10_001, (index) => `  k${index}: *a${index % 2}`)}`;
  expect(() => load(text)).toThrow("line 10004: a file may hold at most 10,000 aliases");
});
