import { cpSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import manifest from "../../package.json";
import { cached, checkout } from "../lab/cache";
import { must } from "../lab/command";
import { Lab } from "../lab/lab";
import { newest } from "../lab/upstream/binaries";
import { HOSTS, testMainJob } from "../support/main-job";
import { DESTROY, expectClean, on, succeeds } from "../support/stack";

// The story on the newest of everything: the Pulumi CLI, its SDK, containerd and the registry.

const SDK = "3.279.0";
let lab: Lab;

beforeAll(async () => {
  const packages = Object.entries({ ...manifest.dependencies, "@pulumi/pulumi": SDK }).map(
    ([name, range]) => `${name}@${range}`,
  );
  const modules = await cached("newest-sdk", packages, (folder) =>
    must(["npm", "install", "--ignore-scripts", "--prefix", folder, ...packages]),
  );
  lab = await Lab.start({ name: "current", hosts: HOSTS, pulumi: "current", ...newest });
  // Copies, since through a link Node would find the checkout's own SDK.
  for (const part of ["bin", "dist", "package.json", "node_modules"]) rmSync(join(lab.folder, part));
  for (const part of ["bin", "dist", "package.json"])
    cpSync(join(checkout, part), join(lab.folder, part), { recursive: true });
  symlinkSync(join(modules, "node_modules"), join(lab.folder, "node_modules"));
  await lab.bundle();
});
afterAll(() => lab?.down());

test("the lab has the newest CLI and SDK", async () => {
  expect(await lab.must(["pulumi", "version"])).toContain("3.277.0");
  expect(
    await lab.must([
      "node",
      "-p",
      "require('./dist'); Object.keys(require.cache).find((path) => path.includes('@pulumi'))",
    ]),
  ).toContain("newest-sdk");
});

testMainJob(() => lab);

test("containerd 2 runs with the planned sandbox image", async () => {
  expect(await on(lab, "w1", "containerd --version; containerd config dump")).toMatch(
    /v?2\.3\.8[\s\S]*sandbox = '10.77.0.5:5000\/registry.k8s.io\/pause:/,
  );
});

test("Distribution 3 serves an index under its upstream digest, though it has one platform alone", async () => {
  const { images } = JSON.parse(readFileSync(join(lab.folder, "current.lock.json"), "utf8"));
  const { digest, sourceDigest } = images.find(({ role }) => role === "extra");
  const tags = "/var/lib/airlock-registry/docker/registry/v2/repositories/docker.io/library/busybox/_manifests/tags";
  expect(await on(lab, "mirror", `cat ${tags}/*/current/link`)).toBe(sourceDigest);
  expect(digest).not.toBe(sourceDigest);
});

test("drift is repaired from a saved plan, and by up --refresh", async () => {
  const env = { PULUMI_EXPERIMENTAL: "true" };
  await on(lab, "w2", "chmod 666 /etc/containerd/config.toml");
  await succeeds(lab, ["preview", "--save-plan", "plan.json"], env);
  await succeeds(lab, ["up", "--yes", "--plan", "plan.json"], env);
  await on(lab, "w1", "chmod 666 /etc/containerd/config.toml");
  await succeeds(lab, ["up", "--yes", "--refresh"]);
  await expectClean(lab);
});

test("destroy works", async () => {
  await succeeds(lab, DESTROY);
  expect(await on(lab, "w1", "ls /usr/local/bin")).toBe("");
});
