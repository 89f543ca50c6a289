import { expect, test } from "vitest";
import { runtimeProblems } from "../../../../src/host/runtime/existing";
import { parseSurvey } from "../../../../src/host/survey/parse";
import type { Survey } from "../../../../src/host/survey/survey";

const onDisk = (text: string) => ({ mode: "600", owner: "root:root", text });
const settings = {
  version: "1.6.20",
  sandboxImage: "a.test/pause:1",
  settings: {},
  programs: [],
  adopted: true,
} as const;

const CRI = 'version = 2\n[plugins."io.containerd.grpc.v1.cri"]\n';
test.each([
  ['disabled_plugins = ["cri"]', undefined],
  [`${CRI}registry.config_path = ""`, undefined],
  [`${CRI}containerd.default_runtime_name = "gpu"\ncontainerd.runtimes.gpu.options.SystemdCgroup = true`, undefined],
  [`${CRI}containerd.default_runtime_name = "gpu"`, "default runtime gpu"],
  [`${CRI}registry.config_path = "/etc/docker/certs.d"`, "set up in /etc/docker/certs.d"],
  [`${CRI}registry.configs."corp.test".tls.ca_file = "/ca"`, "cannot be combined with"],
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
