import { copyFileSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { stringify } from "yaml";
import { Lab, type Spec } from "../lab/lab";
import { installPlugins } from "../lab/operator/plugins";
import { expectClean, fails, on, UP, up } from "../support/stack";

// Two clusters in one stack. The tests run in order, each from where the last one ended.

let lab: Lab;
const at = (name: string) => join(lab.folder, name);

async function addCluster(name: string, host: string, kubernetesVersion: string, more: Spec = {}) {
  const controlPlanes = [{ name: "cp1", address: lab.address(host), taints: [] }];
  const spec = { ...lab.spec(), name, bundle: `${name}.bundle`, controlPlanes, ...more };
  spec.images.prune = true;
  lab.writeSpec(await lab.atVersions({ kubernetesVersion }, spec));
  await lab.bundle({ PATH: `${lab.home}/bin:${process.env.PATH}` });
  copyFileSync(at("cluster.yaml"), at(`${name}.yaml`));
}

/** A chart whose one object is a Pod that runs as a hook. */
function writeChart(script: string) {
  const metadata = { name: "check", annotations: { "helm.sh/hook": "post-install,post-upgrade" } };
  const containers = [{ name: "check", image: lab.busybox, command: ["sh", "-c", script] }];
  mkdirSync(at("check/templates"), { recursive: true });
  writeFileSync(at("check/Chart.yaml"), stringify({ apiVersion: "v2", name: "check", version: "1.0.0" }));
  const pod = { apiVersion: "v1", kind: "Pod", metadata, spec: { restartPolicy: "Never", containers } };
  writeFileSync(at("check/templates/check.yaml"), stringify(pod));
}

const kubectlIn = (context: string, ...args: string[]) =>
  lab.must([join(lab.home, "bin/real-kubectl"), "--context", context, ...args], {
    env: { KUBECONFIG: `${at("paint.conf")}:${at("press.conf")}` },
  });

beforeAll(async () => {
  lab = await Lab.start({ name: "one-stack", hosts: ["mirror", "cp1", "cp2"] });
  await installPlugins(lab.home);
  copyFileSync(join(__dirname, "one-stack-program.js"), at("stack.js"));
  writeChart("echo first");
  await addCluster("press", "cp2", "1.33.4");
  await addCluster("paint", "cp1", "1.34.3", { addons: [{ name: "check", chart: "check", timeout: 90 }] });
});
afterAll(() => lab?.down());

test("two clusters of two versions, whose nodes share a name, come up on one mirror", async () => {
  await up(lab);
  await expectClean(lab);
  const outputs = JSON.parse(await lab.must(["pulumi", "stack", "output", "--show-secrets", "--json"]));
  for (const name of ["paint", "press"]) writeFileSync(at(`${name}.conf`), outputs[name]);
  const versionIn = (name: string) =>
    kubectlIn(name, "get", "node/cp1", "-o", "jsonpath={.status.nodeInfo.kubeletVersion}");
  expect([await versionIn("paint"), await versionIn("press")]).toEqual([
    expect.stringContaining("1.34.3"),
    expect.stringContaining("1.33.4"),
  ]);
});

test("a hook that is a Pod runs again for a new chart, and one that fails stops the run until it is mended", async () => {
  writeChart("exit 3");
  expect(await fails(lab, UP)).toMatch(/paint:default\/check[\s\S]*exit code 3/);
  writeChart("echo mended");
  await up(lab);
  expect(await kubectlIn("paint", "logs", "check")).toBe("mended\n");
});

test("a cluster that leaves the program is reset, and takes along only the images that the other does not need", async () => {
  rmSync(at("press.yaml"));
  const output = await up(lab);
  expect(output).toMatch(/pruned \S+kube-apiserver:v1.33.4/);
  expect(output).not.toMatch(/pruned \S+(busybox|1\.34\.3)/);
  await on(lab, "cp2", "test ! -e /etc/kubernetes/admin.conf");
  await expectClean(lab);
});
