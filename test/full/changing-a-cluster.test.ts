import { copyFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, type Spec } from "../lab/lab";
import { checkPods } from "../lab/pods";
import { eventually } from "../lab/wait";
import {
  DESTROY,
  editSpec,
  expectClean,
  expectReady,
  fails,
  kubectl,
  on,
  preview,
  startOf,
  succeeds,
  UP,
  up,
} from "../support/stack";
import { interrupt, pointFor, upAfterFault } from "./interrupt";

// The tests run in order, each from where the last one ended.

let lab: Lab;
let spec: Spec;
const edit = (change: (spec: Spec) => unknown) => editSpec(lab, change, spec);
const worker = (name: string, host = name) => ({ name, address: lab.address(host) });
const uids = async () => (await kubectl(lab, "get", "nodes")).items.map(({ metadata }) => metadata.uid);
const isEmpty = async (host: string) =>
  (await on(lab, host, "find /usr/local/bin /etc/kubernetes -type f 2>/dev/null || true")) === "";

function editProgram(from: string | RegExp, to: string) {
  const file = join(lab.folder, "stack.js");
  writeFileSync(file, readFileSync(file, "utf8").replace(from, to));
}

const ctrlC = async (cue: string) => (await interrupt(lab, { fault: "Ctrl-C", cue, delay: 0 })).stdout;

beforeAll(async () => {
  lab = await Lab.start({ name: "lifecycle", hosts: ["mirror", "cp1", "w1", "w2", "w3"] });
  spec = lab.spec();
  edit(() => spec.workers.pop());
  await lab.bundle();
});
afterAll(() => lab?.down());

test("Ctrl-C during kubeadm init is answered, and the next up takes the cluster that the init went on to make", async () => {
  expect(await ctrlC("kubeadm init: ")).toContain("cancelled; a step that had started on a host runs to its end");
  await up(lab);
  await expectReady(lab, ["cp1", "w1", "w2"]);
  await on(lab, "cp1", "test ! -e /var/lib/airlock/set-aside");
});

test("renaming the component, or replacing on every change, resets nothing", async () => {
  const before = [await uids(), await startOf(lab, "w1", "kubelet")];
  editProgram("new OfflineCluster(spec.name, spec)", 'new OfflineCluster("renamed", spec)');
  await up(lab);
  const replacing =
    '{ transformations: [({ props, opts }) => ({ props, opts: { ...opts, replaceOnChanges: ["*"], deleteBeforeReplace: true } })] }';
  editProgram('"renamed", spec)', `"renamed", spec, ${replacing})`);
  await on(lab, "w1", "chmod 666 /etc/cni/net.d/10-airlock.conflist /etc/containerd/config.toml");
  expect(await up(lab)).toContain("replaced");
  editProgram(`, ${replacing}`, "");
  expect([await uids(), await startOf(lab, "w1", "kubelet")]).toEqual(before);
  await expectClean(lab);
  await checkPods(lab);
});

test("a new runtime generation is staged everywhere, then switched to one node at a time", async () => {
  edit(() => {
    spec.images.overrides = { ...spec.images.overrides, pause: { repository: "pause.test" } };
    spec.upstream = {
      ...spec.upstream,
      registries: {
        ...spec.upstream?.registries,
        "pause.test": spec.upstream?.registries["registry.k8s.io"] ?? "https://registry.k8s.io",
      },
    };
    spec.kubelet.maxPods = 99;
  });
  await lab.bundle();
  const config = (host: string) => on(lab, host, "cat /etc/containerd/config.toml");
  const { deployment } = JSON.parse(await lab.must(["pulumi", "stack", "export"]));
  const staging = deployment.resources
    .filter(({ type }) => /:(NodeRuntime|MirrorImages)$/.test(type))
    .flatMap(({ urn }) => ["--target", urn]);
  await succeeds(lab, [...UP, ...staging]);
  expect(await config("w1")).not.toContain("pause.test");
  expect(await on(lab, "w1", "ctr -n k8s.io images ls -q")).toContain("pause.test/pause:");

  expect((await preview(lab)).drift).toEqual({});
  expect(await up(lab)).toMatch(/waiting for its turn, after w[12]/);
  for (const host of ["cp1", "w1", "w2"]) {
    expect(await config(host)).toContain("5000/pause.test/pause:");
    expect(await on(lab, host, "cat /var/lib/kubelet/config.yaml")).toContain("maxPods: 99");
  }
  await expectClean(lab);
  await checkPods(lab);
});

test("a disruptive repair waits for the Lease of another run", async () => {
  const lease = (holder: string) =>
    lab.must([
      "kubectl",
      "-n",
      "kube-system",
      "patch",
      "lease/airlock-gate",
      "--type=merge",
      "-p",
      `{"spec":{"holderIdentity":${holder}}}`,
    ]);
  await lease('"another-stack"');
  await on(
    lab,
    "w1",
    "sed -i 's|/pause:[0-9.]*|/pause:0.1|' /etc/containerd/config.toml; systemctl restart containerd",
  );
  await ctrlC("another run is changing this cluster");
  expect(await on(lab, "w1", "cat /etc/containerd/config.toml")).toContain("pause:0.1");
  await lease("null");
});

test("with one worker dead, another is not changed, and other work goes on", async () => {
  await lab.powerOff("w2");
  await lab.must(["kubectl", "wait", "node/w2", "--for=condition=Ready=Unknown", "--timeout=180s"]);
  expect(await fails(lab, UP)).toMatch(
    /w1: not changed, since too much of the cluster would be down\s+cause: w2 is down/,
  );
  edit(() => Object.assign(spec, { maxUnavailable: 2, kubeProxy: { ...spec.kubeProxy, oomScoreAdj: 0 } }));
  expect(await up(lab)).toContain("Not checked. w2: cannot reach");
  await eventually("kube-proxy to be new on both living nodes", 90, async () => {
    expect((await kubectl(lab, "get", "-n", "kube-system", "ds/kube-proxy")).status.updatedNumberScheduled).toBe(2);
  });
  expect(await on(lab, "w1", "cat /etc/containerd/config.toml")).not.toContain("pause:0.1");
});

