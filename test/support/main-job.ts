import { expect, test } from "vitest";
import type { Lab } from "../lab/lab";
import { checkPods } from "../lab/pods";
import {
  diskState,
  expectClean,
  expectReady,
  fails,
  on,
  plannedPods,
  preview,
  startOf,
  succeeds,
  systemPods,
} from "./stack";

export const HOSTS = ["mirror", "cp1", "w1", "w2"];
export const NODES = HOSTS.slice(1);

/** The main job, as tests that run in order on a lab with the four hosts and a bundle. */
export function testMainJob(getLab: () => Lab) {
  test("pulumi up makes three Ready nodes whose pods reach each other and resolve a Service", async () => {
    const lab = getLab();
    expect(await succeeds(lab, ["up", "--yes"])).toContain("kubeadm join");
    await expectReady(lab, NODES);
    expect(await checkPods(lab)).toHaveLength(6);
    expect(await systemPods(lab)).toEqual(await plannedPods(lab, "IfNotPresent"));
    await expectClean(lab);
  });

  test("a plain preview names an edited pause image and writes nothing, and up repairs that node alone", async () => {
    const lab = getLab();
    const pause = (tag: string) => `${lab.address("mirror")}:5000/registry.k8s.io/pause:${tag}`;
    const original = await on(lab, "w1", "cat /etc/containerd/config.toml");
    const [, tag = ""] = /pause:([\d.]+)/.exec(original) ?? [];
    await on(
      lab,
      "w1",
      "sed -i 's|/pause:[0-9.]*|/pause:0.1|' /etc/containerd/config.toml; systemctl restart containerd",
    );
    const disks = () => Promise.all(HOSTS.map((host) => diskState(lab, host)));
    const starts = () => Promise.all(NODES.map((host) => startOf(lab, host, "containerd")));
    const [disksBefore, startsBefore] = [await disks(), await starts()];

    const shown = await succeeds(lab, ["preview"]);
    expect(shown).toMatch(/w1: \/etc\/containerd\/config\.toml plugins\..*sandbox/);
    expect(shown).toContain(`found:    ${pause("0.1")}`);
    expect(shown).toContain(`wanted:   ${pause(tag)}`);
    const { steps, drift } = await preview(lab);
    expect(steps).toEqual([`update ${lab.name}-runtime-w1`]);
    expect(Object.values(drift)).toEqual([`${pause("0.1")} => ${pause(tag)}`]);
    const refreshed = await fails(lab, ["refresh", "--preview-only", "--expect-no-changes"]);
    expect(refreshed).toContain(`found:    ${pause("0.1")}`);
    expect(refreshed).toContain("no changes were expected");
    expect(await disks()).toEqual(disksBefore);

    await succeeds(lab, ["up", "--yes"]);
    expect(await on(lab, "w1", "cat /etc/containerd/config.toml")).toBe(original);
    expect(await on(lab, "w1", "cat /var/lib/airlock/replaced/*/etc/containerd/config.toml")).toContain(pause("0.1"));
    expect((await starts()).map((start, index) => start !== startsBefore[index])).toEqual([false, true, false]);
    await expectClean(lab);
  });

  test("refresh changes nothing, and shows no drift that was repaired", async () => {
    const lab = getLab();
    expect(await succeeds(lab, ["refresh", "--yes", "--expect-no-changes"])).not.toMatch(/drift/i);
    await expectClean(lab);
  });
}
