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

/** A pod of the service is in the next state at each poll, and stays in the last. The one `beside` it never changes. */
function outcome(service, states, { isNodeReady = false, isTakeover = false, beside, warn = () => {} } = {}) {
  const api = new FakeKube();
  api.put(pathOf("node/cp1"), { metadata: { name: "cp1" }, spec: {}, status: { conditions: conditions(isNodeReady) } });
  const template = {
    metadata: { annotations: { [CONFIG_ANNOTATION]: "new" } },
    spec: { containers: [{ image: "i" }] },
  };
  const put = (name, { nodeName, status }) => {
    const metadata = { ...template.metadata, name, labels: { "k8s-app": service.app } };
    api.put(pathOf(`pod/${name}`), { metadata, spec: { ...template.spec, nodeName }, status });
  };
  const advance = () => put("p", states.length > 1 ? states.shift() : states[0]);
  if (beside) put("other", beside);
  advance();
  const progress = { ...quietProgress(), status: advance, warn, startTimeout: 60 };
  return awaitPods(api, [{ spec: { template } }], service, progress, { isTakeover }).then(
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

test.each(SERVICES)("with no state, $role stops the run only if it crashes and works nowhere", async (service) => {
  const takeover = { isNodeReady: true, isTakeover: true };
  const exited = { nodeName: "cp1", status: { containerStatuses: [{ restartCount: 2, state: { terminated: {} } }] } };
  expect(await outcome(service, [CRASHING], { ...takeover, beside: READY })).toBe("done");
  expect(await outcome(service, [CRASHING], { beside: READY })).toContain("CrashLoopBackOff");
  const warn = vi.fn();
  expect(await outcome(service, [{ nodeName: "cp1" }], { ...takeover, warn })).toBe("done");
  expect(warn).toHaveBeenCalledExactlyOnceWith(expect.stringContaining(`No pod of ${service.role} is ready`));
  const waiting = (reason) => ({
    nodeName: "cp1",
    status: { containerStatuses: [{ state: { waiting: { reason } } }] },
  });
  expect(await outcome(service, ["ErrImagePull", "ImagePullBackOff"].map(waiting), takeover)).toContain("BackOff");
  expect(await outcome(service, [exited, CRASHING], takeover)).toContain("CrashLoopBackOff");
});
