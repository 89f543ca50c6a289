import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join, posix } from "node:path";
import ts from "typescript";
import { expect, test } from "vitest";
import { run } from "../lab/command";
import { checkout } from "../support/cluster-file";

const MOST_ENTRIES = 21;
/** The architecture page lists the layers, so it cannot go out of date. */
const LAYERS = [
  ...readFileSync(join(checkout, "docs/explanation/architecture.md"), "utf8").matchAll(/^\| `(\w+)\/`/gm),
].map(([, name]) => name);
const layerOf = (path: string) => path.split("/")[0] ?? "";

const listed = (folder: string) =>
  readdirSync(join(checkout, folder), { recursive: true, encoding: "utf8" }).map((path) => path.replaceAll("\\", "/"));
const files = listed("src").filter((path) => path.endsWith(".ts") && path !== "index.ts");
const textOf = (file: string) => readFileSync(join(checkout, "src", file), "utf8");
const imports = files.flatMap((file) =>
  ts.preProcessFile(textOf(file), true, true).importedFiles.map(({ fileName }) => ({ file, name: fileName })),
);
/** Those of types and those that wait for first use count too. */
const local = imports
  .filter(({ name }) => name.startsWith(".") && !name.endsWith(".json"))
  .map(({ file, name }) => {
    const path = posix.join(file, "..", name);
    return { file, target: files.includes(`${path}.ts`) ? `${path}.ts` : posix.join(path, "index.ts") };
  });
const layersImporting = (pattern: RegExp) =>
  new Set(imports.filter(({ name }) => pattern.test(name)).map(({ file }) => layerOf(file)));

test("a layer imports only from those before it", () => {
  expect(new Set(files.map(layerOf))).toEqual(new Set(LAYERS));
  const rank = (path: string) => LAYERS.indexOf(layerOf(path));
  expect(local.filter(({ file, target }) => !files.includes(target) || rank(target) > rank(file))).toEqual([]);
});

test("no imports form a circle", () => {
  const done = new Set<string>();
  const circlesFrom = (file: string, way: string[]): string[] => {
    if (way.includes(file)) return [[...way.slice(way.indexOf(file)), file].join(" -> ")];
    if (done.has(file)) return [];
    done.add(file);
    return local.filter((each) => each.file === file).flatMap(({ target }) => circlesFrom(target, [...way, file]));
  };
  expect(files.flatMap((file) => circlesFrom(file, []))).toEqual([]);
});

test("a folder has about twenty entries at most", () => {
  const folders = [...new Set(files.map(posix.dirname))];
  expect(folders.filter((folder) => readdirSync(join(checkout, "src", folder)).length > MOST_ENTRIES)).toEqual([]);
});

test("unit tests lie in the folders of the source that they test", () => {
  expect(listed("test/unit").filter((path) => !existsSync(join(checkout, "src", posix.dirname(path))))).toEqual([]);
});

test("only the entry points, and the code that reads the user's logins and secrets, look at the environment", () => {
  const inner = files.filter((file) => !/^(spec|oci|ssh|bundle|components|provider|cli)\//.test(file));
  expect(inner.filter((file) => textOf(file).includes("process.env"))).toEqual([]);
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
