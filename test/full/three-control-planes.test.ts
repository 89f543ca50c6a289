import { afterAll, beforeAll, expect, test } from "vitest";
import { freeAddress } from "../lab/hosts/network";
import { Lab, type Spec } from "../lab/lab";
import { eventually } from "../lab/wait";
import { editSpec, expectClean, expectReady, fails, kubectl, on, readNote, UP, up, writeNote } from "../support/stack";

// The tests run in order, on one cluster.

const PLANES = ["cp1", "cp2", "cp3"];
let lab: Lab;
let spec: Spec;

async function wanting(kubernetesVersion: string) {
  lab.writeSpec(await lab.atVersions({ kubernetesVersion }, spec));
  await lab.bundle();
}

beforeAll(async () => {
  lab = await Lab.start({ name: "three", hosts: PLANES, kubernetesVersion: "1.33.4" });
  // The etcd on the way would take five minutes more, and is left to the long tests.
  const upgrade = { allowEtcdJump: true };
  spec = editSpec(lab, (edited) => Object.assign(edited, { mirror: undefined, virtualAddress: freeAddress, upgrade }));
  for (const host of PLANES) await on(lab, host, "mkdir -p /var/lib/etcd/lost+found");
  await wanting("1.33.4");
  await up(lab);
  await writeNote(lab, "kept");
});
afterAll(() => lab?.down());

test("an upgrade by one minor version starts with a verified snapshot, and keeps the data", async () => {
  await wanting("1.34.3");
  expect(await up(lab)).toMatch(/before the upgrade is in cp\d:[\s\S]*It was verified/);
  const { items } = await kubectl(lab, "get", "nodes");
  expect(items.map(({ status }) => status.nodeInfo.kubeletVersion.slice(1, 7))).toEqual(PLANES.map(() => "1.34.3"));
  expect(await readNote(lab)).toBe("kept");
  await eventually("a clean preview", 30, () => expectClean(lab));
});

test("while one etcd is cut off, though its Node is Ready, no other is restarted", async () => {
  const cut = (action: string) =>
    on(
      lab,
      "cp3",
      `for chain in INPUT OUTPUT; do for end in sport dport; do iptables ${action} $chain -p tcp --$end 2380 -j DROP; done; done`,
    );
  const etcds = () => Promise.all(["cp1", "cp2"].map((host) => on(lab, host, "pgrep -x etcd")));
  const before = await etcds();
  await cut("-I");
  editSpec(
    lab,
    (changed) => Object.assign(changed, { etcd: { extraArgs: { "snapshot-count": 9000 } } }),
    structuredClone(spec),
  );
  const { deployment } = JSON.parse(await lab.must(["pulumi", "stack", "export"]));
  const { urn } = deployment.resources.find((resource) => resource.urn.endsWith("ControlPlaneNode::three-cp1"));
  const said = await fails(lab, [...UP, "--target", urn]).finally(() => cut("-D"));
  expect(said).toMatch(/cp1: not changed, since too much of the cluster would be down\s+cause: .*cp3 is down/);
  expect(await etcds()).toEqual(before);
  await eventually("cp3 to serve again", 180, () => on(lab, "cp3", "curl -skf -m 2 https://127.0.0.1:6443/readyz"));
});

test("one that is lost for good leaves etcd and the cluster, and the other two serve", async () => {
  await lab.powerOff("cp1");
  expect(await readNote(lab)).toBe("kept");
  editSpec(
    lab,
    () => Object.assign(spec, { controlPlanes: spec.controlPlanes.slice(1), forgetHosts: [lab.address("cp1")] }),
    spec,
  );
  expect(await up(lab)).toContain("cp1: forgotten without being reached");
  await expectReady(lab, ["cp2", "cp3"]);
  await writeNote(lab, "written by two");
  expect(await readNote(lab)).toBe("written by two");
});
