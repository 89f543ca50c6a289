import { createReadStream, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { writeWhole } from "../../../src/bundle/whole-file";

const folder = mkdtempSync(join(tmpdir(), "airlock-whole-"));
writeFileSync(join(folder, "file"), "");
afterAll(() => rmSync(folder, { recursive: true }));

test.each([
  ["missing", "its folder does not exist"],
  ["file", "its folder is a file"],
])("a file that cannot be made in %s is named, with the cause", async (parent, reason) => {
  const path = join(folder, parent, "edge.backup");
  await expect(writeWhole(path, "data")).rejects.toMatchObject({ what: `cannot write ${path}`, reason });
});

test("a source that is missing is not blamed on the folder, and leaves no draft", async () => {
  const source = createReadStream(join(folder, "source"));
  await expect(writeWhole(join(folder, "copy"), source)).rejects.toMatchObject({ code: "ENOENT" });
  expect(readdirSync(folder)).toEqual(["file"]);
});
