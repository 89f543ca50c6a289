import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { drain } from "../../../src/kube/drain";
import { pathOf } from "../../../src/kube/objects";
import { conditions, FakeKube } from "../../fakes/kube";
import { quietProgress } from "../../fakes/time";

vi.mock("node:timers/promises", async () => (await import("../../fakes/time")).instantTimers);
beforeEach(() => void vi.useFakeTimers({ toFake: ["Date"] }));
afterEach(() => void vi.useRealTimers());

const READY = { conditions: conditions(true) };
const UNSCHEDULABLE = { conditions: [{ type: "PodScheduled", status: "False" }] };

/**
 * Drains a node with both replicas of a workload, whose status never changes, as while the controller manager is away.
 * Each replacement comes late, with the given status. Returns how many pods had been evicted when each came.
 */
async function evictedAtReplacement(status: object, nodeName?: string) {
  const api = new FakeKube();
  const labels = { app: "web" };
  const ownerReferences = [{ apiVersion: "apps/v1", kind: "ReplicaSet", name: "web", uid: "web" }];
  const addPod = (name: string, nodeName: string | undefined, status: object) =>
    api.put(`/api/v1/namespaces/default/pods/${name}`, {
      metadata: { name, namespace: "default", uid: name, labels, ownerReferences },
      spec: { nodeName },
      status,
    });
  api.put(pathOf("node/w1"), { metadata: { name: "w1" }, spec: {} });
  api.put("/apis/apps/v1/namespaces/default/replicasets/web", {
    spec: { replicas: 2, selector: { matchLabels: labels } },
    status: { readyReplicas: 2 },
  });
  for (const name of ["a", "b"]) addPod(name, "w1", READY);
  const counts: number[] = [];
  const progress = quietProgress();
  const replace = (text: string) => {
    if (text.includes("the replacement for")) addPod(`new-${counts.push(api.evicted.length)}`, nodeName, status);
  };
  await drain(api, "w1", "reboot", 300, { ...progress, status: replace });
  expect([api.evicted, progress.said]).toEqual([["a", "b"], []]);
  return counts;
}

test("a drain evicts the next replica only when the last one's replacement is ready, whatever their owner's status says", async () => {
  expect(await evictedAtReplacement(READY, "w2")).toEqual([1, 2]);
});

test("a drain does not wait for a replacement that no node can take", async () => {
  expect(await evictedAtReplacement(UNSCHEDULABLE)).toEqual([1]);
});
