import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, type Spec } from "../lab/lab";
import { editSpec, expectClean, fails, kubectl, on, preview, succeeds, UP, up } from "../support/stack";
import { kubeletStarts, poolStack } from "./kubelets";

// The tests run in order, each from where the last one ended. w3 is in the pool of another stack.

const HOSTS = ["cp1", "w1", "w2", "w3"];
const SWAP_GUARD = "/etc/systemd/system/kubelet.service.d/90-airlock-swap.conf";
let lab: Lab;
let line: Lab;
let spec: Spec;
const edit = (change: () => unknown) => editSpec(lab, change, spec);

/** One setting, as each running kubelet has it. */
const running = (field: string) =>
  Promise.all(
    HOSTS.map(async (host) => {
      const answer = await lab.must(["kubectl", "get", "--raw", `/api/v1/nodes/${host}/proxy/configz`]);
      return JSON.parse(answer).kubeletconfig[field];
    }),
  );

async function restartedBy(work: () => Promise<unknown>) {
  const before = await kubeletStarts(lab, HOSTS);
  await work();
  const after = await kubeletStarts(lab, HOSTS);
  return HOSTS.filter((_, index) => before[index] !== after[index]);
}

beforeAll(async () => {
  lab = await Lab.start({ name: "kubelets", hosts: HOSTS, kubernetesVersion: "1.33.4" });
  const pool = await poolStack(lab, ["w3"]);
  line = pool.stack;
  pool.configure({
    kubelet: { maxPods: 33, podPidsLimit: 3000 },
    nodes: [{ name: "w3", kubelet: { podPidsLimit: 4000 } }],
  });
  spec = editSpec(lab, (edited) => {
    Object.assign(edited, { mirror: undefined, allowPools: true, poolsApproveCertificates: true });
    edited.workers.pop();
    edited.kubelet.podPidsLimit = 2000;
    edited.controlPlanes[0].kubelet = { maxPods: 41 };
    edited.workers[0].kubelet = { maxPods: 57, failSwapOn: false, evictionHard: { "memory.available": "1Mi" } };
  });
  await lab.bundle();
  await up(lab);
  await up(line);
  await up(lab);
});
afterAll(() => lab?.down());

test("each node starts with its own settings over its pool's and the cluster's, and with no other node's", async () => {
  expect(await running("maxPods")).toEqual([41, 57, 110, 33]);
  expect(await running("podPidsLimit")).toEqual([2000, 2000, 2000, 4000]);
  const shared = spec.kubelet.evictionHard;
  expect(await running("evictionHard")).toEqual([shared, { ...shared, "memory.available": "1Mi" }, shared, shared]);
  const isGuarded = async (host: string) => (await lab.ssh(host, `test -f ${SWAP_GUARD}`)).code === 0;
  expect([await isGuarded("w1"), await isGuarded("w2")]).toEqual([false, true]);
  await expectClean(lab);
  await expectClean(line);
});

test("a change restarts only the kubelet that it is for", async () => {
  edit(() => Object.assign(spec.workers[0].kubelet, { maxPods: 58, podPidsLimit: null }));
  expect((await preview(lab)).steps).toEqual(["update kubelets-workers-w1"]);
  expect(await restartedBy(() => up(lab))).toEqual(["w1"]);
  expect([await running("maxPods"), (await running("podPidsLimit"))[1]]).toEqual([[41, 58, 110, 33], -1]);
  edit(() => delete spec.controlPlanes[0].kubelet);
  expect((await preview(lab)).steps).toEqual(["update kubelets-cp1"]);
  edit(() => Object.assign(spec.controlPlanes[0], { kubelet: { maxPods: 41 } }));
});

test("an edit by hand is drift, and is repaired to the node's own value", async () => {
  await on(lab, "w1", "sed -i 's/^maxPods: .*/maxPods: 110/' /var/lib/kubelet/config.yaml; systemctl restart kubelet");
  expect((await preview(lab)).drift).toMatchObject({ "w1: /var/lib/kubelet/config.yaml maxPods": "110 => 58" });
  expect(await restartedBy(() => up(lab))).toEqual(["w1"]);
  expect(await running("maxPods")).toEqual([41, 58, 110, 33]);
});

test("an unknown field is a warning with its place, given once", async () => {
  edit(() => Object.assign(spec.workers[1], { kubelet: { maxPod: 5 } }));
  const output = await succeeds(lab, ["preview"]).finally(() => edit(() => delete spec.workers[1].kubelet));
  console.log(output.slice(output.indexOf("Diagnostics")));
  expect(output).toContain('workers[1].kubelet.maxPod: unknown field of the kubelet; did you mean "maxPods"?');
  expect(output).not.toContain("nodes[1]");
});

test("signed certificates are turned on in the running cluster, past a setting that breaks a node and is rolled back", async () => {
  edit(() => {
    spec.kubelet.serverTLSBootstrap = true;
    spec.apiServer = { extraArgs: { "kubelet-certificate-authority": "/etc/kubernetes/pki/ca.crt" } };
    spec.workers[0].kubelet.cpuManagerPolicy = "unheard-of";
  });
  const output = await fails(lab, UP).finally(() => edit(() => delete spec.workers[0].kubelet.cpuManagerPolicy));
  console.log(output.slice(output.indexOf("Diagnostics")));
  expect(output).toMatch(
    /w1: the kubelet keeps exiting. It was rolled back, and is healthy again\s+cause: .*unheard-of/,
  );
  await up(lab);
  await up(line);
  // The API server now verifies each kubelet that it asks.
  expect(await running("serverTLSBootstrap")).toEqual([true, true, true, true]);
  await expectClean(lab);
  await expectClean(line);
});

test("an upgrade keeps each node's settings, and its certificate", async () => {
  lab.writeSpec(await lab.atVersions({ kubernetesVersion: "1.34.3" }, spec));
  await lab.bundle();
  await up(lab);
  await up(line);
  const { items } = await kubectl(lab, "get", "nodes");
  expect(items.map(({ status }) => `${status.nodeInfo.kubeletVersion.slice(0, 7)} ${status.capacity.pods}`)).toEqual(
    [41, 58, 110, 33].map((pods) => `v1.34.3 ${pods}`),
  );
  expect(await running("podPidsLimit")).toEqual([2000, -1, 2000, 4000]);
  await expectClean(lab);
});
