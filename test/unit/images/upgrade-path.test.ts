import { expect, test } from "vitest";
import { withEtcdVia } from "../../../src/bundle/gather/release";
import { refuseEtcdStep, refuseSkew, refuseStep, staleOverrides } from "../../../src/images/upgrade-path";
import { releaseOf } from "../../../src/images/versions";
import { fc } from "../../support/property";

const said = (failures: Error[]) => failures.map(({ message }) => message).join("\n");
const version = fc.tuple(fc.integer({ min: 31, max: 36 }), fc.integer({ min: 0, max: 15 }));

test("a step is sound if it goes forward by one minor at most", () => {
  fc.assert(
    fc.property(version, version, ([minor, patch], [toMinor, toPatch]) => {
      const isSound = toMinor === minor + 1 || (toMinor === minor && toPatch >= patch);
      expect(refuseStep("edge", `1.${minor}.${patch}`, `1.${toMinor}.${toPatch}`)).toHaveLength(isSound ? 0 : 1);
    }),
  );
});

test("a skipped minor names each step between", () => {
  expect(said(refuseStep("edge", "1.31.4", "1.34.3"))).toContain("go to 1.32, then 1.33 first");
});

test("a kubelet may be three minors behind, and no more", () => {
  const kubelets: [string, string][] = [
    ["w1", "1.31.4"],
    ["w2", "1.32.0"],
  ];
  expect(refuseSkew(kubelets, "1.35.0").map(({ what }) => what)).toEqual([
    "w1: its kubelet 1.31.4 cannot work with Kubernetes 1.35.0",
  ]);
});

test.each([
  [["3.5.21"], "3.6.5", false, /add registry.k8s.io\/etcd:3.5.32-0 to images.extra/],
  [["3.5.26", "3.5.9"], "3.6.5", false, /from etcd 3.5.9/],
  [["3.5.21"], "3.6.5", true, /^$/],
  [["3.5.26"], "3.6.5", false, /asks for 3.5.32/],
  [["3.5.32"], "3.6.5", false, /^$/],
  [["3.6.8"], "3.7.0", false, /asks for 3.6.11/],
  [["3.6.11"], "3.7.0", false, /^$/],
  [["3.6.6"], "3.6.8", false, /^$/],
  [["3.4.23"], "3.6.5", true, /skips a minor/],
  [["3.6.5", "3.6.5"], "3.5.26", false, /cannot read its data/],
  [["3.6.5", "3.5.26"], "3.5.26", false, /^$/],
  [[], "3.6.5", false, /^$/],
])("etcd from %j to %s, with the jump allowed: %s", (running, to, mayJump, message) => {
  expect(said(refuseEtcdStep("edge", running, to, mayJump))).toMatch(message);
});

test("an override is stale only where it is behind the release's own tag", () => {
  const overrides = {
    "kube-proxy": { tag: "v1.33.4" },
    pause: { tag: "3.10" },
    etcd: { tag: "3.6.10-0" },
    coredns: { repository: "site.test" },
    "kube-scheduler": { tag: "patched" },
  };
  expect(staleOverrides(releaseOf("1.34.3"), { overrides }).map(({ what }) => what.split(".")[2])).toEqual([
    "kube-proxy",
    "pause",
  ]);
});

test.each([
  [undefined, [], "3.6.11-0"],
  ["3.7.0-2", [], "3.6.11-0"],
  ["v3.7.1", [], "v3.6.11"],
  [undefined, ["site.test/etcd:3.6.10"], "3.6.11-0"],
  [undefined, ["site.test/etcd:3.6.12"], undefined],
])("with the tag %s and the extra images %j, a bundle adds etcd %s on the way to 1.37", (tag, extra, via) => {
  const earlier = { kubernetes: { version: "1.36.8" }, images: [{ role: "etcd", source: "site.test/etcd:3.6.8" }] };
  const spec = { upgrade: {}, images: { overrides: { etcd: { tag } }, extra } };
  expect(withEtcdVia(releaseOf("1.37.3"), earlier, spec).etcdVia).toBe(via);
});
