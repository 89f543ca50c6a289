import { describe, expect, test } from "vitest";
import { checkHosts, isExempt } from "../../src/node/host-checks";
import { siteOf } from "../../src/node/site";
import { parseSurvey } from "../../src/node/survey";
import { HOST_TOOLS, NODE_TOOLS } from "../../src/node/survey-script";
import { pendingPackages } from "../../src/node/system-packages";
import { explain } from "../../src/node/watch";
import { parseCluster } from "../../src/spec/checks";
import { smallCluster } from "../support/cluster-file";

// What no lab host can be made to show, given as the survey's own sections.

const SOUND = {
  release: "debian||12",
  kernel: "6.1.0",
  cgroups: "2",
  cpus: "2",
  memory: "4000000",
  disk: "9000000 4096",
  architecture: "x86_64",
  tools: [...HOST_TOOLS, ...NODE_TOOLS].join("\n"),
  present: "/run/systemd/system\n/etc/resolv.conf",
  addresses: "2: eth0 inet 192.0.2.11/24",
};
const surveyOf = (sections: object) =>
  parseSurvey(
    Object.entries({ ...SOUND, clock: Math.floor(Date.now() / 1000), ...sections })
      .flat()
      .join("\0"),
  );

function problems(sections: object, changes: object = {}) {
  const site = siteOf(parseCluster({ ...smallCluster, workers: [], ...changes }).value, () => []);
  const seen = site.hosts.map((host) => ({ ...host, survey: surveyOf(sections) }));
  return checkHosts(site, seen as never).map(({ check, cause, fix }) => `${check}: ${cause}; ${fix}`);
}

const only = (pattern: RegExp) => [expect.stringMatching(pattern)];

describe.each([
  ["ubuntu|debian|24.04", "iproute2", "a.deb"],
  ["rocky|rhel centos fedora|9.4", "iproute", "a.rpm"],
  ["rhel|fedora|8.10", "iproute", "a.rpm"],
  ["sles|suse|15.6", "iproute2", "a.rpm"],
  ["opensuse-leap|suse opensuse|15.6", "iproute2", "a.rpm"],
])("%s", (release, ip, file) => {
  test("is accepted, and has its own names and kind of package", () => {
    expect(problems({ release })).toEqual([]);
    expect(problems({ release, tools: SOUND.tools.replace("\nip\n", "\n") })).toEqual(
      only(new RegExp(`install ${ip},`)),
    );
    const all = ["a.deb", "a.rpm"].map((name) => ({ name, digest: name }));
    expect(pendingPackages(all, surveyOf({ release }) as never).map(({ name }) => name)).toEqual([file]);
  });
});

test.each([
  [{ release: "centos|rhel|7" }, /^os: .*use 8 or later/],
  [{ release: "alpine||3.20" }, /^os: it runs alpine/],
  [{ kernel: "3.10.0-1160.el7" }, /^kernel: /],
  [{ memory: "1000000" }, /^memory: /],
  [{ selinux: "1" }, /^selinux: .*container-selinux/],
  [{ firewalld: "running 10.96.0.0/12" }, /^firewall: .*--add-source=10.244.0.0\/16`/],
  [{ swaps: "Filename\n/dev/zram0" }, /^swap: swap \/dev\/zram0 is on; pulumi up turns it off/],
  [{ units: "Id=dev-sda3.swap\nWantedBy=swap.target\nSourcePath=/dev/sda3" }, /^swap: swap dev-sda3.swap at boot/],
])("%j is named", (sections, pattern) => {
  expect(problems(sections)).toEqual(only(pattern));
});

test("SELinux with a policy for containers, and a wider route out, are no problem", () => {
  expect(
    problems({ selinux: "1\npolicy", routes: "10.0.0.0/8 via 192.0.2.1 dev eth0\ndefault via 192.0.2.1" }),
  ).toEqual([]);
});

test("1.35 on cgroup v1 needs the one option", () => {
  expect(problems({ cgroups: "1" })).toEqual([]);
  expect(problems({ cgroups: "1" }, { kubernetesVersion: "1.35.0" })).toEqual(only(/allowCgroupV1/));
  expect(problems({ cgroups: "1" }, { kubernetesVersion: "1.35.0", allowCgroupV1: true })).toEqual([]);
});

test("the host's own runtime must be there, in the version that the spec says", () => {
  const [runtime, mirror] = [{ kind: "cri-o", source: "host" }, { url: "https://mirror.test" }];
  expect(problems({}, { runtime: { kind: "cri-o" } })).toEqual(only(/no podman/));
  expect(problems({}, { runtime, mirror })).toEqual(only(/no CRI-O of its own/));
  expect(problems({ "own cri-o": "crio version 1.32.1" }, { runtime, mirror })).toEqual(only(/its CRI-O is 1.32.1/));
  expect(problems({ "own cri-o": "crio version 1.34.2" }, { runtime, mirror })).toEqual([]);
});

test("NO_PROXY is read as Go reads it", () => {
  const lists = ["*", "a.b.test", ".b.test", "b.test:5000", " x, B.test", "ab.test", "a.b", ""];
  expect(lists.filter((list) => isExempt("a.b.test", list))).toEqual(lists.slice(0, 5));
  expect(["10.0.0.0/8", "10.1.0.0/16", "fd00::/8"].filter((list) => isExempt("10.2.0.1", list))).toEqual([
    "10.0.0.0/8",
  ]);
});

test.each([
  ["x509: certificate has expired or is not yet valid: current time", /clock/],
  ["x509: certificate is valid for 10.96.0.1, not 192.0.2.10", /certSANs/],
  ["listen tcp 0.0.0.0:10250: bind: address already in use", /ss -ltnp/],
  ['failed to get sandbox image "registry.k8s.io/pause:3.8"', /mirror/],
])("%s has its remedy", (line, fix) => {
  expect(explain(line)?.fix).toMatch(fix);
});
