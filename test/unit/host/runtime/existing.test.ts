import { expect, test } from "vitest";
import { compareHost } from "../../../../src/drift/files";
import type { TextFile } from "../../../../src/files/managed";
import { filesToWrite } from "../../../../src/host/repair";
import { refuseUnreadable, runtimeProblems } from "../../../../src/host/runtime/existing";
import { afterActive, generationFor, usesSelinux } from "../../../../src/host/runtime/generation";
import { renderGeneration } from "../../../../src/render/runtime";
import { RUNTIMES } from "../../../../src/runtime/drivers";
import { JOINED, surveyOf } from "../../../support/survey";

const CONFIG = RUNTIMES.containerd.config;
const ACTIVE = "/var/lib/airlock/generations/active.json";
const RUNTIME = `[plugins."io.containerd.cri.v1.runtime"`;
const settings = {
  kind: "containerd",
  version: "2.3.8",
  sandboxImage: "pause.test/pause:1",
  settings: {},
  programs: [],
} as const;
const own = { ...settings, adopted: true } as const;

function refusals(files: object, version = "2.3.8") {
  const survey = surveyOf({ files, "own containerd": `containerd v${version}` });
  return runtimeProblems({ ...own, version }, survey, false).join("\n");
}

/** The runtime's config as a repair would write it. */
function repaired(runtime: object, files: object) {
  const survey = surveyOf({ files });
  const { config } = RUNTIMES[runtime.kind];
  const wanted = afterActive(generationFor(runtime as never, survey), survey).files.filter(
    ({ path }) => path === config,
  );
  return (filesToWrite(compareHost("w1", { files: wanted, units: [] }, survey))[0] as TextFile | undefined)?.text;
}

test("an import counts like the main file, and the last word wins", () => {
  const files = {
    [CONFIG]: 'version = 3\nimports = ["parts/*.toml"]\n',
    "/etc/containerd/parts/a.toml": `${RUNTIME}.containerd]\ndefault_runtime_name = "kata"\n`,
  };
  expect(refusals(files)).toMatch(/default runtime kata does not use the systemd.*parts\/a.toml/);
  const later = `${RUNTIME}.containerd.runtimes.kata.options]\nSystemdCgroup = true\n`;
  expect(refusals({ ...files, "/etc/containerd/parts/b.toml": later })).toBe("");
  expect(refusals({ ...files, "/etc/containerd/parts/b.toml": "= =" })).toContain("parts/b.toml is not valid TOML");
});

test.each([
  ['disabled_plugins = ["btrfs"]', /disabled_plugins .* has short names/],
  ['required_plugins = ["io.containerd.grpc.v1.cri", "opt"]', /required_plugins .* has short names/],
  ['disabled_plugins = ["cri"]', /^$/],
  ['disabled_plugins = []\nrequired_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]', /^$/],
])("%s", (text, message) => {
  expect(refusals({ [CONFIG]: text })).toMatch(message);
});

test.each([
  ["/etc/containerd/certs.d/", /^$/],
  ["/etc/containerd//certs.d:/etc/docker/certs.d", /^$/],
  ["/etc/containerd/certs", /registries are set up in/],
])("the folder of hosts %s", (folder, message) => {
  const text = `version = 2\n[plugins."io.containerd.grpc.v1.cri".registry]\nconfig_path = "${folder}"\n`;
  expect(refusals({ [CONFIG]: text }, "1.7.24")).toMatch(message);
});

test("an old bin_dir goes, but not from a node that an earlier release has set up with it", () => {
  const files = { [CONFIG]: `version = 3\n${RUNTIME}.cni]\nbin_dir = "/usr/libexec/cni"\nmax_conf_num = 2\n` };
  const text = repaired(own, files) ?? "";
  expect(text.match(/bin_dir.*|max_conf.*/g)).toEqual(['bin_dirs = [ "/opt/cni/bin" ]', "max_conf_num = 2"]);

  const generation = renderGeneration(own as never);
  const earlier = generation.files.map((file) => (file.path === CONFIG ? { ...file, forbids: [] } : file));
  const both = text.replace("max_conf_num", 'bin_dir = "/usr/libexec/cni"\nmax_conf_num');
  expect(
    repaired(own, { [CONFIG]: both, [ACTIVE]: JSON.stringify({ ...generation, files: earlier, format: 1 }) }),
  ).toBeUndefined();
});

