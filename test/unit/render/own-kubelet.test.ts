import { expect, test } from "vitest";
import { merge, UNKNOWN } from "../../../src/base";
import { planCluster } from "../../../src/cli/plan";
import { checkEachHost } from "../../../src/preflight/check-each-host";
import { siteOf } from "../../../src/preflight/site";
import { withKubelet } from "../../../src/render/cluster-settings";
import { parseCluster } from "../../../src/spec/checks/cluster";
import { formatPath } from "../../../src/spec/problems";
import { smallCluster } from "../../support/cluster-file";
import { fc, table } from "../../support/property";
import { surveyOf } from "../../support/survey";

const workers = (...kubelets: (object | undefined)[]) =>
  kubelets.map((kubelet, index) => ({ name: `w${index + 1}`, address: `192.0.2.${21 + index}`, kubelet }));
const parsed = (changes: object) => parseCluster({ ...smallCluster, ...changes });

test("a node's settings win over its pool's, and those over the cluster's, which stay as they are", () => {
  fc.assert(
    fc.property(table, table, table, (cluster, pool, node) => {
      const settings = { kubelet: structuredClone(cluster) };
      expect(withKubelet(settings, pool, node).kubelet).toEqual(merge(merge(cluster, pool), node));
      expect(withKubelet(settings, undefined, undefined)).toEqual({ kubelet: cluster });
    }),
  );
  expect(withKubelet({ kubelet: { maxPods: 1 } }, UNKNOWN as never)).toEqual({ kubelet: UNKNOWN });
});

test("a node may not set what Airlock sets, nor sign its own certificate where the API server verifies it", () => {
  const places = (changes: object) => parsed(changes).problems.map(({ path }) => formatPath(path));
  const nodes = { workers: workers({ cgroupDriver: "cgroupfs" }, { serverTLSBootstrap: false }) };
  expect(places(nodes)).toEqual(["workers[0].kubelet.cgroupDriver"]);
  const apiServer = { extraArgs: { "kubelet-certificate-authority": "/etc/kubernetes/pki/ca.crt" } };
  expect(places({ ...nodes, apiServer })[1]).toBe("workers[1].kubelet.serverTLSBootstrap");
});

test("the host checks go by each node's own settings", () => {
  const { value } = parsed({
    mirror: undefined,
    dns: { corefile: ". { forward . /etc/resolv.conf }" },
    workers: workers({ failSwapOn: false }, { resolvConf: "/etc/pods.conf" }, undefined),
  });
  const site = siteOf(value, () => []);
  const seen = site.hosts.map((host) => ({ ...host, survey: surveyOf({ swaps: "Filename\n/dev/sda2" }) }));
  const failing = (name: string) =>
    checkEachHost(site, seen)
      .flatMap(({ check, node }) => (check === name && node !== "cp1" ? node : []))
      .sort();
  expect([failing("swap"), failing("resolver")]).toEqual([
    ["w2", "w3"],
    ["w1", "w3"],
  ]);
});

test("the plan shows a node's own settings on that node alone", () => {
  const { nodes } = planCluster(parsed({ workers: workers({ maxPods: 57 }, undefined) }).value);
  const having = nodes.filter(({ files }) => Object.values(files).some((text) => text.includes("maxPods: 57")));
  expect(having.map(({ name }) => name)).toEqual(["w1"]);
});
