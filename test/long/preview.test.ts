import { copyFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, type Spec } from "../lab/lab";
import { HOSTS, NODES } from "../support/main-job";
import { airlock, DESTROY, editSpec, expectClean, fails, on, preview, startOf, succeeds, up } from "../support/stack";

// What a preview tells the person who must approve it. The tests run in order, on one cluster.

let lab: Lab;
let spec: Spec;

const edit = (change: (spec: Spec) => unknown) => editSpec(lab, change, structuredClone(spec));

/** The summary's lines, which are the last diagnostics of the stack itself. */
async function summary(env?: Record<string, string>) {
  const output = await succeeds(lab, ["preview"], env);
  const [, block = ""] = /^ {2}pulumi:pulumi:Stack .*:\n((?: {4}.*\n)+)/m.exec(output) ?? [];
  console.log(block);
  return block.split("\n").flatMap((line) => line.trim() || []);
}

beforeAll(async () => {
  lab = await Lab.start({ name: "approve", hosts: HOSTS });
  spec = lab.spec();
  await lab.bundle();
});
afterAll(() => lab?.down());

test("a first install is summed up on one screen", async () => {
  const lines = await summary();
  expect(lines.length).toBeLessThan(15);
  for (const fact of [spec.kubernetesVersion, "containerd", ...HOSTS.map((host) => lab.address(host))])
    expect(lines.join("\n")).toContain(fact);
  const whole = await succeeds(lab, ["preview", "--diff"]);
  console.log(`--diff has ${whole.split("\n").length} lines`);
  expect(whole).not.toMatch(/sha256:/);
  await up(lab);
  expect(await summary()).toEqual([]);
});

test("each edit is said once, with its hosts, and then what is disturbed in which order", async () => {
  edit((changed) => {
    changed.kubelet.maxPods = 99;
    changed.apiServer = { extraArgs: { v: "3" } };
    changed.runtime.settings.oom_score = 5;
  });
  const lines = await summary();
  expect
    .soft(lines)
    .toEqual([
      "Changes in the program:",
      "+ apiServer.extraArgs.v: 3  (cp1)",
      "+ kubelet.maxPods: 99  (cp1, w1, w2)",
      "+ runtime.settings.oom_score: 5  (cp1, w1, w2)",
      "What they disturb, in this order:",
      "1. cp1: API server restart, kubelet restart, runtime restart; alone, before the other nodes",
      "2. w1, w2: kubelet restart, runtime restart; after the control planes, 1 worker at a time",
    ]);
  for (const format of ["text", "markdown", "html"]) {
    const { code, output } = await airlock(lab, ["drift", "--format", format]);
    if (format === "text") console.log(output);
    expect([code, lines.filter((line) => !output.includes(line))]).toEqual([0, []]);
  }
});

test("all that a file of os restarts is named, and no order is promised among the nodes", async () => {
  const files = [{ path: "/etc/site.conf", content: "a", restarts: ["containerd.service", "kube-scheduler"] }];
  edit((changed) => Object.assign(changed, { os: { files } }));
  expect((await summary()).slice(-2)).toEqual([
    "2. cp1: control plane pod restart, runtime restart; each node in its turn, in any order",
    "2. w1, w2: runtime restart; each node in its turn, in any order",
  ]);
});

test("an image is named, and so is a node that leaves", async () => {
  edit((changed) => {
    changed.images.extra = [];
    changed.workers.pop();
  });
  await lab.bundle();
  const lines = await summary();
  lab.writeSpec(spec);
  await lab.bundle();
  expect(lines).toEqual(
    expect.arrayContaining([
      expect.stringMatching(/^- image \S+busybox\S+ {2}\(mirror\)$/),
      "- node w2",
      expect.stringMatching(/^\d\. w2: drain; at the end/),
    ]),
  );
});

test("a preview that is refused ends with its cause, and sums nothing up", async () => {
  edit((changed) => Object.assign(changed, { network: { podCidr: "10.200.0.0/16" } }));
  const output = await fails(lab, ["preview"]).finally(() => lab.writeSpec(spec));
  console.log(output);
  expect(output).toContain("podCidr");
  expect(output).not.toMatch(/Changes in the program|promises/);
});

test("a variable for decommissioning stops a preview, and with a wrong name deletes nothing", async () => {
  const said = await fails(lab, ["preview"], { AIRLOCK_DECOMMISSION: "airlock-cluster/dev" });
  expect(said).toContain("and this is no destroy");
  expect(await fails(lab, DESTROY, { AIRLOCK_DECOMMISSION: "approve/dev" })).toContain("does not name this stack");
  await expectClean(lab);
});

test("a refresh fails on drift as often as it is asked, and a script gets the same finding", async () => {
  await on(lab, "w2", "sysctl -w net.ipv4.ip_forward=0");
  console.log(await succeeds(lab, ["refresh", "--yes", "--diff"]));
  await fails(lab, ["refresh", "--preview-only", "--expect-no-changes"]);
  const script = 'require("./dist").reviewDrift().then((report) => console.log(JSON.stringify(report)))';
  expect(JSON.parse(await lab.must(["node", "-e", script]))).toMatchObject({
    result: "drift",
    findings: expect.arrayContaining([
      expect.objectContaining({ subject: "sysctl net.ipv4.ip_forward", nodes: ["w2"] }),
    ]),
  });
  await up(lab);
  await succeeds(lab, ["refresh", "--preview-only", "--expect-no-changes"]);
  await expectClean(lab);
});

test("a move to the separate components is explained, and with aliases replaces only the host checks", async () => {
  rmSync(join(lab.folder, "stack.js"));
  copyFileSync(join(import.meta.dirname, "moved-program.js"), join(lab.folder, "stack.js"));
  expect(await summary({ WITHOUT_ALIASES: "1" })).toContain("This stack has set up cp1, mirror, w1, w2 already:");

  const starts = () =>
    Promise.all(NODES.flatMap((host) => ["containerd", "kubelet"].map((unit) => startOf(lab, host, unit))));
  const before = await starts();
  await summary();
  expect((await preview(lab)).steps).toEqual([
    "create control-host-checks",
    "delete approve",
    "delete approve-host-checks",
    "update images-tags",
  ]);
  await up(lab);
  expect(await starts()).toEqual(before);
  expect(await on(lab, "mirror", "find /var/lib/airlock-registry -name 'claim-*' | wc -l")).toBe("1");
  await expectClean(lab);
});
