import { readdirSync, readFileSync } from "node:fs";
import { join, posix } from "node:path";
import ts from "typescript";
import { expect, test } from "vitest";
import { run } from "../lab/command";
import { checkout } from "../support/cluster-file";

const LAYERS = [
  "spec",
  "images",
  "addons",
  "render",
  "oci",
  "bundle",
  "ssh",
  "node",
  "review",
  "resources",
  "components",
  "provider",
  "cli",
];
const layerOf = (path: string) => path.split("/")[0] ?? "";

const files = readdirSync(join(checkout, "src"), { recursive: true, encoding: "utf8" })
  .map((path) => path.replaceAll("\\", "/"))
  .filter((path) => path.endsWith(".ts") && path !== "index.ts");
const imports = files.flatMap((file) => {
  const { importedFiles } = ts.preProcessFile(readFileSync(join(checkout, "src", file), "utf8"), true, true);
  return importedFiles.map(({ fileName }) => ({ file, name: fileName }));
});
const layersImporting = (pattern: RegExp) =>
  new Set(imports.filter(({ name }) => pattern.test(name)).map(({ file }) => layerOf(file)));

test("imports point only up the list of layers", () => {
  expect(new Set(files.map(layerOf))).toEqual(new Set(LAYERS));
  const rank = (path: string) => LAYERS.indexOf(layerOf(path));
  const local = imports.filter(({ name }) => name.startsWith("."));
  expect(local.filter(({ file, name }) => rank(posix.join(file, "..", name)) > rank(file))).toEqual([]);
  expect(local.filter(({ file, name }) => /^(index|\.\/?)$/.test(posix.join(file, "..", name)))).toEqual([]);
});

test("only the components and the provider know Pulumi, and only the provider its protocol", () => {
  expect(layersImporting(/^@pulumi\//)).toEqual(new Set(["components", "provider"]));
  expect(layersImporting(/^(@pulumi\/pulumi\/proto|@grpc\/|google-protobuf)/)).toEqual(new Set(["provider"]));
});

test("the provider starts without the packages that only a change needs", async () => {
  const script = 'require("./dist/provider/main.js"); console.log(Object.keys(require.cache).join("\\n"))';
  const { stdout } = await run([process.execPath, "-e", script], { cwd: checkout });
  expect(stdout).toContain("ssh2");
  expect(stdout.match(/node_modules.(zod|tar-stream|@peculiar)\b/g)).toBeNull();
});

test("a program loads no SSH client and neither peer", async () => {
  const script = 'require("./dist"); console.log(Object.keys(require.cache).join("\\n"))';
  const { stdout } = await run([process.execPath, "-e", script], { cwd: checkout });
  expect(stdout).toContain("zod");
  expect(stdout.match(/node_modules.(ssh2|@pulumi.(kubernetes|docker))\b/g)).toBeNull();
});

test("the package, the command and the provider load where require cannot load an ES module", async () => {
  // Early releases of Node 20 behave so, and lack the flag.
  const flag = "--no-experimental-require-module";
  const flags = process.allowedNodeEnvironmentFlags.has(flag) ? [flag] : [];
  // Some packages are required only on first use, so loading the entry points alone would miss them.
  const { dependencies } = JSON.parse(readFileSync(join(checkout, "package.json"), "utf8"));
  const modules = ["./dist/index.js", "./dist/cli/main.js", "./dist/provider/main.js", ...Object.keys(dependencies)];
  const imported = "age-encryption";
  const required = JSON.stringify(modules.filter((name) => name !== imported));
  const script = `for (const name of ${required}) require(name); import("${imported}")`;
  expect(await run([process.execPath, ...flags, "-e", script], { cwd: checkout })).toMatchObject({ code: 0 });
});
