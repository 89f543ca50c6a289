import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { PROXY_PODS, proxyProbe } from "../../../../src/kubeadm/health/kube-proxy";
import { conditions, FakeKube } from "../../../fakes/kube";

vi.mock("node:timers/promises", async () => (await import("../../../fakes/time")).instantTimers);
beforeEach(() => void vi.useFakeTimers({ toFake: ["Date"] }));
afterEach(() => void vi.useRealTimers());

test("a join waits for its node's kube-proxy to stay up, and fails on one that cannot start", async () => {
  const api = new FakeKube();
  const put = (status: object) =>
    api.put(PROXY_PODS.replace(/\?.*/, "/p"), {
      metadata: { name: "p", labels: { "k8s-app": "kube-proxy" } },
      spec: { nodeName: "w1" },
      status,
    });
  const probe = proxyProbe("w1", () => true);
  const after = (seconds: number) => {
    vi.setSystemTime(Date.now() + seconds * 1000);
    return probe(api).catch(({ message }) => message);
  };
  put({ conditions: conditions(true) });
  expect([await after(0), await after(3)]).toEqual(["p is not ready on w1", undefined]);
  put({ containerStatuses: [{ state: { waiting: { reason: "ImagePullBackOff", message: "no such tag" } } }] });
  expect([await after(0), await after(20)]).toEqual([
    "p is not ready on w1",
    expect.stringContaining("ImagePullBackOff: no such tag"),
  ]);
});
