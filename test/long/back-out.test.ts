import { afterAll, beforeAll, expect, test } from "vitest";
import { interrupt } from "../full/interrupt";
import { freeAddress } from "../lab/hosts/network";
import { Lab, type Spec } from "../lab/lab";
import { LASTING_ETCD } from "../lab/spec";
import {
  DESTROY,
  editSpec,
  expectClean,
  expectReady,
  fails,
  kubectl,
  on,
  readNote,
  succeeds,
  up,
  writeNote,
} from "../support/stack";

const PLANES = ["cp1", "cp2", "cp3"];
let lab: Lab;
let spec: Spec;

async function wanting(kubernetesVersion: string) {
  await lab.atVersions({ kubernetesVersion }, spec);
  lab.writeSpec(Object.assign(spec, { lock: `${kubernetesVersion}.lock.json`, bundle: `${kubernetesVersion}.bundle` }));
}

const kubelets = async () =>
  (await kubectl(lab, "get", "nodes")).items.map(({ status }) => status.nodeInfo.kubeletVersion.slice(1, 7));

beforeAll(async () => {
  lab = await Lab.start({ name: "back", hosts: PLANES, etcd: LASTING_ETCD });
  spec = editSpec(lab, (edited) => Object.assign(edited, { mirror: undefined, virtualAddress: freeAddress }));
  for (const version of ["1.34.3", "1.33.4"]) await wanting(version).then(() => lab.bundle());
  await up(lab);
  await writeNote(lab, "earlier");
});
afterAll(() => lab?.down());

test("an upgrade that stopped at the second of three control planes is backed out, from that one on", async () => {
  await wanting("1.34.3");
  await interrupt(lab, { fault: "Ctrl-C", cue: "applying new settings", node: "cp2", delay: 500 });
  expect(await on(lab, "cp1", "kubelet --version")).toContain("1.34.3");
  await wanting("1.33.4");
  expect(await succeeds(lab, ["preview"])).toMatch(/; alone, after cp2/);
  await up(lab);
  await expectReady(lab, PLANES);
  expect([await kubelets(), await readNote(lab)]).toEqual([PLANES.map(() => "1.33.4"), "earlier"]);
  await expectClean(lab);
});

test("with one of three dead, another is not destroyed by itself, and the whole cluster is once the dead one is forgotten", async () => {
  await lab.powerOff("cp1");
  await readNote(lab);
  const { deployment } = JSON.parse(await lab.must(["pulumi", "stack", "export"]));
  const { urn } = deployment.resources.find((resource) => resource.urn.endsWith("ControlPlaneNode::back-cp3"));
  expect(await fails(lab, [...DESTROY, "--target", urn, "--target-dependents"])).toContain(
    "cannot remove 10.77.0.13 from etcd",
  );
  expect(await readNote(lab)).toBe("earlier");
  expect(await succeeds(lab, DESTROY, { AIRLOCK_FORGET_HOSTS: lab.address("cp1") })).toContain("A last snapshot");
});