test("Docker's settings are kept behind a byte order mark, and a file that cannot be read is not overwritten", () => {
  const { config } = RUNTIMES.docker;
  const text = repaired({ ...settings, kind: "docker" }, { [config]: '\ufeff{ "data-root": "/data" }\r\n' });
  expect(JSON.parse(text ?? "")).toMatchObject({ "data-root": "/data", "live-restore": true });
  expect(refuseUnreadable("w1", "docker", surveyOf({ files: { [config]: '{ "data-root": "/data", }' } }))).toHaveLength(
    1,
  );
});

test("SELinux is settled when a node is set up", () => {
  const record = (selinux?: true) => ({
    ...JOINED,
    [ACTIVE]: JSON.stringify({ format: 1, id: "g", files: [], selinux }),
  });
  const on = "1\npolicy";
  const cases = [
    { selinux: on },
    { selinux: "0\npolicy" },
    { files: record(true) },
    { selinux: "1" },
    {},
    { selinux: on, files: record() },
    { selinux: on, files: JOINED },
  ];
  expect(cases.map((sections) => usesSelinux(surveyOf(sections)))).toEqual([
    true,
    true,
    true,
    false,
    false,
    false,
    false,
  ]);
  const [confined, plain] = [{ selinux: on }, {}].map((sections) =>
    generationFor(settings as never, surveyOf(sections)),
  );
  expect(confined.id).toBe(plain.id);
  expect([confined, plain].map(({ files }) => JSON.stringify(files).includes("enable_selinux = true"))).toEqual([
    true,
    false,
  ]);
});

test.each([
  ["none", "sha256:theirs", 0],
  ["none", "sha256:earlier", 1],
  ["none", undefined, 1],
  ["bridge", "sha256:theirs", 1],
])("with cni: %s, a plugin that is %s is repaired %i times", (cni, digest, count) => {
  const plugin = (digest: string) => ({ path: "/opt/cni/bin/portmap", mode: "755", digest });
  const files = {
    [ACTIVE]: JSON.stringify({ format: 1, id: "g", files: [plugin("sha256:earlier")] }),
    "/var/lib/airlock/stamps/member.json": JSON.stringify({ format: 1, fixed: { "network.cni": cni } }),
  };
  const survey = surveyOf({ files, ...(digest && { "program /opt/cni/bin/portmap": `755 root:root ${digest}` }) });
  const wanted = afterActive({ id: "h", files: [plugin("sha256:ours")] }, survey);
  expect(compareHost("w1", { files: wanted.files, units: [] }, survey)).toHaveLength(count);
});

test("from containerd 2.3.9 on, a config that names no imports has those of conf.d", () => {
  const files = {
    [CONFIG]: "version = 3\n",
    "/etc/containerd/conf.d/gpu.toml": `${RUNTIME}.containerd]\ndefault_runtime_name = "gpu"\n${RUNTIME}.containerd.runtimes.runc.options]\nSystemdCgroup = false\n`,
  };
  expect(refusals(files, "2.3.9")).toContain("conf.d/gpu.toml");
  expect([refusals(files, "2.3.8"), refusals({ ...files, [CONFIG]: "imports = []" }, "2.3.9")]).toEqual(["", ""]);
  const drifts = (version: string) =>
    compareHost("w1", { ...renderGeneration({ ...settings, version }), units: [] }, surveyOf({ files })).some(
      ({ subject }) => subject.includes("gpu.toml"),
    );
  expect([drifts("2.3.8"), drifts("2.3.9")]).toEqual([false, true]);
});

test("a config of version 4 cannot move the socket, nor keep an import that its containerd would then refuse", () => {
  const moved = 'version = 4\n[plugins."io.containerd.server.v1.grpc"]\naddress = "/run/other.sock"\n';
  expect(repaired(own, { [CONFIG]: moved })).not.toContain("other.sock");
  const files = { [CONFIG]: 'version = 4\nimports = ["a.toml"]\n', "/etc/containerd/a.toml": "version = 4\n" };
  expect([refusals(files, "2.3.4"), refusals(files, "2.3.5")]).toEqual([
    expect.stringContaining("a.toml is of version 4"),
    "",
  ]);
});