test("a dead worker is removed only when it is named as forgotten", async () => {
  edit(() => spec.workers.pop());
  expect(await fails(lab, UP)).toContain(`AIRLOCK_FORGET_HOSTS=${lab.address("w2")}`);
  await up(lab, { AIRLOCK_FORGET_HOSTS: lab.address("w2") });
  await expectReady(lab, ["cp1", "w1"]);
  await lab.wipe("w2");
});

test("adding a worker changes no other node, and the next up finishes a join that was interrupted", async () => {
  edit(() =>
    spec.workers.unshift({
      ...worker("a0", "w2"),
      labels: { line: "paint" },
      taints: [{ key: "gpu", effect: "PreferNoSchedule" }],
    }),
  );
  expect((await preview(lab)).steps).toEqual([
    "create renamed-runtime-a0",
    "create renamed-workers-a0",
    "update renamed-host-checks",
    "update renamed-pod-ranges",
    "update renamed-pod-routes",
  ]);
  await upAfterFault(lab, pointFor("join", "a0"), "w2");
  await expectReady(lab, ["a0", "cp1", "w1"]);
  const { metadata, spec: node } = await kubectl(lab, "get", "node/a0");
  expect([metadata.labels.line, node.taints]).toEqual(["paint", [{ key: "gpu", effect: "PreferNoSchedule" }]]);
  // The range of the worker that left is not handed out again.
  expect(node.podCIDR).toBe("10.244.3.0/24");
  expect(await checkPods(lab)).toHaveLength(6);
});

test("a label and a taint that leave the spec leave the Node", async () => {
  edit(() => spec.workers.splice(0, 1, worker("a0", "w2")));
  await up(lab);
  const { metadata, spec: node } = await kubectl(lab, "get", "node/a0");
  expect([metadata.labels.line, node.taints]).toEqual([undefined, undefined]);
});

test("what cannot change is refused in preview, with the reason", async () => {
  const refusals: [(spec: Spec) => unknown, RegExp][] = [
    [
      (changed) => Object.assign(changed.workers[0], { name: "b0" }),
      /b0: a node cannot change its name\s+cause: .* as a0/,
    ],
    [
      (changed) => Object.assign(changed, { network: { serviceCidr: "10.100.0.0/16" } }),
      /network.serviceCidr cannot change/,
    ],
    [(changed) => Object.assign(changed, { endpoint: "10.77.0.10" }), /endpoint cannot change/],
  ];
  for (const [change, message] of refusals) {
    editSpec(lab, change, structuredClone(spec));
    expect(await fails(lab, ["preview"])).toMatch(message);
  }
  lab.writeSpec(spec);
});

test("another machine under an old name is a replacement, and the old one is emptied", async () => {
  edit(() => spec.workers.splice(0, 1, worker("a0", "w3")));
  expect((await preview(lab)).steps).toContain("replace renamed-workers-a0");
  await up(lab);
  expect((await kubectl(lab, "get", "node/a0")).status.addresses[0].address).toBe(lab.address("w3"));
  expect(await isEmpty("w2")).toBe(true);
  expect(await checkPods(lab)).toHaveLength(6);
});

test("a worker that was wiped is built again, from a machine whose clock is an hour behind", async () => {
  await lab.wipe("w3");
  const behind = "const{now}=Date;Date.now=()=>now()-3600000";
  await up(lab, { NODE_OPTIONS: `--import=data:text/javascript,${behind}` });
  await expectClean(lab);
  expect(await checkPods(lab, { pullPolicy: "Always" })).toHaveLength(6);
});

test("a worker that leaves the spec is drained, removed and emptied, with the newest login", async () => {
  const moved = join(lab.folder, "moved-key");
  copyFileSync(lab.privateKeyFile, `${moved}-old`);
  edit(() => Object.assign(spec.ssh, { privateKeyFile: `${moved}-old` }));
  await up(lab);
  rmSync(`${moved}-old`);
  edit(() => Object.assign(spec.ssh, { privateKeyFile: lab.privateKeyFile }) && spec.workers.shift());
  expect(await up(lab)).toContain("draining a0");
  await expectReady(lab, ["cp1", "w1"]);
  expect(await isEmpty("w3")).toBe(true);
  await expectClean(lab);
});

test("another stack takes the machines only with adopt, and the first can then no longer reset them", async () => {
  const before = await uids();
  await succeeds(lab, ["stack", "init", "second"]);
  expect(await fails(lab, ["preview"])).toMatch(
    /another stack manages this machine\s+cause: it is stamped by airlock-cluster\/dev/,
  );
  edit(() => Object.assign(spec, { adopt: true }));
  editSpec(lab, (changed) => Object.assign(changed, { network: { podCidr: "10.200.0.0/16" } }), structuredClone(spec));
  expect(await fails(lab, ["preview"])).toContain("network.podCidr cannot change from 10.244.0.0/16");
  lab.writeSpec(spec);
  await up(lab);
  expect(await succeeds(lab, ["preview", "--stack", "dev"])).toContain("so pulumi up takes it back");
  expect(await succeeds(lab, [...DESTROY, "--stack", "dev"])).toContain("w1: left as it is");
  await succeeds(lab, ["stack", "select", "second"]);
  await expectClean(lab);
  await lab.saveKubeconfig();
  expect(await uids()).toEqual(before);
});
