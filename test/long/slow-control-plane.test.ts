import { afterAll, beforeAll, expect, test } from "vitest";
import { freeAddress } from "../lab/hosts/network";
import { Lab } from "../lab/lab";
import { newest } from "../lab/upstream/binaries";
import { carryTo } from "../support/machine";
import { on, pulumi } from "../support/stack";

// The only control plane is an emulated machine, and so many times slower than a real one. It has SELinux enforcing.
// The API server of 1.37 does not start within its own fixed time-outs on such a machine.

let lab: Lab;

beforeAll(async () => {
  lab = await Lab.start({
    name: "slow",
    hosts: ["cp1"],
    containerd: newest.containerd,
    ownCoredns: true,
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

test("its first start outlasts kubeadm's own time-out, and keepalived holds the virtual address", {
  timeout: 45 * 60_000,
}, async () => {
  // Such a machine is then too slow to keep its API ready, so the rest of the run may fail.
  const { output } = await pulumi(lab, ["up", "--yes", "--skip-preview"]);
  expect(output).toMatch(/airlock:index:Cluster slow-cluster created/);
  const said = await on(
    lab,
    "cp1",
    "getenforce; ip -br address show eth0; ps -o label= -C etcd; journalctl -u airlock-address",
  );
  expect(said).toMatch(/^Enforcing\n.*10.77.0.10\/32[\s\S]*:spc_t:[\s\S]*api_server\) succeeded/);
});
