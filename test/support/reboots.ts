import { expect } from "vitest";
import type { Lab } from "../lab/lab";
import { airlock, kubectl, on } from "./stack";

export async function bootIds(lab: Lab, hosts = lab.hosts): Promise<Record<string, string>> {
  const read = async (host: string) => [host, await on(lab, host, "cat /proc/sys/kernel/random/boot_id")];
  return Object.fromEntries(await Promise.all(hosts.map(read)));
}

/** Runs `airlock reboot`, and also gives the hosts that have booted meanwhile. */
export async function reboot(lab: Lab, args: string[], code = 0) {
  const before = await bootIds(lab);
  const result = await airlock(lab, ["reboot", ...args]);
  console.log(`$ airlock reboot ${args.join(" ")}\n${result.output}`);
  expect(result.code, result.output).toBe(code);
  const after = await bootIds(lab);
  return { output: result.output, booted: lab.hosts.filter((host) => before[host] !== after[host]) };
}

export async function cordoned(lab: Lab) {
  const { items } = await kubectl(lab, "get", "nodes");
  return items.filter(({ spec }) => spec.unschedulable).map(({ metadata }) => metadata.name);
}

/** At once, with no wait: the command has said that they are healthy. */
export async function expectBack(lab: Lab, nodes: string[]) {
  for (const [node, bootId] of Object.entries(await bootIds(lab, nodes))) {
    const { nodeInfo, conditions } = (await kubectl(lab, "get", `node/${node}`)).status;
    expect([node, nodeInfo.bootID, conditions.at(-1).reason]).toEqual([node, bootId, "KubeletReady"]);
    await on(lab, node, "pgrep -x kube-proxy");
  }
}
