import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, type Spec } from "../lab/lab";
import { checkPods } from "../lab/pods";
import { builtVersions } from "../lab/programs";
import { carryTo, expectToSurviveReboot } from "../support/machine";
import { apply, editSpec, expectReady, fails, on, preview, up } from "../support/stack";
import { lonePod } from "./web";

// A worker with SELinux enforcing and firewalld. The tests run in order, on one cluster.

const NODES = ["cp1", "w1"];
let lab: Lab;
let spec: Spec;

beforeAll(async () => {
  lab = await Lab.start({
    name: "selinux",
    hosts: NODES,
    kubernetesVersion: builtVersions.at(-1),
    machines: { w1: "selinux" },
  });
  spec = { ...lab.spec(), mirror: undefined };
  await carryTo(spec, "w1", "selinux");
  lab.writeSpec(spec);
  await lab.bundle();
  await on(lab, "w1", "timeout 600 systemctl is-system-running --wait || true");
}, 90 * 60_000);
afterAll(() => lab?.down());

test("a closed firewall is named before anything is changed", async () => {
  const said = await fails(lab, ["preview"]);
  expect(said).toMatch(/firewalld would reject the traffic of pods\s+fix: +set firewall.open: true/);
  expect(said).toMatch(/cannot reach w1 at 10.77.0.21:10250[\s\S]*--add-port=10250\/tcp && firewall-cmd --reload/);
});

test("with firewall.open the node comes up, and its pods talk to those of another", async () => {
  editSpec(lab, () => Object.assign(spec, { firewall: { open: true } }), spec);
  await up(lab);
  await expectReady(lab, NODES);
  expect(await on(lab, "w1", "getenforce; firewall-cmd --state")).toBe("Enforcing\nrunning");
  expect(await checkPods(lab, { nodes: NODES })).toHaveLength(6);
});

test("a pod is confined: as root it cannot read a file of the host that is mounted into it", async () => {
  const pod = lonePod("prying", "w1", lab.busybox, { volumes: [{ name: "etc", hostPath: { path: "/etc" } }] });
  Object.assign(pod.spec.containers[0], { volumeMounts: [{ name: "etc", mountPath: "/host" }] });
  await apply(lab, pod);
  await lab.must(["kubectl", "wait", "pod/prying", "--for=condition=Ready", "--timeout=300s"]);
  const inPod = (...words: string[]) => lab.run(["kubectl", "exec", "prying", "--", ...words]);
  expect((await inPod("cat", "/proc/self/attr/current")).stdout).toMatch(/:container_t:s0:c\d+,c\d+/);
  expect((await inPod("cat", "/host/shadow")).stderr).toContain("Permission denied");
  await lab.must(["kubectl", "delete", "pod/prying", "--wait=false"]);
});

test("an opening that is taken away is drift, and is put back", async () => {
  await on(lab, "w1", "firewall-cmd --policy airlock-node --remove-port 10250/tcp");
  expect(Object.values((await preview(lab)).drift)).toEqual(["without 10250/tcp => as in its file"]);
  await up(lab);
  expect(await on(lab, "w1", "firewall-cmd --policy airlock-node --list-ports")).toBe("10250/tcp");
});

test("it survives a reboot, even after its programs have lost their labels", async () => {
  await on(lab, "w1", "restorecon -RF /usr/local/bin");
  await expectToSurviveReboot(lab, "w1");
  expect(await checkPods(lab, { nodes: NODES })).toHaveLength(6);
});

test("with SELinux turned off later, the node comes back from a reboot", async () => {
  await on(lab, "w1", "sed -i s/^SELINUX=.*/SELINUX=disabled/ /etc/selinux/config");
  await expectToSurviveReboot(lab, "w1");
  expect(await on(lab, "w1", "getenforce")).toBe("Disabled");
  expect(await checkPods(lab, { nodes: NODES })).toHaveLength(6);
});
