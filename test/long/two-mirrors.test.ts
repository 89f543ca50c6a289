import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, type Spec } from "../lab/lab";
import { eventually } from "../lab/wait";
import { createReviewerKey, expectSameFindings, writeBaseline } from "../support/review";
import { editSpec, expectClean, expectReady, kubectl, on, preview, startOf, succeeds, up } from "../support/stack";

// The tests run in order, each from where the last one ended.

const MIRRORS = ["mirror", "mirror2"];
const TAGS =
  "cd /var/lib/airlock-registry/docker/registry/v2/repositories; grep -r . --include link registry.k8s.io docker.io | sort";
let lab: Lab;
let spec: Spec;
let waiting: Spec[];

const edit = (change: (spec: Spec) => unknown) => editSpec(lab, change, spec);
const withMirrors = (...hosts: string[]) =>
  edit(({ mirror }) =>
    Object.assign(mirror, { host: undefined, hosts: hosts.map((host) => ({ address: lab.address(host) })) }),
  );

async function running() {
  const { items } = await kubectl(lab, "get", "pods", "--all-namespaces");
  const containers = items.map(({ status }) => status.containerStatuses[0].containerID);
  return [...containers, await startOf(lab, "cp1", "containerd"), await startOf(lab, "cp1", "kubelet")];
}

/** Under the name upstream and the one at the mirror, with no blob of it left on the node. */
async function expectToPull(node: string) {
  for (const name of [
    `docker.io/library/${lab.busybox}`,
    `${lab.address("mirror")}:5000/docker.io/library/${lab.busybox}`,
  ]) {
    const ctr = "ctr -n k8s.io images";
    await on(lab, node, `${ctr} ls -q | grep -E 'busybox|^sha256' | xargs -r ${ctr} rm --sync; crictl pull ${name}`);
  }
}

beforeAll(async () => {
  lab = await Lab.start({ name: "two-mirrors", hosts: [...MIRRORS, "cp1", "w1", "w2"] });
  spec = { ...lab.spec(), drift: { reviewerKey: await createReviewerKey(lab) } };
  waiting = spec.workers.splice(0);
  spec.ssh.connectTimeout = 4;
  lab.writeSpec(spec);
  await lab.bundle();
  await up(lab);
});
afterAll(() => lab?.down());

test("one mirror becomes two that hold the same, and nothing restarts", async () => {
  withMirrors("mirror");
  await expectClean(lab);
  const before = [await running(), await startOf(lab, "mirror", "airlock-registry-pull")];
  withMirrors(...MIRRORS);
  expect(await succeeds(lab, ["preview"])).toContain("https://10.77.0.6:5000");
  await up(lab);
  expect([await running(), await startOf(lab, "mirror", "airlock-registry-pull")]).toEqual(before);
  expect(await on(lab, "mirror2", TAGS)).toBe(await on(lab, "mirror", TAGS));
  await expectClean(lab);
});

test("a tag that one machine has lost is named with that machine, and put back", async () => {
  await writeBaseline(lab);
  await on(
    lab,
    "mirror2",
    "rm -r /var/lib/airlock-registry/docker/registry/v2/repositories/docker.io/library/busybox/_manifests/tags",
  );
  expect((await expectSameFindings(lab)).lines).toEqual([expect.stringMatching(/^drift mirror-2: tag .*busybox/)]);
  await up(lab);
  await expectClean(lab);
});

test.each(MIRRORS)("with %s off, a new node joins, and pulls", async (off) => {
  await lab.powerOff(off);
  const node = waiting.shift();
  edit(() => spec.workers.push(node));
  const said = await succeeds(lab, ["up", "--yes"]);
  expect([said.includes("Not checked"), said.includes("sending binaries over SSH")]).toEqual([true, false]);
  await expectReady(lab, ["cp1", ...spec.workers.map(({ name }) => name)]);
  await expectToPull(node.name);
  await lab.boot(off);
  await eventually("a clean preview", 30, () => expectClean(lab));
});

test("new credentials and a new CA reach both, and the old login ends on both", async () => {
  edit(() => Object.assign(spec.mirror, { loginGeneration: 2, caGeneration: 2 }));
  await up(lab);
  for (const host of MIRRORS)
    expect(await on(lab, host, "cut -d : -f 1 /etc/airlock/registry/pull.htpasswd")).toBe(
      "airlock-pull-2\nairlock-push-2",
    );
  await on(lab, "mirror", "systemctl stop airlock-registry-pull");
  await expectToPull("w1");
  await on(lab, "mirror", "systemctl start airlock-registry-pull");
});

test("two become one again, and no node keeps trusting the other", async () => {
  const before = await running();
  withMirrors("mirror");
  await up(lab);
  expect(await running()).toEqual(before);
  expect(await on(lab, "w1", "grep -rl 10.77.0.6 /etc/containerd || true")).toBe("");
  await on(lab, "mirror2", "! systemctl is-active airlock-registry-pull");
  expect((await preview(lab)).steps).toEqual([]);
});
