import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab } from "../lab/lab";
import { carryTo } from "../support/machine";
import { cordoned, expectBack, reboot } from "../support/reboots";
import { airlock, expectReady, on, up } from "../support/stack";
import { deployShop, keepCalling } from "./web";

// w1 is a stock Debian 13 with a kernel of its own, so its reboot is a real one.

const NODES = ["cp1", "w1", "w2"];
let lab: Lab;

beforeAll(async () => {
  lab = await Lab.start({ name: "reboot", hosts: NODES, machines: { w1: "debian" } });
  const spec = { ...lab.spec(), mirror: undefined };
  await carryTo(spec, "w1", "debian");
  lab.writeSpec(spec);
  await lab.bundle();
  await up(lab);
  await lab.saveKubeconfig();
  await expectReady(lab, NODES);
});
afterAll(() => lab?.down());

test("a later kernel of the same flavour is a reason to reboot", async () => {
  const later = "/boot/vmlinuz-$(uname -r | sed 's/^[0-9]*/99/')";
  const planned = async () => (await airlock(lab, ["reboot", "--needed", "--dry-run"])).output;
  expect(await planned()).toMatch(/w1 +skip/);
  await on(lab, "w1", `touch ${later}`);
  const output = await planned();
  await on(lab, "w1", `rm ${later}`);
  console.log(output);
  expect(output).toMatch(/w1 +reboot +kernel 99\.\S+ is installed, and \S+ runs/);
});

test("so is a library that has been replaced under systemd", async () => {
  await on(lab, "w1", "cd /usr/lib/*-linux-gnu; cp -p libc.so.6 new; mv new libc.so.6");
  expect((await airlock(lab, ["reboot", "--needed", "--dry-run"])).output).toMatch(/w1 +reboot .* replaced libc.so.6/);
});

test("every node is rebooted under a steady stream of requests, and none fails", async () => {
  const address = await deployShop(lab, "IfNotPresent", { isSpread: true });
  // The caller runs on a node, so it changes sides between the two runs.
  for (const [caller, nodes] of [
    ["cp1", ["w1", "w2"]],
    ["w2", ["cp1"]],
  ] as const) {
    const stopCalling = await keepCalling(lab, caller, address);
    const { booted } = await reboot(lab, [...nodes]);
    const { answered, failed } = await stopCalling();
    console.log(`${answered} requests answered, ${failed.length} failed`);
    expect.soft([booted, failed, await cordoned(lab)]).toEqual([nodes, [], []]);
    expect(answered).toBeGreaterThan(40);
    await expectBack(lab, [...nodes]);
  }
  expect((await airlock(lab, ["reboot", "--needed"])).output).toContain("None of these machines needs a reboot.");
});
