import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { freeAddress } from "../lab/hosts/network";
import { Lab } from "../lab/lab";
import { checkPods } from "../lab/pods";
import { eventually } from "../lab/wait";
import {
  airlock,
  DESTROY,
  ETCDCTL,
  editSpec,
  expectClean,
  expectReady,
  fails,
  on,
  preview,
  readNote,
  succeeds,
  up,
  writeNote,
} from "../support/stack";
import { expire } from "./ageing";

// On Kubernetes 1.32, with no mirror and a virtual address. The tests run in order, each from where the last one ended.

const SECRET = { AIRLOCK_BACKUP_PASSPHRASE: "correct horse" };
let lab: Lab;

function list(names: string[], more: object = {}) {
  const controlPlanes = names.map((name) => ({ name, address: lab.address(name) }));
  editSpec(lab, (spec) => Object.assign(spec, { mirror: undefined, virtualAddress: freeAddress, controlPlanes }, more));
}

async function etcdMembers(through: string) {
  const listed = await on(lab, through, `${ETCDCTL} member list`);
  return listed
    .split("\n")
    .map((line) => line.split(", ")[2])
    .sort();
}

const holds = async (host: string) => (await on(lab, host, "ip -o address")).includes(`${freeAddress}/`);

beforeAll(async () => {
  lab = await Lab.start({ name: "planes", hosts: ["cp1", "cp2", "cp3", "cp4", "w1"], kubernetesVersion: "1.32.3" });
  list(["cp1"]);
  await lab.bundle();
});
afterAll(() => lab?.down());

test("a virtual address that is taken, or on another network, is refused", async () => {
  list(["cp1"], { virtualAddress: lab.address("cp4") });
  expect((await airlock(lab, ["doctor"])).output).toContain("a machine answers at 10.77.0.14:6443 already");
  list(["cp1"], { virtualAddress: "10.77.1.10" });
  expect((await airlock(lab, ["doctor"])).output).toContain("10.77.1.10 is not on its network");
});

test("one control plane grows to three, whose order means nothing", async () => {
  list(["cp1"]);
  await up(lab);
  await writeNote(lab, "first");
  list(["cp1", "cp2", "cp3"]);
  await up(lab);
  await expectReady(lab, ["cp1", "cp2", "cp3", "w1"]);
  expect(await etcdMembers("cp1")).toEqual(["cp1", "cp2", "cp3"]);
  list(["cp3", "cp1", "cp2"]);
  await expectClean(lab);
});

test("when the holder of the address loses power, the API answers again at that address", async () => {
  const planes = ["cp1", "cp2", "cp3"];
  const holding = await Promise.all(planes.map(holds));
  expect(holding.filter(Boolean)).toHaveLength(1);
  const holder = planes[holding.indexOf(true)];
  await lab.saveKubeconfig();
  const start = Date.now();
  await lab.powerOff(holder);
  await eventually("the API server", 60, () =>
    lab.must(["real-kubectl", "get", "configmap/note", "--request-timeout=1s"]),
  );
  console.log(`the API answered ${(Date.now() - start) / 1000} s after the power cut of ${holder}`);
  if (holder !== "cp1") await lab.boot(holder).then(() => expectReady(lab, [...planes, "w1"]));
  await lab.powerOff("cp1");
});

test("a change that would lose the quorum is refused", async () => {
  list(["cp1", "cp3"]);
  expect(await fails(lab, ["preview"])).toContain("would lose etcd's quorum");
});

test("the first control plane, which is dead, is replaced without being reached", async () => {
  list(["cp2", "cp3", "cp4"], { forgetHosts: [lab.address("cp1")] });
  expect(await succeeds(lab, ["preview"])).toContain("cp1 leaves the cluster, and its machine is forgotten");
  expect(await up(lab)).toContain("cp1: forgotten without being reached");
  await expectReady(lab, ["cp2", "cp3", "cp4", "w1"]);
  expect(await etcdMembers("cp4")).toEqual(["cp2", "cp3", "cp4"]);
  expect(await readNote(lab)).toBe("first");
});

test("a cluster that was off until its certificates expired comes back, and the kubeconfig follows", async () => {
  const hosts = ["cp2", "cp3", "cp4", "w1"];
  const before = await lab.must(["pulumi", "stack", "output", "kubeconfig", "--show-secrets"]);
  await Promise.all(hosts.map((host) => expire(lab, host, "cp2")));
  await Promise.all(hosts.map((host) => lab.powerOff(host)));
  await Promise.all(hosts.map((host) => lab.boot(host)));
  expect((await preview(lab)).drift).toMatchObject({
    "cp3: certificate /etc/kubernetes/pki/etcd/peer.crt": expect.stringContaining("expired on"),
    "w1: certificate /var/lib/kubelet/pki/kubelet-client-current.pem": expect.stringContaining("expired on"),
  });
  await up(lab);
  await expectReady(lab, hosts);
  expect(await lab.must(["pulumi", "stack", "output", "kubeconfig", "--show-secrets"])).not.toBe(before);
  expect(await checkPods(lab)).toHaveLength(2);
  await eventually("a clean preview", 60, () => expectClean(lab));
});

