import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { pathOf } from "../../../../src/kube/objects";
import { SERVICES } from "../../../../src/kubeadm/services/compare";
import { awaitPods, CONFIG_ANNOTATION } from "../../../../src/kubeadm/services/pods";
import { conditions, FakeKube } from "../../../fakes/kube";
import { quietProgress } from "../../../fakes/time";

vi.mock("node:timers/promises", async () => (await import("../../../fakes/time")).instantTimers);
beforeEach(() => void vi.useFakeTimers({ toFake: ["Date"] }));
afterEach(() => void vi.useRealTimers());

const [proxy, dns] = SERVICES;
const UNSEEN = {};
const UNSCHEDULABLE = { status: { conditions: [{ type: "PodScheduled", status: "False" }] } };
const READY = { nodeName: "cp1", status: { conditions: conditions(true) } };
const CRASHING = {
  nodeName: "cp1",
  status: { containerStatuses: [{ restartCount: 2, state: { waiting: { reason: "CrashLoopBackOff" } } }] },
};

/** The service's one pod is in the next state at each poll, and stays in the last. */
function outcome(service, states, { isNodeReady = false } = {}) {
  const api = new FakeKube();
  api.put(pathOf("node/cp1"), { metadata: { name: "cp1" }, spec: {}, status: { conditions: conditions(isNodeReady) } });
  const template = {
    metadata: { annotations: { [CONFIG_ANNOTATION]: "new" } },
    spec: { containers: [{ image: "i" }] },
  };
  const advance = () => {
    const { nodeName, status } = states.length > 1 ? states.shift() : states[0];
    const metadata = { ...template.metadata, name: "p", labels: { "k8s-app": service.app } };
    api.put(pathOf("pod/p"), { metadata, spec: { ...template.spec, nodeName }, status });
  };
  advance();
  const progress = { ...quietProgress(), status: advance, startTimeout: 60 };
  return awaitPods(api, [{ spec: { template } }], service, progress).then(
    () => "done",
    ({ reason }) => reason,
  );
}

test.each(SERVICES)(
  "a $role pod that the scheduler has yet to see is waited for, though no Node is Ready",
  async (service) => {
    expect(await outcome(service, [UNSEEN, UNSEEN, CRASHING])).toContain("cp1: CrashLoopBackOff");
    expect(await outcome(service, [UNSEEN, READY])).toBe("done");
    expect(await outcome(service, [UNSEEN])).toBe(`after 60 s, ${service.role} is starting`);
  },
);

test("CoreDNS is left for later only if the scheduler finds no node, and no node could take it", async () => {
  expect(await outcome(dns, [UNSEEN, UNSCHEDULABLE])).toBe("done");
  expect(await outcome(dns, [UNSCHEDULABLE], { isNodeReady: true })).toContain("after 60 s");
});

test("a kube-proxy that is ready only for a moment has not started", async () => {
  expect(await outcome(proxy, [READY, READY, CRASHING])).toContain("CrashLoopBackOff");
});
