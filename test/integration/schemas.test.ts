import { readFileSync } from "node:fs";
import { join } from "node:path";
import ts from "typescript";
import { expect, test } from "vitest";
import { readModel, undescribed } from "../../scripts/schemas/model";
import { generatedFiles } from "../../scripts/schemas/outputs";
import { checkout } from "../support/cluster-file";
import { editorOn } from "../support/editor";

test("the schemas and the reference are what npm run schemas writes, and describe every key", () => {
  const model = readModel(checkout);
  expect(undescribed(model)).toEqual([]);
  for (const [path, text] of Object.entries(generatedFiles(model)))
    expect(readFileSync(join(checkout, path), "utf8") === text, `${path} is stale; run npm run schemas`).toBe(true);
});

test("an editor describes the arguments of the built package, at any depth", () => {
  const text = `import { OfflineCluster, WorkerPool } from "./dist";
    new OfflineCluster("a", { name: "a", kubernetesVersion: "1.34.3", images: { pullPolicy: "Never" },
      controlPlanes: [{ name: "cp1", address: "10.0.0.1", ssh: { sudoPassword: "x" } }] });
    new WorkerPool("b", { controlPlane: null!, nodes: [], maxUnavailable: 2 });`;
  const { editor, path } = editorOn(text);
  const hover = (word: string) =>
    ts.displayPartsToString(editor.getQuickInfoAtPosition(path, text.indexOf(`${word}:`))?.documentation);
  expect(editor.getSemanticDiagnostics(path)).toEqual([]);
  expect(hover("kubernetesVersion")).toContain("A full version");
  expect(hover("pullPolicy")).toContain("`Always` needs a mirror");
  expect(hover("sudoPassword")).toContain("it is the SSH password");
  expect(hover("maxUnavailable")).toContain("How many workers");
});
