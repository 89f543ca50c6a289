import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readModel, undescribed } from "../../scripts/schemas/model";
import { generatedFiles } from "../../scripts/schemas/outputs";
import { checkout } from "../support/cluster-file";

test("the schemas and the reference are what npm run schemas writes, and describe every key", () => {
  const model = readModel(checkout);
  expect(undescribed(model)).toEqual([]);
  for (const [path, text] of Object.entries(generatedFiles(model)))
    expect(readFileSync(join(checkout, path), "utf8") === text, `${path} is stale; run npm run schemas`).toBe(true);
});
