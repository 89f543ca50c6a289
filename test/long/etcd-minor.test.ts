import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, type Spec } from "../lab/lab";
import { LASTING_ETCD } from "../lab/spec";
import { eventually } from "../lab/wait";
import { expectClean, fails, on, readNote, UP, up, writeNote } from "../support/stack";

// The only control plane goes from etcd 3.5 to 3.6, in an upgrade that fails. The tests run in order, on one cluster.

let lab: Lab;
let before: Spec;
let after: Spec;
const etcdVersion = () => on(lab, "cp1", "/proc/$(pgrep -x etcd)/exe --version | head -n 1");

beforeAll(async () => {
  lab = await Lab.start({ name: "etcd", hosts: ["cp1"], kubernetesVersion: "1.33.4" });
  before = { ...lab.spec(), mirror: undefined };
  lab.writeSpec(before);
  await lab.bundle();
  await up(lab);
  await writeNote(lab, "in 3.5");
  after = await lab.atVersions({ kubernetesVersion: "1.34.3" }, { ...before, lock: "next.json", bundle: "next" });
  copyFileSync(join(lab.folder, "etcd.lock.json"), join(lab.folder, after.lock));
  lab.writeSpec(after);
  await lab.bundle();
});
afterAll(() => lab?.down());

test("a ceiling on disruption holds back the etcd on the way, even with no preview", async () => {
  lab.writeSpec({ ...after, drift: { maxDisruption: "runtime-restart" } });
  expect(await fails(lab, UP)).toMatch(/its etcd, on the way .*API server restart/);
  expect(await etcdVersion()).toBe("etcd Version: 3.5.21");
});

test("a rollback keeps an etcd of the next minor that has opened the data", async () => {
  lab.writeSpec({ ...after, apiServer: { extraArgs: { "no-such-flag": true } } });
  expect(await fails(lab, UP)).toMatch(/etcd 3.5.32 is healthy[\s\S]*etcd stays at 3.6.5/);
  expect([await etcdVersion(), await readNote(lab)]).toEqual(["etcd Version: 3.6.5", "in 3.5"]);
});

test("the old Kubernetes can then be kept, but only with the new etcd", async () => {
  lab.writeSpec(before);
  expect(await fails(lab, ["preview"])).toMatch(/cannot go from etcd 3.6.5 to 3.5.21[\s\S]*images.overrides.etcd.tag/);
  before.images.overrides.etcd = { tag: LASTING_ETCD };
  lab.writeSpec(await lab.atVersions({ kubernetesVersion: "1.33.4", etcd: LASTING_ETCD }, before));
  await lab.bundle();
  await up(lab);
  expect(await readNote(lab)).toBe("in 3.5");
  await eventually("a clean preview", 60, () => expectClean(lab));
});
