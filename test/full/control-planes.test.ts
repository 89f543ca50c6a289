import { afterAll, beforeAll, expect, test } from "vitest";
import { DESTROY, editSpec, expectClean, expectReady, fails, on, succeeds, up } from "../e2e/stack";
import { Lab } from "../lab/lab";

// On Kubernetes 1.32, with no mirror.

let lab: Lab;

function list(...names: string[]) {
  const controlPlanes = names.map((name) => ({ name, address: lab.address(name) }));
  editSpec(lab, (spec) => Object.assign(spec, { mirror: undefined, endpoint: lab.address("cp1"), controlPlanes }));
}

async function etcdMembers() {
  const tls = "--cacert ca.crt --cert peer.crt --key peer.key".replace(/\S+\.\S+/g, "/etc/kubernetes/pki/etcd/$&");
  const listed = await lab.must([
    "kubectl",
    "-n",
    "kube-system",
    "exec",
    "etcd-cp1",
    "--",
    "etcdctl",
    ...tls.split(" "),
    "member",
    "list",
  ]);
  return listed
    .trim()
    .split("\n")
    .map((line) => line.split(", ")[2])
    .sort();
}

beforeAll(async () => {
  lab = await Lab.start({ name: "planes", hosts: ["cp1", "cp2", "cp3", "cp4"], kubernetesVersion: "1.32.3" });
  list("cp1", "cp2", "cp3");
  await lab.bundle();
});
afterAll(() => lab?.down());

test("three control planes join one at a time", async () => {
  await up(lab);
  await expectReady(lab, ["cp1", "cp2", "cp3"]);
  expect(await etcdMembers()).toEqual(["cp1", "cp2", "cp3"]);
  await expectClean(lab);
});

test("a change that would lose the quorum or the endpoint is refused", async () => {
  await lab.powerOff("cp3");
  list("cp1", "cp3");
  expect(await fails(lab, ["preview"])).toContain("would lose etcd's quorum");
  list("cp2", "cp3", "cp4");
  expect(await fails(lab, ["preview"])).toContain("the control plane at 10.77.0.11 cannot leave");
});

test("a dead control plane that the spec omits leaves etcd before its successor joins", async () => {
  list("cp1", "cp2", "cp4");
  await up(lab, { AIRLOCK_FORGET_HOSTS: lab.address("cp3") });
  await expectReady(lab, ["cp1", "cp2", "cp4"]);
  expect(await etcdMembers()).toEqual(["cp1", "cp2", "cp4"]);
});

test("a live control plane leaves etcd in good order", async () => {
  list("cp1", "cp4");
  await up(lab);
  expect(await etcdMembers()).toEqual(["cp1", "cp4"]);
});

test("an unfinished join that has a vote in etcd is tried again without losing the quorum", async () => {
  await on(lab, "cp4", "touch /var/lib/airlock/attempt");
  expect(await up(lab)).toContain("cp4: cleared an unfinished attempt");
  expect(await etcdMembers()).toEqual(["cp1", "cp4"]);
});

test("a control plane that is destroyed by itself leaves etcd, even with a broken runtime", async () => {
  const { deployment } = JSON.parse(await lab.must(["pulumi", "stack", "export"]));
  const { urn } = deployment.resources.find((resource) => resource.urn.endsWith("ControlPlaneNode::planes-cp4"));
  await on(lab, "cp4", "echo '[' > /etc/containerd/config.toml; systemctl stop containerd");
  await succeeds(lab, [...DESTROY, "--target", urn, "--target-dependents"]);
  expect(await etcdMembers()).toEqual(["cp1"]);
  await expectReady(lab, ["cp1"]);
});
