import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab } from "../lab/lab";
import { checkPods } from "../lab/pods";
import { carryTo, expectToSurviveReboot } from "../support/machine";
import { airlock, expectReady, on, preview, up } from "../support/stack";

// A stock Debian 13 as a worker, for what only a kernel of its own can show. The tests run in order, on one cluster.

const NODES = ["cp1", "w1"];
let lab: Lab;

beforeAll(async () => {
  lab = await Lab.start({ name: "machine", hosts: NODES, machines: { w1: "debian" } });
  const spec = { ...lab.spec(), mirror: undefined };
  await carryTo(spec, "w1", "debian");
  lab.writeSpec(spec);
  await lab.bundle();
});
afterAll(() => lab?.down());

test("a wrong clock, a module that the kernel lacks and swap that is on are named", async () => {
  const list = "/lib/modules/$(uname -r)/modules.dep";
  await on(lab, "w1", `date -s '1 hour ago'; sed -i.whole '/br_netfilter.ko/d' ${list}`);
  const { output } = await airlock(lab, ["doctor"]);
  await on(lab, "w1", `date -s '1 hour'; mv ${list}.whole ${list}`);
  expect(output).toMatch(/w1: the host check "clock" failed\s+cause: its clock is 3[56]\d\d s behind/);
  expect(output).toMatch(/w1: the host check "kernel" failed\s+cause: its kernel lacks the modules br_netfilter\n/);
  expect(output).toContain("w1: swap /dev/vda2 is on");
});

test("pulumi up makes it a node with cgroup v2, whose pods run under AppArmor and talk to those of another", async () => {
  await up(lab);
  await expectReady(lab, NODES);
  expect(await checkPods(lab, { nodes: NODES })).toHaveLength(6);
  expect(await on(lab, "w1", "stat -fc %T /sys/fs/cgroup; cat /proc/$(pgrep -x httpd)/attr/current")).toMatch(
    /^cgroup2fs\ncri-containerd.* \(enforce\)$/,
  );
});

test("with a clean preview it survives a reboot, though systemd finds its swap partition and a script turns on more", async () => {
  const script = "#!/bin/sh\\nswapon /swapfile\\ntouch /run/swapped\\n";
  await on(
    lab,
    "w1",
    `dd if=/dev/zero of=/swapfile bs=1M count=8; chmod 600 /swapfile; mkswap /swapfile; printf '${script}' > /etc/rc.local; chmod +x /etc/rc.local`,
  );
  await expectToSurviveReboot(lab, "w1");
  await on(lab, "w1", "test -e /run/swapped; grep -qw br_netfilter /proc/modules");
});

test("what would not survive a reboot is drift", async () => {
  await on(lab, "w1", "rm /etc/modules-load.d/airlock.conf /etc/systemd/system/swap.target");
  expect(Object.keys((await preview(lab)).drift).sort()).toEqual([
    "w1: /etc/modules-load.d/airlock.conf",
    "w1: swap.target at boot",
  ]);
});
