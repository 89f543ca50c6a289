import { expect, test } from "vitest";
import { scrub } from "../../src/cli/support";
import { diffContent } from "../../src/drift/content";
import type { TextFile } from "../../src/files/managed";
import { ORIGINALS } from "../../src/files/places";
import { runtimeProblems } from "../../src/host/runtime/existing";
import { ownersConfig } from "../../src/host/runtime/originals";
import { parseSurvey } from "../../src/host/survey/parse";
import type { Survey } from "../../src/host/survey/survey";
import { containerdFiles } from "../../src/runtime/containerd/config";
import { dockerFiles } from "../../src/runtime/docker/config";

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

const CRI = 'version = 2\n[plugins."io.containerd.grpc.v1.cri"]\n';
test.each([
  ['disabled_plugins = ["cri"]', undefined],
  [`${CRI}registry.config_path = ""`, undefined],
  [`${CRI}containerd.default_runtime_name = "gpu"\ncontainerd.runtimes.gpu.options.SystemdCgroup = true`, undefined],
  [`${CRI}containerd.default_runtime_name = "gpu"`, "default runtime gpu"],
  [`${CRI}registry.config_path = "/etc/docker/certs.d"`, "set up in /etc/docker/certs.d"],
  [`${CRI}registry.configs."corp.test".tls.ca_file = "/ca"`, "cannot stand beside"],
  ['[plugins.cri]\nsnapshotter = "zfs"', "of version 1"],
])("the host's containerd with %j", (text, cause) => {
  const survey = parseSurvey("own containerd\0containerd x v1.6.20") as Survey;
  survey.files.set("/etc/containerd/config.toml", onDisk(text));
  const found = runtimeProblems({ ...settings, kind: "containerd" }, survey, false).map(([said]) => said);
  expect(found).toEqual(cause ? [expect.stringContaining(cause)] : []);
});

test("the host's CRI-O is refused where Airlock would hide its logins", () => {
  const survey = parseSurvey("own cri-o\0crio version 1.34.1") as Survey;
  survey.files.set(
    "/etc/crio/crio.conf",
    onDisk('[crio.image]\nglobal_auth_file = "/auth"\npinned_images = [\n]\n# pinned_images = ["a"]'),
  );
  expect(runtimeProblems({ kind: "cri-o", version: "1.34.0", adopted: true }, survey, false)).toEqual([
    [expect.stringContaining("global_auth_file"), expect.any(String)],
  ]);
});

test("a support archive has no variable's value and no login, and keeps digests", () => {
  const image = "image: a.test:5000/b@sha256:00";
  const text = `- name: peer\n  value: LEAK\nEnvironment="HTTPS_PROXY=user:LEAK@proxy:3128"\nurl = "http://u:a@LEAK@proxy"\n${image}`;
  expect(scrub("a.yaml", text)).not.toContain("LEAK");
  expect(scrub("a.yaml", text)).toContain(image);
});
