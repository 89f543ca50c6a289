import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab } from "../lab/lab";
import { checkPods } from "../lab/pods";
import { editSpec, expectClean, expectReady, preview, succeeds } from "../support/stack";

// On Kubernetes 1.31, as root, from a plain-HTTP mirror with open pulls that the operator reaches only through SSH.

let lab: Lab;

beforeAll(async () => {
  lab = await Lab.start({ name: "outputs", hosts: ["mirror", "cp1", "w1"], kubernetesVersion: "1.31.4" });
  copyFileSync(join(__dirname, "outputs-program.js"), join(lab.folder, "stack.js"));
  editSpec(lab, (spec) => {
    Object.assign(spec, { endpoint: lab.address("cp1") });
    Object.assign(spec.mirror, { tls: false, anonymousPull: true, via: { address: lab.address("cp1") } });
    spec.ssh.user = "root";
    Object.assign(spec.workers[0], { labels: { a: "b" }, taints: [], ssh: { port: 22 } });
  });
  await lab.closePorts("5000-5001");
  await lab.bundle();
});
afterAll(() => lab?.down());

test("a preview succeeds whichever argument is unknown", async () => {
  const output = await succeeds(lab, ["preview"], { EVERY_PATH: "1" });
  expect(output).toContain("workers.0.address-workers-w1 create");
  expect(output).toContain("network.podCidr-pod-routes create");
  expect(output).not.toContain("Not checked");
});

test("with addresses unknown, a preview shows every node, and up from its saved plan waits for a machine that is still booting", async () => {
  expect((await preview(lab)).steps).toEqual(
    expect.arrayContaining(["create late-cp1", "create late-workers-w1", "create late-mirror-registry"]),
  );
  const env = { PULUMI_EXPERIMENTAL: "true" };
  await succeeds(lab, ["preview", "--save-plan", "plan.json"], env);
  await lab.powerOff("mirror");
  const child = lab.spawn(["pulumi", "up", "--yes", "--non-interactive", "--plan", "plan.json"], { env });
  let output = "";
  let booting: Promise<void> | undefined;
  child.stdout?.on("data", (chunk) => {
    output += chunk;
    if (output.includes("waiting: mirror: cannot reach")) booting ??= lab.boot("mirror");
  });
  expect(await new Promise((resolve) => child.on("close", resolve)), output).toBe(0);
  await booting;
  await expectReady(lab, ["cp1", "w1"]);
  expect(await checkPods(lab)).toHaveLength(2);
  await expectClean(lab);
});

test("each node depends on the resource that its arguments came from", async () => {
  const { deployment } = JSON.parse(await lab.must(["pulumi", "stack", "export"]));
  const runtime = deployment.resources.find(({ urn }) => urn.endsWith("::late-runtime-w1"));
  const pool = deployment.resources.find(({ urn }) => urn === runtime.parent);
  expect([...runtime.dependencies, ...(pool.dependencies ?? [])]).toContainEqual(expect.stringMatching(/::vm$/));
});
