import { expect, test } from "vitest";
import type { AddressChange } from "../../../../src/host/readdress-record";
import { replaceAddresses, rewriteFile } from "../../../../src/kubeadm/readdress/rewrite";
import { containerdMirrorFiles } from "../../../../src/runtime/containerd/config";
import { mirrorOfFile } from "../../../../src/runtime/mirror-trust";
import { fc } from "../../../support/property";

const CHANGES: AddressChange[] = [
  { name: "mirror", kind: "mirror", from: "192.0.2.1", to: "198.51.100.1" },
  { name: "cp1", kind: "control-plane", from: "192.0.2.1", to: "198.51.100.1" },
  { name: "endpoint", kind: "endpoint", from: "192.0.2.1:6443", to: "api.site.example:443" },
];

test("addresses that are swapped, or are parts of each other, each become the right one", () => {
  const v4 = ["10.0.0.1", "10.0.0.11", "110.0.0.1", "10.0.0.110"];
  const v6 = ["fd00::1", "fd00::11", "fd00::1:1", "1:fd00::1"];
  const textOf = (all: string[]) =>
    all.map((each) => `--ip=${each},x https://${each.includes(":") ? `[${each}]` : each}:2380 "${each}"`).join("\n");
  fc.assert(
    fc.property(
      fc
        .constantFrom(v4, v6)
        .chain((all) =>
          fc.tuple(fc.constant(all), fc.shuffledSubarray(all), fc.shuffledSubarray(all, { minLength: 4 })),
        ),
      ([all, moved, to]) => {
        const table = new Map(moved.map((from, at) => [from, to[at]]));
        expect(replaceAddresses(textOf(all), [...table])).toBe(textOf(all.map((each) => table.get(each) ?? each)));
      },
    ),
  );
});

test("the endpoint and a control plane's own address part ways", () => {
  const server = (node: string, name: string) =>
    rewriteFile(node, `/etc/kubernetes/${name}.conf`, "server: https://192.0.2.1:6443", CHANGES);
  expect([server("cp1", "admin"), server("w1", "kubelet"), server("cp1", "scheduler")]).toEqual([
    "server: https://api.site.example:443",
    "server: https://api.site.example:443",
    "server: https://198.51.100.1:6443",
  ]);
});

test("a static pod keeps the name of the image that its node has, and needs no mirror to start", () => {
  const manifest = (address: string, policy: string) =>
    `- --advertise-address=${address}\nimage: 192.0.2.1:5000/etcd:3\nimagePullPolicy: ${policy}\n`;
  expect(rewriteFile("cp1", "/etc/kubernetes/manifests/etcd.yaml", manifest("192.0.2.1", "Always"), CHANGES)).toBe(
    manifest("198.51.100.1", "IfNotPresent"),
  );
});

test("the mirror's old name leads to its new address, and stays as that of a former mirror", () => {
  const [ca, { path, text }] = containerdMirrorFiles({ url: "https://192.0.2.1:5000", ca: "CA", redirect: {} });
  const moved = rewriteFile("w1", path, text, CHANGES);
  expect(moved.match(/https:\/\/[^/]+/g)).toEqual(["https://198.51.100.1:5000", "https://198.51.100.1:5000"]);
  expect([moved.includes(ca.path), mirrorOfFile(path, moved)]).toEqual([true, "192.0.2.1:5000"]);
});
