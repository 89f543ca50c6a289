import { parse as parseToml } from "smol-toml";
import { expect, test } from "vitest";
import { assignRanges, contains, endpointOf, isRange, overlap, rangesOf } from "../../../../src/base/addresses";
import { planCluster } from "../../../../src/cli/plan";
import { parseCluster } from "../../../../src/spec/checks/cluster";
import { formatPath } from "../../../../src/spec/problems";
import { smallCluster } from "../../../support/cluster-file";
import { awkwardText, fc } from "../../../support/property";

const parsed = (changes: object) => parseCluster({ ...smallCluster, ...changes });
const problems = (changes: object) =>
  parsed(changes).problems.map(({ path, message }) => `${formatPath(path)}: ${message}`);
function filesOf(changes: object) {
  expect(problems(changes)).toEqual([]);
  return planCluster(parsed(changes).value).nodes[0]?.files ?? {};
}
const INIT = "/etc/airlock/kubeadm/init.yaml";
const mirror = { host: { address: "192.0.2.5" } };

test.each([
  [{ kubeletArgs: { "pod-infra-container-image": "a" } }, /images.overrides.pause/],
  [{ apiServer: { extraArgs: { "enable-admission-plugins": "AlwaysPullImages" } } }, /images.pullPolicy/],
  [{ runtime: { kind: "cri-o", settings: { crio: { image: { pause_image: "a" } } } } }, /images.overrides.pause/],
  [
    { runtime: { kind: "docker", settings: { "registry-mirrors": ["https://a.test"] } } },
    /Docker Hub alone.*use mirror/,
  ],
  [
    { runtime: { kind: "docker", settings: { "exec-opts": ["native.cgroupdriver=cgroupfs"] } } },
    /systemd cgroup driver/,
  ],
  [
    { workers: [{ name: "w1", address: "192.0.2.21", runtime: { settings: { sandbox_image: "a" } } }] },
    /^workers\[0\].runtime.*overrides.pause/,
  ],
  [{ patches: [{ target: "kubeletconfiguration", patch: { cgroupDriver: "cgroupfs" } }] }, /Airlock sets this/],
  [{ controllerManager: { extraArgs: { "cluster-cidr": "a" } } }, /network.podCidr/],
  [{ network: { serviceCidr: "fd00::/112" } }, /must have IPv4, as podCidr/],
  [{ workers: [{ name: "w1", address: "fd00::21" }] }, /^workers\[0\].address: the node has IPv6/],
  [{ network: { podCidr: "10.244.0.0/16,10.245.0.0/16" } }, /an IPv4 and an IPv6 one/],
  [{ mirror: { host: { address: "fd00::5" } } }, /^mirror.host.address: must be IPv4/],
])("%j is an error that points to the right setting", (changes, pattern) => {
  expect(problems(changes)).toEqual([expect.stringMatching(pattern)]);
});

test("allowCgroupV1 sets both of the opt-outs", () => {
  const files = filesOf({ kubernetesVersion: "1.35.0", allowCgroupV1: true });
  expect(files[INIT]).toContain("- SystemVerification");
  expect(Object.values(files).join()).toContain("failCgroupV1: false");
});

test.each([
  ["containerd", "/run/containerd/containerd.sock", "/etc/containerd/config.toml"],
  ["cri-o", "/run/crio/crio.sock", "/etc/crio/crio.conf.d/99-zz-airlock.conf"],
  ["docker", "/run/cri-dockerd.sock", "/etc/systemd/system/cri-docker.service"],
])("on %s, kubeadm is told the socket, and an override reaches the pause image", (kind, socket, file) => {
  const files = filesOf({ mirror, runtime: { kind }, images: { overrides: { pause: { tag: "9.9" } } } });
  for (const name of [INIT, INIT.replace("init", "join")]) expect(files[name]).toContain(`criSocket: unix://${socket}`);
  expect(files[file]).toContain("192.0.2.5:5000/registry.k8s.io/pause:9.9");
});

test("containerd 2 gets one folder of hosts and no inline mirror, and CRI-O one registry for short names", () => {
  const { plugins } = parseToml(filesOf({ mirror })["/etc/containerd/config.toml"] ?? "");
  expect(plugins?.["io.containerd.cri.v1.images"].registry).toEqual({ config_path: "/etc/containerd/certs.d" });
  const registries = filesOf({ runtime: { kind: "cri-o" } })["/etc/containers/registries.conf.d/99-zz-airlock.conf"];
  expect(parseToml(registries ?? "")).toEqual({ "unqualified-search-registries": ["docker.io"] });
});

test("IPv6 addresses get one spelling, and brackets before a port", () => {
  const network = { podCidr: "FD10:0244:0::/56", serviceCidr: "fd10:96::/112" };
  const init = filesOf({ network, workers: [], controlPlanes: [{ name: "cp1", address: "FD00:0:0::0011" }] })[INIT];
  for (const part of ["advertiseAddress: fd00::11", '"[fd00::11]:6443"', "podSubnet: fd10:244::/56"])
    expect(init).toContain(part);
  expect(["[fd00::1]", "[fd00::1]:8443", "api.test"].map((each) => endpointOf(each, ""))).toEqual([
    "[fd00::1]:6443",
    "[fd00::1]:8443",
    "api.test:6443",
  ]);
});

test("in dual stack every node gets ranges of its own within both", () => {
  const pods = "10.244.0.0/16,fd10:244::/56";
  fc.assert(
    fc.property(fc.uniqueArray(fc.string(), { maxLength: 20 }), (names) => {
      const all = [...assignRanges(pods, names, {}).values()];
      expect(all).toHaveLength(names.length);
      for (const [index, own] of all.entries()) {
        expect(rangesOf(own).map((range) => isRange(range) && contains(pods, range.split("/")[0] ?? ""))).toEqual([
          true,
          true,
        ]);
        expect(all.slice(0, index).some((other) => overlap(other, own))).toBe(false);
      }
    }),
    { numRuns: 30 },
  );
});

test("no text in an address, a range or an endpoint makes the check itself fail", () => {
  const text = fc.oneof(
    awkwardText,
    fc.string({ unit: fc.constantFrom("fd00", ":", "::", "/", "64", "1", ".", ",", "[", "]", "%") }),
  );
  fc.assert(
    fc.property(text, (value) => {
      const changes = { endpoint: value, network: { podCidr: value }, workers: [{ name: "w1", address: value }] };
      expect(problems(changes)).not.toEqual([]);
    }),
  );
});

test.each([
  [{}, "192.0.2.11"],
  [{ virtualAddress: "192.0.2.10" }, "192.0.2.10"],
  [{ virtualAddress: "192.0.2.10", endpoint: "api.site.test" }, "api.site.test"],
])("the endpoint of %j is exempt from the runtime's proxy", (changes, host) => {
  const files = filesOf({ ...changes, runtime: { proxy: { url: "http://proxy.test:3128" } } });
  expect(files["/etc/airlock/runtime/proxy.env"]).toContain(`NO_PROXY="localhost,127.0.0.1,${host},10.244.0.0/16,`);
});
