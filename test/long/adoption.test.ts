import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, type Spec } from "../lab/lab";
import { checkPods } from "../lab/pods";
import {
  apply,
  DESTROY,
  editSpec,
  expectClean,
  expectReady,
  fails,
  nodeUids,
  on,
  plannedPods,
  readNote,
  startOf,
  succeeds,
  systemPods,
  UP,
  up,
  writeNote,
} from "../support/stack";
import { buildPlainCluster } from "./plain-cluster";
import { lonePod } from "./web";

// The tests run in order, each from where the last one ended.

let lab: Lab;
let spec: Spec;
let uids: string[];
const edit = (change: (spec: Spec) => unknown) => editSpec(lab, change, spec);

function editProgram(from: string, to: string) {
  const file = join(lab.folder, "stack.js");
  writeFileSync(file, readFileSync(file, "utf8").replace(from, to));
}

beforeAll(async () => {
  lab = await Lab.start({ name: "plain", hosts: ["mirror", "cp1", "w1"] });
  spec = lab.spec();
  edit(() => Object.assign(spec.runtime, { source: "host" }));
  await lab.bundle();
  await buildPlainCluster(lab, spec);
  await writeNote(lab, "from before");
  await apply(lab, lonePod("app", "w1", lab.busybox), lonePod("stranger", "w1", "team/by-hand:1"));
  await lab.must(["kubectl", "wait", "pod/app", "--for=condition=Ready", "--timeout=120s"]);
  uids = await nodeUids(lab);
});
afterAll(() => lab?.down());

test("a cluster of plain kubeadm is adopted only on request, and not while a workload could no longer pull", async () => {
  expect(await fails(lab, UP)).toContain("set adopt: true");
  edit(() => Object.assign(spec, { adopt: true }));
  expect(await fails(lab, UP)).toContain("once adopted, it could not pull team/by-hand:1 (default/stranger)");
  edit(() => Object.assign(spec, { ignoreHostChecks: ["workloads"], network: { serviceCidr: "10.100.0.0/16" } }));
  const said = await fails(lab, ["preview"]);
  expect(said).toContain("network.serviceCidr is 10.96.0.0/12, and the spec says 10.100.0.0/16");
  expect(said).toContain("set network.cni: none");
  await on(lab, "w1", "test ! -e /var/lib/airlock");
});

test("preview shows what differs from the spec, and no more", async () => {
  edit(() => Object.assign(spec, { network: { cni: "none" } }));
  const shown = await succeeds(lab, ["preview"]);
  expect(shown).toMatch(/kube-apiserver.yaml --event-ttl\s+found: +3h\s+wanted: +kubeadm's default/);
  expect(shown).toMatch(/w1: \/var\/lib\/kubelet\/config.yaml maxPods\s+found: +77/);
  expect(shown).toMatch(/w1: \/etc\/containerd\/config.toml .*sandbox_image/);
  expect(shown).toContain("apiserver.crt name api.plain.test");
  expect(shown).toContain("kube-system Deployment/coredns image");
  expect(shown.match(/\.yaml --\S+|config.yaml \w+|ConfigMap\/kube-proxy \S+/g)?.sort()).toEqual([
    ".yaml --event-ttl",
    "config.yaml maxPods",
    "config.yaml maxPods",
  ]);
});

test("up takes it over with no reset, and its pods run on", async () => {
  const started = () => on(lab, "w1", "pgrep -f '^sleep 9999'");
  const before = await started();
  await lab.must(["kubectl", "delete", "pod/stranger"]);
  expect(await up(lab)).toMatch(/before the adoption is in cp1:[\s\S]*It was verified/);
  expect([await nodeUids(lab), await started(), await readNote(lab)]).toEqual([uids, before, "from before"]);
  expect(await systemPods(lab)).toEqual(await plannedPods(lab, "IfNotPresent"));
  expect(await on(lab, "w1", "readlink /proc/$(pgrep -x kubelet)/exe")).toBe("/usr/local/bin/kubelet");
  expect(await checkPods(lab, { pullPolicy: "Always" })).toHaveLength(2);
  await expectClean(lab);
});

test("protect refuses a removal and a destroy, and retainOnDelete leaves the machines as they are", async () => {
  editProgram("spec.name, spec)", "spec.name, spec, { protect: true })");
  await up(lab);
  lab.writeSpec({ ...spec, workers: [] });
  expect(await fails(lab, UP)).toContain("protected");
  expect(await fails(lab, DESTROY)).toContain("protected");
  lab.writeSpec(spec);
  editProgram("protect: true", "protect: false, retainOnDelete: true");
  await up(lab);
  lab.writeSpec({ ...spec, workers: [] });
  expect(await succeeds(lab, ["preview"])).not.toContain("leaves the cluster");
  lab.writeSpec(spec);
  await lab.saveKubeconfig();
  await succeeds(lab, DESTROY);
  await expectReady(lab, ["cp1", "w1"]);
});

test("with its state lost, and under another parent, the stack takes the cluster back and restarts no node", async () => {
  const starts = () => Promise.all(["cp1", "w1"].map((host) => startOf(lab, host, "kubelet")));
  const before = await starts();
  const parent = 'new (require("@pulumi/pulumi").ComponentResource)("site:index:Site", "site")';
  editProgram("protect: false, retainOnDelete: true", `parent: ${parent}`);
  await up(lab);
  editProgram(`parent: ${parent}`, "");
  await up(lab);
  expect([await nodeUids(lab), await starts()]).toEqual([uids, before]);
  expect(await checkPods(lab, { pullPolicy: "Always" })).toHaveLength(2);
  await expectClean(lab);
});
