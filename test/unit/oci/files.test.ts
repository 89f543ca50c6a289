import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { bytesOf, openFiles } from "../../../src/oci/files";
import { must } from "../../lab/command";
import { scratchFolder } from "../../support/cluster-file";
import { fc } from "../../support/property";

test("every file of a tar is found where it lies, in each of the formats that tar writes", async () => {
  const part = fc.constantFrom("a", "é b", "x=y", "n".repeat(60), "m".repeat(99));
  const name = fc.array(part, { minLength: 1, maxLength: 2 }).map((parts) => `${parts.join("/")}.`);
  const files = fc.dictionary(name, fc.constantFrom(0, 1, 511, 512, 513, 3000), { minKeys: 1, maxKeys: 4 });
  await fc.assert(
    fc.asyncProperty(files, fc.constantFrom("gnu", "pax", "ustar"), async (sizes, format) => {
      const [folder, tar] = [scratchFolder(), join(scratchFolder(), "a.tar")];
      for (const [path, size] of Object.entries(sizes)) {
        mkdirSync(dirname(join(folder, path)), { recursive: true });
        writeFileSync(join(folder, path), Buffer.alloc(size, path));
      }
      await must(["tar", `--format=${format}`, "-cf", tar, "-C", folder, "."]);
      const opened = await openFiles(tar);
      expect(opened.cut).toBe(false);
      for (const path of Object.keys(sizes))
        expect(await buffer(bytesOf(await opened.locate(path)))).toEqual(readFileSync(join(folder, path)));
    }),
    { numRuns: 40 },
  );
});
