import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { readModel, undescribed } from "./model";
import { generatedFiles } from "./outputs";

const root = resolve(__dirname, "../..");
const model = readModel(root);
if (undescribed(model).length > 0) throw new Error(`these need a comment: ${undescribed(model).join(" ")}`);
for (const [path, text] of Object.entries(generatedFiles(model))) {
  mkdirSync(dirname(join(root, path)), { recursive: true });
  writeFileSync(join(root, path), text);
}
