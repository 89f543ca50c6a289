import { expect, test } from "vitest";
import { bootProbe, nodePodsProbe, readyNodePods } from "../../../../src/kubeadm/health/after-boot";
import { conditions, FakeKube } from "../../../fakes/kube";

const PODS = "/api/v1/namespaces/kube-system/pods";
const DAEMON_SET = "/apis/apps/v1/namespaces/kube-system/daemonsets/agent";

function putPod(api: FakeKube, name: string, containerID: string, isReady = true) {
  api.put(`${PODS}/${name}`, {
    metadata: { name, namespace: "kube-system", ownerReferences: [{ kind: "DaemonSet", name: "agent" }] },
    spec: { nodeName: "w1" },
    status: { conditions: conditions(isReady), containerStatuses: [{ containerID }] },
  });
}

test("a Node that is Ready from before the boot does not count", async () => {
  const api = new FakeKube();
  api.put("/api/v1/nodes/w1", { status: { conditions: conditions(true), nodeInfo: { bootID: "old" } } });
  expect(await bootProbe("w1", "new")(api)).toContain("has not reported since the boot");
  expect(await bootProbe("w1", "old")(api)).toBeUndefined();
});

test("a DaemonSet is back when its pod is ready with new containers, or when it has been deleted", async () => {
  const api = new FakeKube();
  api.put(DAEMON_SET, {});
  putPod(api, "agent-a", "old");
  const probe = nodePodsProbe("w1", await readyNodePods(api, "w1"));
  expect(await probe(api)).toBe("kube-system/agent-a is not ready on w1");
  api.objects.delete(`${PODS}/agent-a`);
  expect(await probe(api)).toBe("agent has no pod on w1");
  putPod(api, "agent-b", "new", false);
  expect(await probe(api)).toBe("kube-system/agent-b is not ready on w1");
  putPod(api, "agent-b", "new");
  expect(await probe(api)).toBeUndefined();
  api.objects.clear();
  expect(await probe(api)).toBeUndefined();
});
