import { existsSync, lstatSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { lines, sh, sha256 } from "../../../../../src/base";
import { isHarmlessMode } from "../../../../../src/drift";
import { textFile } from "../../../../../src/files/managed";
import { OS } from "../../../../../src/files/places";
import { addressIn } from "../../../../../src/host/os/settings/compare";
import { COPY_FUNCTIONS, listOf } from "../../../../../src/host/os/settings/record";
import { DESCRIBE, parseOsState } from "../../../../../src/host/os/settings/state";
import { withBlock } from "../../../../../src/render/os";
import { must, run } from "../../../../lab/command";
import { scratchFolder } from "../../../../support/cluster-file";
import { awkwardText, fc } from "../../../../support/property";

const look = async (...watched) => parseOsState(await must(["sh", "-euc", DESCRIBE.text], { input: listOf(watched) }));

test("each kind of thing at a path is told apart, and a secret's content stays on the machine", async () => {
  const folder = scratchFolder();
  const [odd, secret, link, empty] = [` it's "$(a)" * \\n `, "secret", "link", "empty"].map((name) =>
    join(folder, name),
  );
  writeFileSync(odd, "a\0\r\n", { mode: 0o640 });
  writeFileSync(secret, "hunter2");
  writeFileSync(empty, "");
  symlinkSync("nowhere", link);
  const paths = [odd, link, folder, `${odd}/below`, `${folder}/a/b`, empty];
  const state = await look(
    `secret ${secret}`,
    ...paths.map((path) => `file ${path}`),
    "sysctl kernel.ostype",
    "sysctl kernel.none",
  );
  expect(paths.map((path) => state.path(path).type)).toEqual(["file", "link", "other", "blocked", "missing", "file"]);
  expect(state.path(odd)).toMatchObject({ mode: "640", text: "a\0\r\n" });
  expect(state.path(empty).text).toBe("");
  expect(state.path(secret)).toMatchObject({ digest: sha256("hunter2"), bytes: undefined });
  expect(["kernel.ostype", "kernel.none", "not.asked"].map(state.sysctl)).toEqual(["Linux", null, undefined]);
});

test("a file, a link and the lack of either are put back, and so are the folders", async () => {
  const folder = scratchFolder();
  const [file, link, fresh] = ["file", "link", "new/deep/file"].map((name) => join(folder, name));
  writeFileSync(file, "before", { mode: 0o604 });
  symlinkSync("nowhere", link);
  mkdirSync(join(folder, "copies"));
  const each = (step) => [file, link, fresh].map((path, at) => step(join(folder, "copies", `${at}`), path));
  const keep = each((copy, path) => sh`keep ${copy} ${path}`);
  const replace = each((_, path) => sh`mkdir -p "$(dirname ${path})"; rm -f ${path}; echo after > ${path}`);
  const back = each((copy, path) => sh`put_back ${copy} ${path}`);
  const script = lines(COPY_FUNCTIONS, keep, replace, keep, back, sh`remove_made`);
  await must(["sh", "-euc", script.text.replaceAll(OS, join(folder, "copies"))]);
  expect([readFileSync(file, "utf8"), lstatSync(file).mode & 0o777]).toEqual(["before", 0o604]);
  expect([lstatSync(link).isSymbolicLink(), existsSync(join(folder, "new"))]).toEqual([true, false]);
});

test("a copy that fails half-way leaves the file whole, and says so", async () => {
  const folder = scratchFolder();
  const [file, copy] = ["file", "copy"].map((name) => join(folder, name));
  writeFileSync(file, "x".repeat(9000));
  const script = lines(
    COPY_FUNCTIONS,
    sh`keep ${copy} ${file}; echo new > ${file}; trap '' XFSZ; ulimit -f 1; put_back ${copy} ${file}`,
  );
  const { code, stderr } = await run(["sh", "-c", script.text]);
  expect([code, stderr, readFileSync(file, "utf8")]).toEqual([
    1,
    expect.stringContaining("could not be put back"),
    "new\n",
  ]);
  expect(readdirSync(folder).sort()).toEqual(["copy", "file"]);
});

test("Airlock's lines win in /etc/hosts, and taking them out gives the file back", () => {
  const theirs = fc
    .array(fc.oneof(awkwardText, fc.constant("192.0.2.9 other NTP.site # x")))
    .map((rows) => rows.join("\n"));
  fc.assert(
    fc.property(theirs, (text) => {
      const changed = withBlock(withBlock(text, ["192.0.2.1 old"]), ["192.0.2.2 ntp.site"]);
      expect([addressIn(changed, "ntp.site", 4), addressIn(changed, "old", 4)]).toEqual(["192.0.2.2", undefined]);
      expect(withBlock(changed, [])).toBe(text);
    }),
  );
});

test("a block whose last line was deleted takes none of the owner's lines with it", () => {
  const broken = withBlock("127.0.0.1 localhost\n", ["192.0.2.2 a"]).replace(/# END.*\n/, "");
  expect(withBlock(withBlock(broken, ["192.0.2.2 a"]), [])).toContain("127.0.0.1 localhost\n");
});

test.each([
  ["600", { mode: "644" }, true],
  ["400", { mode: "600" }, true],
  ["700", { mode: "755" }, true],
  ["644", { mode: "755" }, false],
  ["200", { mode: "600" }, false],
  ["664", { mode: "644" }, false],
  ["4755", { mode: "755" }, false],
  ["440", { mode: "640", group: "registry" }, true],
  ["600", { mode: "640", group: "registry" }, false],
  ["600", { mode: "644", isPublic: true }, false],
  ["600", { mode: "644", exact: true }, false],
])("mode %s for %j is harmless: %s", (found, options, harmless) => {
  expect(isHarmlessMode(found, textFile("/a", "", options))).toBe(harmless);
});
