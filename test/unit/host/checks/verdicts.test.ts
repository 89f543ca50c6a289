import { describe, expect, test } from "vitest";
import { pendingPackages } from "../../../../src/host/packages/install";
import { explain } from "../../../../src/kubeadm/health/watch";
import { refuseHosts } from "../../../../src/resources/check-site";
import { checked, JOINED, only, problems, SOUND, surveyOf } from "../../../support/survey";

// What no lab host can be made to show, given as the survey's own sections.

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
  [{ selinux: "1", release: "rocky|rhel|9.4" }, /^selinux: .*container-selinux/],
  [{ selinux: "1" }, /^selinux: .*selinux-policy-default/],
  [{ selinux: "0\nboot" }, /^selinux: SELinux will be enforcing after a reboot/],
  [{ selinux: "1\npolicy", files: JOINED }, /^selinux: .*set up without it/],
  [
    {
      "lacking modules": "br_netfilter\nxt_comment\nnft_compat\nip_tables",
      release: "rhel|fedora|10.0",
      kernel: "6.12.0-55.el10",
    },
    /^kernel: its kernel lacks the modules br_netfilter, xt_comment, nft_compat; install kernel-modules-extra-6.12.0-55.el10,/,
  ],
  [{ swaps: "Filename\n/dev/zram0" }, /^swap: swap \/dev\/zram0 is on; pulumi up turns it off/],
])("%j is named", (sections, pattern) => {
  expect(problems(sections).filter((each) => !each.startsWith("runtime"))).toEqual(only(pattern));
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

test.each([
  ["x509: certificate has expired or is not yet valid: current time", /clock/],
  ["x509: certificate is valid for 10.96.0.1, not 192.0.2.10", /certSANs/],
  ["listen tcp 0.0.0.0:10250: bind: address already in use", /ss -ltnp/],
  ['failed to get sandbox image "registry.k8s.io/pause:3.8"', /mirror/],
])("%s has its remedy", (line, fix) => {
  expect(explain(line)?.fix).toMatch(fix);
});

test.each(["ip_tables", "nft_compat"])("a kernel that lacks only %s will do", (name) => {
  expect(problems({ "lacking modules": name })).toEqual([]);
});

test("on a node that serves, cgroup v1 refuses the upgrade to 1.35, and is a warning once the node has that version", () => {
  const refusals = (version: string) => {
    const files = {
      ...JOINED,
      "/var/lib/airlock/generated/release/record.json": JSON.stringify({ format: 1, version }),
    };
    return refuseHosts(checked({ cgroups: "1", files }, { kubernetesVersion: "1.35.12" })).map(({ what }) => what);
  };
  expect(refusals("1.34.3")).toEqual(['cp1: the host check "cgroups" failed']);
  expect(refusals("1.35.0")).toEqual([]);
});

test.each(["cpus", "memory", "disk", "kernel"])("a probe of %s that gave no answer is a warning", (name) => {
  expect(problems({ [name]: "" })).toEqual(only(/could not be read, and was not checked/));
  expect(refuseHosts(checked({ [name]: "" }))).toEqual([]);
});

test("a full disk is an answer", () => {
  expect(problems({ disk: "0 4096" })).toEqual(only(/^disk: \/var\/lib has 0 B free/));
});
