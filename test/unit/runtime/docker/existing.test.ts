import { expect, test } from "vitest";
import { diffContent } from "../../../../src/drift/content";
import type { TextFile } from "../../../../src/files/managed";
import { ORIGINALS } from "../../../../src/files/places";
import { ownersConfig } from "../../../../src/host/runtime/originals";
import { containerdFiles } from "../../../../src/runtime/containerd/config";
import { dockerFiles } from "../../../../src/runtime/docker/config";

const onDisk = (text: string) => ({ mode: "600", owner: "root:root", text });
const settings = {
  version: "1.6.20",
  sandboxImage: "a.test/pause:1",
  settings: {},
  programs: [],
  adopted: true,
} as const;
const daemon = dockerFiles({
  ...settings,
  kind: "docker",
  programs: [],
  mirror: { url: "http://192.0.2.5:5000", redirect: {} },
})[0] as TextFile;

test("Docker's own lists gain Airlock's items and lose none, and its config stays closed to others", () => {
  const own = {
    "insecure-registries": ["corp.test"],
    "exec-opts": ["a=b", "native.cgroupdriver=cgroupfs"],
    "live-restore": false,
    debug: true,
  };
  const mended = diffContent(daemon, onDisk(JSON.stringify(own)))[0]?.repair.mended?.([]) ?? "";
  expect(JSON.parse(mended)).toEqual({
    ...own,
    "insecure-registries": ["corp.test", "192.0.2.5:5000"],
    "exec-opts": ["a=b", "native.cgroupdriver=systemd"],
  });
  expect(diffContent(daemon, onDisk(mended))).toEqual([]);
  expect([daemon.mode, containerdFiles({ ...settings, kind: "containerd", programs: [] })[0]?.mode]).toEqual([
    "600",
    "600",
  ]);
});

test("a setting that the owner made after the adoption outlives Airlock", () => {
  const left = (more: object) => {
    const now = onDisk(JSON.stringify({ ...JSON.parse(daemon.text), debug: true, ...more }));
    return ownersConfig(daemon, {
      files: new Map([
        [daemon.path, now],
        [ORIGINALS + daemon.path, onDisk('{"debug":true}')],
      ]),
    });
  };
  expect(left({})).toBeUndefined();
  expect(JSON.parse(left({ "data-root": "/data" }) ?? "")).toEqual({ debug: true, "data-root": "/data" });
});
