import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { SYSTEMS } from "../../src/host/os/systems";
import { installAndReadBack, statesIn } from "../../src/host/packages/formats";
import { must, onPath, run } from "../lab/command";
import { installPackages } from "../lab/machine";

// The script that installs .rpm files, with the real rpm on a root folder of its own. The lab's hosts cover .deb.

const folder = mkdtempSync(join(tmpdir(), "airlock-rpm-"));
const root = join(folder, "root");
const env = { PATH: `${folder}/bin:${process.env.PATH}`, HOME: folder, LC_ALL: "C" };
const KERNEL = "Provides: installonlypkg(kernel)";

beforeAll(async () => {
  if (!onPath("rpmbuild")) await installPackages(["rpm"]);
  mkdirSync(join(folder, "bin"));
  const rpm = (await must(["sh", "-c", "command -v rpm"])).trim();
  writeFileSync(join(folder, "bin/rpm"), `#!/bin/sh\nexec ${rpm} --root ${root} "$@"\n`, { mode: 0o755 });
});
beforeEach(() => {
  rmSync(root, { recursive: true, force: true });
  mkdirSync(root);
});
afterAll(() => rmSync(folder, { recursive: true }));

async function build(name: string, version: string, more = "") {
  const spec = `Name: ${name}\nVersion: ${version}\nRelease: 1\nSummary: A test\nLicense: MIT\nBuildArch: noarch\n${more}\n%description\n%files\n`;
  writeFileSync(join(folder, "spec"), spec);
  await must(["rpmbuild", "-bb", "--define", `_topdir ${folder}`, join(folder, "spec")], { env });
  return join(folder, `RPMS/noarch/${name}-${version}-1.noarch.rpm`);
}

async function install(...files: string[]) {
  const { text } = installAndReadBack(SYSTEMS.find(({ extension }) => extension === ".rpm"));
  const { code, stdout, stderr } = await run(["sh", "-euc", text, "sh", ...files], { env });
  const held = (await must(["rpm", "-qa", "--qf", "%{NAME} %{VERSION}\\n"], { env })).trim().split("\n").sort();
  return { code, held, states: statesIn(stdout).map(({ name, state }) => `${name} ${state}`), stderr };
}

test("a package is upgraded, left alone when it is there, and never downgraded", async () => {
  const [old, next] = [await build("acme", "1.9"), await build("acme", "1.10")];
  expect(await install(old)).toMatchObject({ code: 0, held: ["acme 1.9"], states: ["acme installed"] });
  expect(await install(next)).toMatchObject({ code: 0, held: ["acme 1.10"], states: ["acme installed"] });
  expect(await install(next)).toMatchObject({ code: 0, held: ["acme 1.10"], states: ["acme installed"] });
  expect(await install(old)).toMatchObject({ code: 0, held: ["acme 1.10"], states: ["acme later"] });
});

test("a missing dependency changes nothing", async () => {
  await install(await build("acme", "1"));
  const result = await install(await build("acme", "2", "Requires: libacme"));
  expect(result.code).not.toBe(0);
  expect(result).toMatchObject({ held: ["acme 1"], stderr: expect.stringContaining("Failed dependencies") });
});

test("a kernel is installed beside the old one, after what it needs or before what needs it", async () => {
  await install(await build("kernel", "1", KERNEL), await build("firmware", "1"));
  const second = [await build("kernel", "2", `${KERNEL}\nRequires: firmware >= 2`), await build("firmware", "2")];
  const states = ["kernel installed", "firmware installed"];
  expect(await install(...second)).toMatchObject({ code: 0, held: ["firmware 2", "kernel 1", "kernel 2"], states });
  expect(await install(...second)).toMatchObject({ code: 0, states });
  const third = await install(await build("driver", "1", "Requires: kernel = 3"), await build("kernel", "3", KERNEL));
  expect(third).toMatchObject({ code: 0, held: ["driver 1", "firmware 2", "kernel 1", "kernel 2", "kernel 3"] });
});
