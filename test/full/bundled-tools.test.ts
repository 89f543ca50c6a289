import { copyFileSync, mkdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { checkout } from "../lab/cache";
import { must } from "../lab/command";
import { Lab } from "../lab/lab";
import { hasLanguageHost } from "../lab/operator/pulumi";
import { checkPods } from "../lab/pods";
import { editSpec, on } from "../support/stack";

// w1 is the operator's machine, and has nothing but the bundle and a login. It builds Kubernetes 1.33 on cp1, which is
// its own mirror. The project has the package as users get it, from `npm pack`.

let lab: Lab;
const at = (...names: string[]) => join(lab.folder, ...names);
const launch = (command: string) => on(lab, "w1", `PULUMI_CONFIG_PASSPHRASE=site sh bundle/run ${command}`);

/** Packs files into a .tar.gz in the shape of an official download. */
async function download(name: string, files: Record<string, string>) {
  for (const [path, from] of Object.entries(files)) {
    mkdirSync(dirname(at("..", name, path)), { recursive: true });
    copyFileSync(from, at("..", name, path));
  }
  await must(["tar", "--use-compress-program", "gzip -1", "-cf", `${name}.tar.gz`, name], { cwd: at("..") });
  return at("..", `${name}.tar.gz`);
}

function pulumiFiles() {
  const folder = dirname(realpathSync(at("../bin/pulumi")));
  const files = { pulumi: join(folder, "pulumi"), "pulumi-language-nodejs": join(folder, "pulumi-language-nodejs") };
  if (hasLanguageHost(folder) && !realpathSync(files["pulumi-language-nodejs"]).endsWith(".js")) return files;
  const wrapper = '#!/bin/sh\nNODE_PATH=$HOME/airlock/kit/project/node_modules exec node "$0.js" "$@"\n';
  writeFileSync(at("../wrapper"), wrapper, { mode: 0o755 });
  return {
    ...files,
    "pulumi-language-nodejs": at("../wrapper"),
    "pulumi-language-nodejs.js": files["pulumi-language-nodejs"],
  };
}

beforeAll(async () => {
  lab = await Lab.start({ name: "kit", hosts: ["cp1", "w1"], kubernetesVersion: "1.33.4" });
  for (const part of ["bin", "dist", "node_modules"]) rmSync(at(part));
  const packed = (await must(["npm", "pack", "--silent", "--pack-destination", at("..")], { cwd: checkout })).trim();
  await must(["npm", "install", "--ignore-scripts", at("..", packed), "@pulumi/pulumi@3.248.0"], { cwd: at() });
  for (const [file, from, to] of [
    ["stack.js", '"./dist"', '"pulumi-airlock"'],
    ["Pulumi.yaml", "./bin", "./node_modules/pulumi-airlock/bin"],
  ] as const)
    writeFileSync(at(file), readFileSync(at(file), "utf8").replace(from, to));

  const operator = {
    node: { version: process.versions.node, from: await download("node", { "bin/node": process.execPath }) },
    pulumi: { version: "3.125.0", from: await download("pulumi", pulumiFiles()) },
    plugins: [{ name: "other", version: "1.0.0", from: await download("other", { README: at("stack.js") }) }],
  };
  editSpec(lab, (spec) => {
    Object.assign(spec, { bundle: "kit.bundle.tar", carry: { operator }, ssh: { user: "ops" }, workers: [] });
    Object.assign(spec, { dns: { upstreams: [lab.address("cp1")] } });
    spec.mirror.host.address = lab.address("cp1");
    spec.controlPlanes[0].taints = [];
  });
  await lab.bundle();
  await lab.ssh("w1", "mkdir bundle .ssh; tar -xC bundle", { input: readFileSync(at("kit.bundle.tar")) });
  for (const [name, file] of Object.entries({ id_ed25519: lab.privateKeyFile, known_hosts: lab.knownHostsFile }))
    await lab.ssh("w1", `cat > .ssh/${name}`, { input: readFileSync(file) });
});
afterAll(() => lab?.down());

test("a host with no Node and no Pulumi builds a cluster from the bundle alone", async () => {
  expect(await on(lab, "w1", "command -v node pulumi npm || true")).toBe("");
  expect(await launch("airlock bundle verify")).toContain("matches the digests in");
  expect(await launch("pulumi plugin ls")).toMatch(/other +resource +1.0.0/);
  await launch("pulumi stack init site");
  await launch("pulumi up --yes --skip-preview");
  expect(await launch("pulumi preview --expect-no-changes")).not.toContain("warning");
  writeFileSync(at("kubeconfig"), await launch("pulumi stack output kubeconfig --show-secrets"));
  expect(await checkPods(lab)).toHaveLength(2);
});

test("the launcher keeps an edit made at the site, and refuses a damaged program", async () => {
  await on(lab, "w1", "echo '# edited here' >> airlock/kit/project/cluster.yaml");
  expect(await launch("tail -n 1 cluster.yaml")).toBe("# edited here");
  const { files } = JSON.parse(readFileSync(at("kit.lock.json"), "utf8"));
  const blob = files.find(({ name }) => name.startsWith("node-")).digest.replace(":", "/");
  const { stderr } = await lab.ssh("w1", `echo >> bundle/blobs/${blob}; AIRLOCK_HOME=fresh sh bundle/run node`);
  expect(stderr).toContain("is damaged; copy the bundle again");
});
