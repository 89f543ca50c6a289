import { expect, test } from "vitest";
import { compareFile } from "../../../../src/drift/files";
import { flatten } from "../../../../src/files/settings";
import { withDrains } from "../../../../src/host/runtime/storage";
import { dockerFiles } from "../../../../src/runtime/docker/config";
import { RUNTIME_KINDS } from "../../../../src/runtime/drivers";
import { storageOf } from "../../../../src/runtime/storage";
import { surveyOf } from "../../../fakes/host";

test("a runtime's storage moves with its folders and drivers, and not with a default that is spelled out", () => {
  const moving = [
    { root: "/srv" },
    { "data-root": "/srv" },
    { crio: { runroot: "/srv" } },
    { plugins: { a: { snapshotter: "zfs" } } },
  ];
  const staying = [
    {},
    { root: "/var/lib/containerd/" },
    { "data-root": "/var/lib/docker" },
    { debug: { level: "info" } },
    { plugins: { a: { root: "/srv" } } },
  ];
  expect(
    [...moving, ...staying].map((settings) => RUNTIME_KINDS.some((kind) => storageOf(kind, flatten(settings)) !== "")),
  ).toEqual([...moving.map(() => true), ...staying.map(() => false)]);
});

test("a repair drains the node only where the runtime runs with its storage elsewhere", () => {
  const [file] = dockerFiles({ sandboxImage: "pause:1", settings: { "data-root": "/srv", debug: true } });
  const edited = file.text.replace("/srv", "/opt").replace(/"debug": true/, '"debug": false');
  const disruptions = (onDisk: string, running: string) => {
    const units = new Map([["docker.service", { state: "active" }]]);
    const started = new Map([["docker.service", new Map([[file.path, { text: running }]])]]);
    const findings = compareFile("w1", { ...file, mode: "600" }, surveyOf({ [file.path]: onDisk }, { units, started }));
    return withDrains("docker", findings)
      .map(({ disturbs }) => disturbs)
      .sort();
  };
  expect([disruptions(edited, edited), disruptions(file.text, edited), disruptions(edited, file.text)]).toEqual([
    ["drain", "runtime restart"],
    ["drain", "runtime restart"],
    ["nothing", "nothing"],
  ]);
});
