import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { NEWEST_MINOR, OLDEST_MINOR, traitsOf } from "../../../src/base/kubernetes-versions";
import { releaseOf } from "../../../src/images/versions";
import { airlock, checkout, clusterFile, smallCluster } from "../../support/cluster-file";

const plan = (kubernetesVersion: string, changes: object = {}) =>
  airlock("plan", clusterFile(stringify({ ...smallCluster, kubernetesVersion, ...changes })), "--json");
const etcd = (tag: string) => ({ images: { overrides: { etcd: { tag } } } });

const MINORS = Array.from({ length: NEWEST_MINOR - OLDEST_MINOR + 1 }, (_, index) => OLDEST_MINOR + index);

test("the manual's table is the one that is enforced", () => {
  const rows = readFileSync(join(checkout, "docs/reference/supported.md"), "utf8").match(/^\| 1\.\d+ .*/gm) ?? [];
  const wanted = MINORS.map((minor) => {
    const traits = traitsOf(`1.${minor}.0`);
    const { tags } = releaseOf(`1.${minor}.99`);
    const cgroups = traits.takesCgroupV1 ? "yes" : "with `allowCgroupV1`";
    return [
      `1.${minor}`,
      tags.etcd.slice(0, 3),
      `3.${traits.etcd[0]} to 3.${traits.etcd[1]}`,
      `${traits.containerd} or later`,
      cgroups,
    ];
  });
  expect(
    rows.map((row) =>
      row
        .split("|")
        .slice(1, -1)
        .map((cell) => cell.trim()),
    ),
  ).toEqual(wanted);
});

test.each(MINORS)("1.%s plans with the defaults, and with no warning", async (minor) => {
  expect(await plan(`1.${minor}.3`)).toMatchObject({ code: 0, stderr: "" });
});

test.each([
  ["1.30.9", {}, /supports 1.31 to 1.37/],
  ["1.38.0", {}, /the images of Kubernetes 1.38.0 are not known/],
  ["1.34.3", { runtime: { kind: "cri-o", version: "1.31.0" } }, /runtime.version.*use CRI-O 1.34/],
  ["1.38.0", { runtime: { version: "1.7.28" } }, /does not start with containerd 1.7.28/],
  ["1.36.8", etcd("3.5.26-0"), /images.overrides.etcd.tag.*does not start with the flags/],
  ["1.33.4", etcd("3.7.0-0"), /images.overrides.etcd.tag.*does not start with the flags/],
  [
    "1.37.3",
    { etcd: { extraArgs: { "experimental-compact-hash-check-enabled": true } } },
    /etcd 3.7.0 no longer has this flag/,
  ],
  ["1.37.3", { kubeletArgs: { "containerd-namespace": "k8s.io" } }, /the kubelet of 1.37.3 no longer has this flag/],
  ["1.36.8", { kubeletArgs: { "register-schedulable": false } }, /the kubelet of 1.36.8 no longer has this flag/],
  ["1.37.3", { disableKubeProxy: true }, /the bridge network needs kube-proxy/],
  ["1.37.3", { firewall: { open: true, ports: [8472] } }, /with its protocol/],
  ["1.37.3", { upstream: { sites: { "https://dl.k8s.io": "https://proxy.test" } } }, /with no https:/],
  ["1.37.3", { firewall: { ports: ["80/tcp"] } }, /can be used only with open: true/],
  ["1.37.3", { firewall: { open: true, ports: ["70000/tcp"] } }, /must be a port or a range/],
])("%s with %j is refused", async (version, changes, message) => {
  expect(await plan(version, changes)).toMatchObject({ code: 1, stdout: "", stderr: expect.stringMatching(message) });
});

test.each([
  ["1.37.3", { runtime: { version: "2.2.10" } }, /containerd 2.2.10 is not supported with Kubernetes 1.37.3/],
  ["1.34.3", { runtime: { kind: "cri-o", version: "1.33.2" } }, /CRI-O 1.33.2 is not supported/],
  ["1.34.1", {}, /a backup cannot be verified or restored with etcd:3.6.4-0/],
  ["1.36.8", { etcd: { extraArgs: { "experimental-compact-hash-check-enabled": true } } }, /^$/],
])("%s with %j plans, and warns of %s", async (version, changes, message) => {
  const { code, stdout, stderr } = await plan(version, changes);
  expect([code, JSON.parse(stdout).nodes.length, stderr]).toEqual([0, 2, expect.stringMatching(message)]);
});
