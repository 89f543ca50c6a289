import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Api } from "../../../src/kube/kubectl-api";
import { Lease } from "../../../src/kube/lease";
import { LEASES } from "../../../src/kube/objects";
import { FakeKube } from "../../fakes/kube";
import { quietProgress } from "../../fakes/time";

vi.mock("node:timers/promises", async () => (await import("../../fakes/time")).instantTimers);
beforeEach(() => void vi.useFakeTimers({ toFake: ["Date", "setInterval", "clearInterval"] }));
afterEach(() => void vi.useRealTimers());

const PATH = `${LEASES}/airlock-gate`;
const held = (holderIdentity: string) => ({ metadata: { name: "airlock-gate" }, spec: { holderIdentity } });

function leaseAt(api: FakeKube | Api) {
  const losses: string[] = [];
  return {
    losses,
    lease: new Lease(
      async () => api,
      ({ message }) => losses.push(message),
    ),
  };
}

test("a Lease that another run takes is noticed, and is left to that run", async () => {
  const api = new FakeKube();
  const { lease, losses } = leaseAt(api);
  await lease.acquire(api, quietProgress());
  await vi.advanceTimersByTimeAsync(30_000);
  expect(losses).toEqual([]);
  api.put(PATH, held("another"));
  await vi.advanceTimersByTimeAsync(10_000);
  expect(losses[0]).toMatch(/has lost the Lease.*\s+cause: another holds it now/);
  await lease.release();
  expect(api.objects.get(PATH).spec.holderIdentity).toBe("another");
});

test("a Lease that has stopped changing is taken after a minute", async () => {
  const api = new FakeKube();
  api.put(PATH, held("dead"));
  const start = Date.now();
  await leaseAt(api).lease.acquire(api, quietProgress());
  expect([Date.now() - start, api.objects.get(PATH).spec.holderIdentity]).toEqual([
    60_000,
    expect.stringMatching(/^airlock-/),
  ]);
});

test("a Lease that is being renewed is waited for, but not for ever", async () => {
  const api = new FakeKube();
  const progress = { ...quietProgress(), status: () => api.put(PATH, held("alive")) };
  progress.status();
  await expect(leaseAt(api).lease.acquire(api, progress)).rejects.toThrow("the cluster is busy");
});

test.each([
  ["is empty and not ready", "Error from server (NotFound)", 0],
  ["is stopping", "connection refused", 0],
  ["has its data", "", 1],
])("a missing Lease is lost only if the data is there: the cluster %s", async (_name, stderr, count) => {
  const api = new Api({ host: { address: "192.0.2.1" } } as never);
  api.get = async () => undefined;
  api.attempt = async () => ({ code: stderr ? 1 : 0, stdout: "", stderr }) as never;
  const { lease, losses } = leaseAt(api);
  await lease.acquire(new FakeKube(), quietProgress());
  await vi.advanceTimersByTimeAsync(10_000);
  expect(losses).toHaveLength(count);
});
