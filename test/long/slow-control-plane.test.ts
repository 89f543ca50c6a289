import { afterAll, beforeAll, expect, test } from "vitest";
import { carryTo } from "../e2e/machine";
import { expectReady, on, succeeds, up } from "../e2e/stack";
import { freeAddress } from "../lab/hosts/network";
import { Lab } from "../lab/lab";
import { builtVersions } from "../lab/programs";
import { eventually } from "../lab/wait";

// The only control plane is an emulated machine, and so many times slower than a real one. It has SELinux enforcing.

let lab: Lab;

beforeAll(async () => {
  lab = await Lab.start({
    name: "slow",
    hosts: ["cp1"],
    kubernetesVersion: builtVersions.at(-1),
    machines: { cp1: "selinux" },
    unhurried: true,
  });
  const { name, kubernetesVersion, bundle, ssh, upstream, controlPlanes } = lab.spec();
  // None of the settings that hosts in namespaces need.
  const spec = {
    name,
    kubernetesVersion,
    bundle,
    ssh,
    upstream,
    controlPlanes,
    workers: [],
    virtualAddress: freeAddress,
    firewall: { open: true },
  };
  await carryTo(spec, "cp1", "selinux", "keepalived", "curl");
  lab.writeSpec(spec);
  await lab.bundle();
}, 90 * 60_000);
afterAll(() => lab?.down());

test("it comes up with the default time-outs, and keepalived holds the virtual address", {
  timeout: 45 * 60_000,
}, async () => {
  await up(lab);
  await expectReady(lab, ["cp1"]);
  const said = await on(
    lab,
    "cp1",
    "getenforce; ip -br address show eth0; for name in etcd coredns; do ps -o label= -C $name | head -n 1; done; journalctl -u airlock-address",
  );
  expect(said).toMatch(/^Enforcing\n.*10.77.0.10\/32[\s\S]*:spc_t:[\s\S]*:container_t:[\s\S]*api_server\) succeeded/);
});

test("a config whose check keepalived 2.3 drops is corrected with no restart, and warned of until there is one", async () => {
  const keepalived = () => on(lab, "cp1", "systemctl show -p MainPID airlock-address");
  const warning = /keepalived's check of the API server/;
  await on(
    lab,
    "cp1",
    "sed -i s,/usr/bin/sh,/bin/sh, /etc/airlock/address/keepalived.conf; systemctl restart airlock-address",
  );
  await eventually("the API", 120, () => lab.must(["kubectl", "get", "--raw", "/readyz"]));
  const before = await keepalived();
  expect(await up(lab)).toMatch(warning);
  expect(await keepalived()).toBe(before);
  expect(await succeeds(lab, ["preview", "--expect-no-changes"])).toMatch(warning);
  await on(lab, "cp1", "systemctl restart airlock-address");
  await eventually("the check to run", 120, () =>
    on(lab, "cp1", "journalctl -I -u airlock-address | grep 'api_server) succeeded'"),
  );
  expect(await succeeds(lab, ["preview"])).not.toMatch(warning);
});
