import { randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { sha256 } from "../../../src/base";
import { bytesOf, openFiles, transientBytesOf } from "../../../src/oci/files";
import { Http } from "../../../src/oci/registry/http";
import { must } from "../../lab/command";
import { scratchFolder } from "../../support/cluster-file";
import { fc } from "../../support/property";
import { serve } from "../../support/servers";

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

test("uploads that share their buffers each deliver their own bytes, also to a slow server", async () => {
  const file = join(scratchFolder(), "blobs");
  const content = randomBytes(12 * 2 ** 20);
  writeFileSync(file, content);
  const url = await serve(async (asked, reply) => {
    await setTimeout(20);
    reply.end(sha256(await buffer(asked)));
  });
  const http = new Http({});
  const upload = async ([start, size]: number[]) => {
    const body = async () => transientBytesOf({ file, start, size });
    const answer = await http.send(new URL(url), { method: "PUT", headers: { "content-length": `${size}` }, body });
    expect(await text(answer.body)).toBe(sha256(content.subarray(start, start + size)));
  };
  const extent = fc.tuple(fc.nat(2 ** 20), fc.constantFrom(0, 1, 2 ** 20, 2 ** 20 + 1, 11 * 2 ** 20));
  await fc.assert(
    fc.asyncProperty(
      fc.array(extent, { minLength: 2, maxLength: 4 }),
      async (all) => void (await Promise.all(all.map(upload))),
    ),
    { numRuns: 10 },
  );
});

test("a file that is cut short during an upload is named", async () => {
  const file = join(scratchFolder(), "blob");
  writeFileSync(file, "short");
  const url = new URL(await serve((asked) => asked.resume()));
  const body = async () => transientBytesOf({ file, start: 0, size: 9 });
  await expect(new Http({}).send(url, { method: "PUT", body })).rejects.toThrow(`cannot read ${file}`);
});
