import { expect } from "vitest";
import type { MachineKind } from "../lab/hosts/machine-image";
import type { Lab, Spec } from "../lab/lab";
import { machinePackages } from "../lab/upstream/runtimes";
import { eventually } from "../lab/wait";
import { expectClean, kubectl, on } from "./stack";

// What the scenarios with a virtual machine share.

/** A stock Debian has no iptables, so the bundle carries it, as a user's would. Only that machine installs it. */
export async function carryTo(spec: Spec, machine: string, kind: MachineKind, ...packages: string[]) {
  spec.carry = { packages: await machinePackages(kind, "iptables", ...packages) };
  for (const node of [...spec.controlPlanes, ...spec.workers]) if (node.name !== machine) node.packages = [];
}

/** Reboots a machine whose preview is clean, and sees that it comes back by itself to a preview that is clean again. */
export async function expectToSurviveReboot(lab: Lab, machine: string) {
  await eventually("a clean preview", 120, () => expectClean(lab));
  await lab.reboot(machine);
  const bootId = await on(lab, machine, "cat /proc/sys/kernel/random/boot_id");
  await eventually(`${machine} to be Ready in its new boot`, 600, async () => {
    const { nodeInfo, conditions } = (await kubectl(lab, "get", `node/${machine}`)).status;
    expect([nodeInfo.bootID, conditions.find(({ type }) => type === "Ready").status]).toEqual([bootId, "True"]);
  });
  expect(await on(lab, machine, "tail -n +2 /proc/swaps")).toBe("");
  await eventually("a clean preview", 300, () => expectClean(lab));
}
