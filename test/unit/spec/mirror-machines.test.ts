import { parse as parseToml } from "smol-toml";
import { expect, test } from "vitest";
import { parseReference } from "../../../src/base";
import { targetOf } from "../../../src/images/targets";
import { mirrorHost, mirrorUrl } from "../../../src/render/registry";
import { generationId } from "../../../src/render/runtime";
import { RUNTIMES } from "../../../src/runtime/drivers";
import { parseCluster } from "../../../src/spec/checks/cluster";
import { settingWarnings } from "../../../src/spec/checks/warnings";
import { formatPath } from "../../../src/spec/problems";
import { smallCluster } from "../../support/cluster-file";

const [a, b] = [{ address: "192.0.2.5" }, { address: "192.0.2.6" }];
const one = {
  url: "https://192.0.2.5:5000",
  ca: "CA",
  pull: { username: "u", password: "p" },
  redirect: { "docker.io": ["hub"] },
};
const two = { ...one, fallbacks: ["https://192.0.2.6:5000"] };

test.each([
  [{ host: a, hosts: [b] }, "mirror.hosts: give either host or hosts"],
  [{ hosts: [] }, "mirror.hosts: needs at least one machine"],
  [{ hosts: [a, a] }, "mirror.hosts[1].address: another machine of the mirror has this address"],
  [{ hosts: [a, { address: "fd00::6" }] }, "mirror.hosts[1].address: must be IPv4"],
  [{ hosts: [a, { address: "10.244.0.6" }] }, "(mirror.hosts[1])"],
  [{ hosts: [a, b], url: "https://harbor.example" }, "mirror: give either host"],
])("the mirror %j is refused", (mirror, text) => {
  const { problems } = parseCluster({ ...smallCluster, mirror });
  expect(problems.map(({ path, message }) => `${formatPath(path)}: ${message}`)).toEqual([
    expect.stringContaining(text),
  ]);
});

test("a spec with Docker is told that it does not fail over", () => {
  const spec = { ...smallCluster, mirror: { hosts: [a, b] } };
  expect(settingWarnings(spec)).toEqual([]);
  expect(settingWarnings({ ...spec, runtime: { kind: "docker" } })).toEqual([
    expect.stringContaining("cannot fail over"),
  ]);
});

test.each(["containerd", "cri-o", "docker"] as const)("a second machine restarts no %s", (kind) => {
  const settings = { kind, version: "2.0.0", sandboxImage: "pause", settings: {}, programs: [] };
  expect(generationId({ ...settings, mirror: two })).toBe(generationId({ ...settings, mirror: one }));
});

test("CRI-O gets each machine as a source, with its CA and login", () => {
  const [registries, logins, ...cas] = RUNTIMES["cri-o"].mirrorFiles(two);
  expect(parseToml(registries.text).registry[0]).toMatchObject({
    ...{ prefix: "docker.io", location: "192.0.2.5:5000/hub" },
    mirror: [{ location: "192.0.2.6:5000/hub" }],
  });
  expect(Object.keys(JSON.parse(logins.text).auths)).toEqual(["192.0.2.5:5000", "192.0.2.6:5000"]);
  expect(cas.map(({ path }) => path.split("/").at(-2))).toEqual(["192.0.2.5:5000", "192.0.2.6:5000"]);
});

test.each([
  [{ port: 443, tls: true }, "192.0.2.5"],
  [{ port: 80, tls: false }, "192.0.2.5"],
  [{ port: 80, tls: true }, "192.0.2.5:80"],
])("a mirror with %j is looked for in pods by the host in its images' names", (settings, host) => {
  const url = mirrorUrl(a.address, settings.port, settings.tls);
  expect([mirrorHost({ ...a, ...settings }), targetOf(parseReference("nginx:1"), {}, url).host]).toEqual([host, host]);
});

test.each([
  [{ jump: [{ host: "192.0.2.1" }] }, { privateKeyFile: "own" }, 1],
  [{ password: "shared" }, { agent: "/run/agent" }, 0],
  [{ privateKeyFile: "shared", passphrase: "shared" }, { privateKeyFile: "own" }, 0],
])("a mirror in Docker with the shared login %j and its own %j has %i problems", (shared, ssh, count) => {
  const { problems } = parseCluster({
    ...smallCluster,
    ssh: shared,
    mirror: { host: { ...a, ssh }, container: { image: "registry:3.0.0" } },
  });
  expect(problems.map(({ message }) => message)).toEqual(Array(count).fill(expect.stringContaining("with OpenSSH")));
});