test("a restore changes nothing without consent, the passphrase or a whole backup", async () => {
  expect(await airlock(lab, ["backup", "--out", "sealed.age", "--encrypt"], SECRET)).toMatchObject({ code: 0 });
  await writeNote(lab, "backed up");
  const sealed = readFileSync(join(lab.folder, "sealed.age"));
  writeFileSync(join(lab.folder, "cut.age"), sealed.subarray(0, -100));
  const refusals: [string[], Record<string, string>, RegExp][] = [
    [["sealed.age"], SECRET, /These nodes will be reset.*cp2, cp3, cp4\.[\s\S]*Add --yes/],
    [["sealed.age", "--yes"], { AIRLOCK_BACKUP_PASSPHRASE: "wrong" }, /cannot decrypt sealed.age/],
    [["sealed.age", "--yes", "--stack=none"], SECRET, /cannot open the stack, so nothing was changed/],
    [["cut.age", "--yes"], SECRET, /cannot read the backup cut.age\s+cause: it is damaged, cut short/],
  ];
  for (const [args, env, message] of refusals)
    expect(await airlock(lab, ["restore", "--from", ...args], env)).toEqual({
      code: 1,
      output: expect.stringMatching(message),
    });
  expect(await readNote(lab)).toBe("backed up");
});

test("with the quorum lost, the runbook restores the cluster onto its lone survivor", async () => {
  await Promise.all(["cp3", "cp4", "cp2"].map((host) => lab.powerOff(host)));
  await lab.boot("cp2");
  list(["cp2", "cp3", "cp4"]);
  expect((await airlock(lab, ["backup", "--out", "last.age", "--encrypt"], SECRET)).output).toContain(
    "may lack the last writes",
  );
  list(["cp2"], { forgetHosts: ["cp3", "cp4"].map((host) => lab.address(host)) });
  const restore = (...flags: string[]) => airlock(lab, ["restore", "--from", "last.age", ...flags], SECRET);
  expect((await restore()).output).toContain("Nothing was changed. Add --yes to go ahead.");
  const { code, output } = await restore("--yes");
  expect(code, output).toBe(0);
  expect(output).toContain("planes is restored.");
  expect([await readNote(lab), await etcdMembers("cp2")]).toEqual(["backed up", ["cp2"]]);
  await expectReady(lab, ["cp2", "w1"]);
  await expectClean(lab);
});

test("with every control plane wiped, the backup of a lone survivor is restored onto three, one of them new", async () => {
  await Promise.all(["cp1", "cp2", "cp3", "cp4"].map((host) => lab.wipe(host)));
  list(["cp1", "cp2", "cp3"]);
  expect(await fails(lab, ["preview"])).toContain("none of the listed control planes holds the cluster");
  const { code, output } = await airlock(lab, ["restore", "cluster.yaml", "--from", "last.age", "--yes"], SECRET);
  expect(code, output).toBe(0);
  expect(await readNote(lab)).toBe("backed up");
  await expectReady(lab, ["cp1", "cp2", "cp3", "w1"]);
  expect(await etcdMembers("cp3")).toEqual(["cp1", "cp2", "cp3"]);
  expect(await checkPods(lab)).toHaveLength(2);
  await expectClean(lab);
});

test("a live control plane leaves in good order, with the address that it holds", async () => {
  list(["cp2", "cp3"]);
  await up(lab);
  expect(await etcdMembers("cp2")).toEqual(["cp2", "cp3"]);
  expect(await holds("cp1")).toBe(false);
  expect(await readNote(lab)).toBe("backed up");
});

test("an unfinished join that has a vote in etcd is tried again without losing the quorum", async () => {
  await on(lab, "cp3", "touch /var/lib/airlock/attempt");
  expect(await up(lab)).toContain("cp3: cleared an unfinished attempt");
  expect(await etcdMembers("cp2")).toEqual(["cp2", "cp3"]);
});

test("a control plane that is destroyed by itself leaves etcd, even with a broken runtime", async () => {
  const { deployment } = JSON.parse(await lab.must(["pulumi", "stack", "export"]));
  const { urn } = deployment.resources.find((resource) => resource.urn.endsWith("ControlPlaneNode::planes-cp3"));
  await on(lab, "cp3", "echo '[' > /etc/containerd/config.toml; systemctl stop containerd");
  expect(await succeeds(lab, [...DESTROY, "--target", urn, "--target-dependents"])).not.toContain("snapshot");
  expect(await etcdMembers("cp2")).toEqual(["cp2"]);
  await expectReady(lab, ["cp2"]);
});
