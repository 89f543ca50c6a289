import {
  copyFileSync,
  cpSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { checkout } from "../lab/cache";
import { must } from "../lab/command";
import { Lab, type Spec } from "../lab/lab";
import { buildPlugins, installPlugins } from "../lab/operator/plugins";
import { checkPods } from "../lab/pods";
import { pythonWithPulumi } from "../lab/sources/conda";
import { eventually } from "../lab/wait";
import { airlock, DESTROY, expectClean, expectReady, fails, kubectl, on, succeeds, UP, up } from "../support/stack";

// Several projects on one site. The tests run in order, each from where the last one ended.

let lab: Lab;
let site: Lab;

/** The lab, as seen from another project's folder. */
function project(name: string): Lab {
  const folder = join(lab.home, name);
  mkdirSync(folder, { recursive: true });
  const spawn = (argv, options = {}) =>
    lab.spawn(argv, { cwd: folder, ...options, env: { KUBECONFIG: join(folder, "kubeconfig"), ...options.env } });
  return Object.assign(Object.create(lab), { folder, spawn });
}

const at = ({ folder }: Lab, name: string) => join(folder, name);

/** As a new user would, on the connected side. */
async function install(into: Lab, source: string, program: string) {
  await must(["npm", "init", "--yes"], { cwd: into.folder });
  await must(["npm", "install", "--no-audit", "--prefer-offline", source, "@pulumi/pulumi@3.248.0"], {
    cwd: into.folder,
  });
  expect(readdirSync(at(into, "node_modules/@pulumi"))).toEqual(["pulumi"]);
  await into.must(["npx", "--no", "airlock", "init"]);
  expect(await succeeds(into, ["preview"])).toContain("This is a draft");
  copyFileSync(join(__dirname, "reuse", program), at(into, program));
  const settings = parse(readFileSync(at(into, "Pulumi.yaml"), "utf8"));
  writeFileSync(at(into, "Pulumi.yaml"), stringify({ ...settings, main: program }));
}

function specOf(name: string, host: string, more: object = {}): Spec {
  const controlPlanes = [{ name: "cp1", address: lab.address(host), taints: [] }];
  return { ...lab.spec(), name, bundle: `${name}.bundle`, controlPlanes, workers: [], ...more };
}

beforeAll(async () => {
  lab = await Lab.start({ name: "reuse", hosts: ["mirror", "cp1", "cp2", "w1"] });
  await installPlugins(lab.home);
  site = project("site");
});
afterAll(() => lab?.down());

test("the tarball passes publint, is under 2 MB, and builds a cluster from CommonJS with neither peer", async () => {
  const name = (await must(["npm", "pack", "--ignore-scripts", "--pack-destination", lab.home], { cwd: checkout }))
    .trim()
    .split("\n")
    .at(-1);
  const tarball = join(lab.home, name);
  expect(statSync(tarball).size).toBeLessThan(2e6);
  await must([join(checkout, "node_modules/.bin/publint"), "run", "--strict", tarball]);
  await install(site, tarball, "one.js");
  writeFileSync(at(site, "a.yaml"), stringify({ apiVersion: "v1", kind: "Namespace", metadata: { name: "a" } }));
  site.writeSpec(specOf("one", "cp1", { addons: [{ name: "a", manifest: "a.yaml" }] }));
  expect(await fails(site, ["preview"])).toMatch(/needs the package @pulumi\/kubernetes[\s\S]*npm install/);

  site.writeSpec(specOf("one", "cp1", { allowPools: true }));
  await site.bundle();
  await succeeds(site, ["up", "--yes"]);
  await site.saveKubeconfig();
  await expectReady(site, ["cp1"]);
  await expectClean(site);
});

describe("another stack", () => {
  let line: Lab;
  const asPool = async (...args: string[]) => {
    const { poolToken } = JSON.parse(
      await site.must(["pulumi", "stack", "output", "poolAccess", "--show-secrets", "--json"]),
    );
    const config = parse(readFileSync(at(site, "kubeconfig"), "utf8"));
    config.users[0].user = { token: poolToken };
    writeFileSync(at(line, "kubeconfig"), stringify(config));
    return (await line.run(["kubectl", ...args])).stderr;
  };

  test("joins a worker and deploys on it, and the first stack then routes to it", async () => {
    line = project("line");
    cpSync(join(checkout, "examples/two-stacks/line"), line.folder, {
      recursive: true,
      filter: (path) => !path.endsWith("node_modules"),
    });
    mkdirSync(at(line, "node_modules"));
    symlinkSync(checkout, at(line, "node_modules/pulumi-airlock"));
    symlinkSync(join(checkout, "node_modules/@pulumi"), at(line, "node_modules/@pulumi"));
    const { ssh, runtime } = lab.spec();
    const program = readFileSync(at(line, "index.ts"), "utf8")
      .replace(/ssh: .*/, `ssh: ${JSON.stringify(ssh)}, runtime: ${JSON.stringify(runtime)},`)
      .replace("192.0.2.31", lab.address("w1"))
      .replace("busybox:1.37", lab.busybox)
      .replace("nodeSelector", "terminationGracePeriodSeconds: 1, nodeSelector")
      .replaceAll("/edge.", "/one.");
    writeFileSync(at(line, "index.ts"), program);
    await line.must(["pulumi", "stack", "init", "site"]);
    expect(await succeeds(line, ["up", "--yes"])).toContain("once pulumi up has run in site/site");
    await expectClean(line);
    await expectReady(site, ["cp1", "paint1"]);
    expect((await kubectl(site, "get", "daemonsets")).items[0].status.numberReady).toBe(1);

    expect(await airlock(site, ["drift"])).toMatchObject({
      code: 2,
      output: expect.stringContaining("route to 10.244.255.0/24"),
    });
    await up(site);
    await expectClean(site);
    expect(await checkPods(site, { nodes: ["cp1", "paint1"] })).toHaveLength(6);
  });

  test("has a login that reaches no Secret, no kubelet and no node of the first stack", async () => {
    await site.must(["kubectl", "delete", "validatingadmissionpolicybinding/airlock-pools"]);
    expect(await up(site)).toContain("the pools' ValidatingAdmissionPolicyBinding");
    const minting = ["create", "secret", "generic", "x", "-n", "kube-system"];
    expect(await asPool(...minting)).toContain("may handle no Secret but a join token");
    expect(await asPool("delete", "secret/airlock-pools", "-n", "kube-system")).toContain("may handle no Secret");
    expect(await asPool("cordon", "cp1")).toContain("may not change the nodes of site/site");
    for (const args of [
      ["get", "secrets", "-A"],
      ["get", "--raw", "/api/v1/nodes/cp1/proxy/pods"],
      ["run", "x", "--image=x"],
    ])
      expect(await asPool(...args)).toContain("Forbidden");
  });

  test("repairs its worker behind the gate, and its destroy takes the worker out in good order", async () => {
    await site.must(["kubectl", "label", "node/paint1", "line-"]);
    await on(
      lab,
      "w1",
      "sed -i 's|/pause:[0-9.]*|/pause:0.1|' /etc/containerd/config.toml; systemctl restart containerd",
    );
    expect(await airlock(line, ["drift"])).toMatchObject({ code: 2, output: expect.stringMatching(/label line/) });
    await up(line);
    expect((await kubectl(site, "get", "lease/airlock-gate", "-n", "kube-system")).spec.holderIdentity).toBeUndefined();
    await expectClean(line);

    await succeeds(line, DESTROY);
    await expectReady(site, ["cp1"]);
    await on(lab, "w1", "test ! -e /etc/kubernetes/kubelet.conf");
    site.writeSpec(specOf("one", "cp1"));
    await up(site);
    await eventually("the login to be revoked", 30, async () => {
      expect((await line.run(["kubectl", "get", "nodes"])).stderr).toMatch(/Unauthorized|must be logged in/);
    });
    await succeeds(site, ["preview", "--expect-no-changes"]);
  });
});

test("from a git URL and an ES module, a cluster of another version shares the mirror, and its end leaves the first's images", async () => {
  const [two, repository] = [project("two"), project("repository").folder];
  await must(["sh", "-ec", 'git ls-files -coz --exclude-standard | xargs -0 cp --parents -t "$0"', repository], {
    cwd: checkout,
  });
  await must(
    ["sh", "-ec", "git init -q; git add -A; git -c user.name=lab -c user.email=lab@lab.invalid commit -qm all"],
    { cwd: repository },
  );
  await install(two, `git+file://${repository}`, "two.mjs");
  const spec = specOf("two", "cp2", { mirror: undefined });
  spec.images.prune = true;
  two.writeSpec(await lab.atVersions({ kubernetesVersion: "1.33.4" }, spec));
  await two.bundle();
  await succeeds(two, ["up", "--yes"]);
  await two.saveKubeconfig();
  await expectClean(two);

  const env = { KUBECONFIG: `${at(site, "kubeconfig")}:${at(two, "kubeconfig")}` };
  const versionOf = async (name: string) =>
    JSON.parse(await lab.must(["kubectl", "--context", name, "get", "--raw", "/version"], { env })).gitVersion;
  expect([await versionOf("one"), await versionOf("two")]).toEqual([
    expect.stringContaining("1.34.3"),
    expect.stringContaining("1.33.4"),
  ]);
  expect(await succeeds(two, DESTROY)).toMatch(/pruned \S+kube-apiserver:v1.33.4/);
  await succeeds(site, ["preview", "--expect-no-changes"]);
  await lab.atVersions({ kubernetesVersion: "1.34.3" }, {});
  await lab.powerOff("cp1");
});

const siteCargo = () => ({ mirror: undefined, bundle: at(site, "one.bundle"), lock: at(site, "one.lock.json") });

test("a YAML program builds a cluster with an add-on, and is told of a wrong key", async () => {
  const yaml = project("yaml");
  const program = parse(readFileSync(join(checkout, "examples/yaml/Pulumi.yaml"), "utf8"));
  program.plugins.providers[0].path = join(checkout, "bin");
  program.resources.note = {
    type: "airlock:Addon",
    properties: { cluster: "${edge}", name: "note", manifest: at(site, "a.yaml") },
  };
  const write = () => writeFileSync(at(yaml, "Pulumi.yaml"), stringify(program));
  write();
  yaml.writeSpec(specOf("yaml", "cp2", siteCargo()));
  await yaml.must(["pulumi", "stack", "init", "site"]);
  await succeeds(yaml, ["up", "--yes"]);
  await yaml.saveKubeconfig();
  await expectReady(yaml, ["cp1"]);
  expect((await kubectl(yaml, "get", "namespace/a")).status.phase).toBe("Active");
  await expectClean(yaml);
  program.resources.edge.properties.images = { pullPolicy: "Sometimes" };
  write();
  expect(await fails(yaml, UP)).toContain("images.pullPolicy: must be Always or IfNotPresent or Never");
  await lab.powerOff("cp2");
});

test("a Python program builds a cluster from the separate components, through a generated SDK", async () => {
  const [python, interpreter] = [project("python"), await pythonWithPulumi("3.165.0")];
  await must([join(await buildPlugins(), "python-sdk"), join(checkout, "schema/pulumi.json"), at(python, "sdk")]);
  await must([
    interpreter,
    "-m",
    "pip",
    "install",
    "--no-index",
    "--no-deps",
    "--no-build-isolation",
    "--target",
    at(python, "lib"),
    at(python, "sdk"),
  ]);
  writeFileSync(at(python, "spec.json"), JSON.stringify(specOf("python", "w1", siteCargo())));
  const env = { PYTHONPATH: "lib", PATH: `${lab.home}/bin:${checkout}/bin:${process.env.PATH}` };
  writeFileSync(at(python, "kubeconfig"), await python.must([interpreter, join(__dirname, "reuse/parts.py")], { env }));
  await expectReady(python, ["cp1"]);
  expect(readFileSync(join(lab.home, "backend/.pulumi/stacks/python/site.json"), "utf8")).not.toContain(
    "never in the state",
  );
});
