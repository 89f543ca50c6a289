import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab } from "../lab/lab";
import { carryTo, expectToSurviveReboot } from "../support/machine";
import { editSpec, expectClean, expectReady, fails, on, preview, UP, up } from "../support/stack";

// What `os` does to a kernel, on a stock Debian that has one of its own. The tests run in order, on one cluster.

const STATE =
  "sysctl -n vm.max_map_count; grep -cw ^sctp /proc/modules || true; ls /etc/systemd /etc/modules-load.d /etc/sysctl.d";
const OS = {
  modules: ["sctp"],
  sysctls: { "vm.max_map_count": 262144, "net.sctp.max_burst": 9 },
  timeServers: ["ntp.site"],
};
let lab: Lab;

const withOs = (os?: object) => editSpec(lab, ({ workers: [worker] }) => Object.assign(worker, { os }));

beforeAll(async () => {
  lab = await Lab.start({ name: "os-kernel", hosts: ["cp1", "w1"], machines: { w1: "debian" } });
  const spec = { ...lab.spec(), mirror: undefined };
  await carryTo(spec, "w1", "debian", "systemd-timesyncd");
  lab.writeSpec(spec);
  await lab.bundle();
});
afterAll(() => lab?.down());

test("a module, the sysctl that it brings and the time server of a carried daemon are set, and last past a reboot", async () => {
  withOs({ ...OS, hostsEntries: { "ntp.site": lab.address("cp1") } });
  await up(lab);
  await expectReady(lab, ["cp1", "w1"]);
  await expectToSurviveReboot(lab, "w1");
  const script = "sysctl -n vm.max_map_count net.sctp.max_burst; timedatectl show-timesync --value -p SystemNTPServers";
  expect(await on(lab, "w1", script)).toBe("262144\n9\nntp.site");
});

test("an unloaded module is drift, a misspelt one is refused, and a value that the kernel refuses is rolled back", async () => {
  withOs({ ...OS, modules: ["sctp", "dummy"] });
  await up(lab);
  await on(lab, "w1", "modprobe -r dummy");
  expect((await preview(lab)).drift).toEqual({ "w1: kernel module dummy": "not loaded => loaded" });
  await up(lab);
  withOs({ ...OS, modules: ["sctp", "dumy"] });
  expect(await fails(lab, ["preview"])).toMatch(
    /w1: cannot set dumy of os.modules\s+cause: its kernel has no such module/,
  );
  const before = await on(lab, "w1", `${STATE}; cat /etc/sysctl.d/*`);
  withOs({ ...OS, sysctls: { "vm.max_map_count": 300000, "vm.swappiness": 999 } });
  expect(await fails(lab, UP)).toMatch(/rolled back, and it is healthy again[\s\S]*does not take vm.swappiness = 999/);
  expect(await on(lab, "w1", `${STATE}; cat /etc/sysctl.d/*; grep -c ^dummy /proc/modules`)).toBe(`${before}\n1`);
});

test("with no os, the kernel is as it was", async () => {
  withOs();
  const output = await up(lab);
  await expectClean(lab);
  const state = await on(lab, "w1", `${STATE}; grep -c ^dummy /proc/modules || true`);
  expect(state).toMatch(/^(1048576|65530)\n[\s\S]*\n0$/);
  expect(state).not.toMatch(/airlock-os|timesyncd.conf.d/);
  // The module has sockets of its own, so some kernels never unload it.
  expect(output.includes("the kernel keeps sctp")).toBe(state.split("\n")[1] === "1");
});
