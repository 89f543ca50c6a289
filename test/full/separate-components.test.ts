import { cpSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { checkout } from "../lab/cache";
import { Lab } from "../lab/lab";
import { checkPods } from "../lab/pods";
import { HOSTS, NODES } from "../support/main-job";
import { editSpec, expectClean, expectReady, plannedPods, succeeds, systemPods } from "../support/stack";

// The operator reaches the mirror only through SSH.

let lab: Lab;

async function configure(images: object) {
  const spec = editSpec(lab, (edited) => {
    Object.assign(edited, { name: "edge", bundle: "edge.bundle.tar" });
    Object.assign(edited.images, images);
    edited.mirror.via = { address: lab.address("mirror") };
  });
  const { ssh, runtime, kubelet, kubeProxy, patches } = spec;
  const addresses = Object.fromEntries(HOSTS.map((host) => [host, lab.address(host)]));
  const site = {
    addresses,
    ssh,
    runtime,
    mirror: spec.mirror,
    images: { ...spec.images, kubernetesVersion: spec.kubernetesVersion },
    cluster: { kubelet, kubeProxy, patches },
  };
  await lab.must(["pulumi", "config", "set", "site", JSON.stringify(site)]);
}

beforeAll(async () => {
  lab = await Lab.start({ name: "example", hosts: HOSTS });
  for (const part of ["node_modules", "bin", "dist", "stack.js", "Pulumi.dev.yaml"]) rmSync(join(lab.folder, part));
  cpSync(join(checkout, "examples/components"), lab.folder, {
    recursive: true,
    filter: (path) => !path.endsWith("node_modules"),
  });
  // What npm install makes of the example's package.json.
  mkdirSync(join(lab.folder, "node_modules"));
  symlinkSync(checkout, join(lab.folder, "node_modules/pulumi-airlock"));
  for (const name of ["@pulumi", "@types"])
    symlinkSync(join(checkout, "node_modules", name), join(lab.folder, "node_modules", name));
  await lab.must(["pulumi", "stack", "init", "site"]);
  await configure({ pullPolicy: "Always" });
  await lab.closePorts("5000-5001");
  await lab.bundle();
});
afterAll(() => lab?.down());

test("the example's types check", async () => {
  expect(await lab.run([join(checkout, "node_modules/.bin/tsc"), "--noEmit", "-p", "."])).toMatchObject({
    code: 0,
    stdout: "",
  });
});

test("the separate components build the cluster from a tar, and under Always its own pods can still boot alone", async () => {
  await succeeds(lab, ["up", "--yes"]);
  await lab.saveKubeconfig();
  await expectReady(lab, NODES);
  expect(await systemPods(lab)).toEqual(await plannedPods(lab, "IfNotPresent"));
  expect(await checkPods(lab, { pullPolicy: "Always" })).toHaveLength(6);
  await expectClean(lab);
});
