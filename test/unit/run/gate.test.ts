import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Failure } from "../../../src/base/failure";
import { Api } from "../../../src/kube/kubectl-api";
import { LEASES, NODES } from "../../../src/kube/objects";
import { podRanges } from "../../../src/resources/network/pod-ranges";
import { Gate, NoApi } from "../../../src/run/gate";
import { drainIfPossible } from "../../../src/run/turn-drain";
import { conditions, FakeKube } from "../../fakes/kube";
import { quietProgress } from "../../fakes/time";

vi.mock("node:timers/promises", async () => (await import("../../fakes/time")).instantTimers);
beforeEach(() => void vi.useFakeTimers({ toFake: ["Date", "setInterval", "clearInterval"] }));
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

const LEASE = `${LEASES}/airlock-gate`;
const REFUSED = "The connection to the server was refused";
const controlPlanes = [{ name: "cp1", host: { address: "127.0.0.1" }, attempt: async () => ({ code: 0, stdout: "" }) }];
const turnOf = (role: string) => ({ name: "n1", role, maxUnavailable: 1, controlPlanes });

/** An API that answers when it is looked for, and goes away for `seconds` at the first `call`. */
function apiThatLeaves(call: "get" | "write" | "nodes", seconds: number) {
  const api = new FakeKube();
  api.put(`${NODES}/n1`, { metadata: { name: "n1" }, spec: {}, status: { conditions: conditions(true) } });
  api.put(LEASE, { metadata: { name: "airlock-gate" }, spec: { holderIdentity: "killed" } });
  let backAt = 0;
  vi.spyOn(api, call).mockImplementationOnce(async () => {
    backAt = Date.now() + seconds * 1000;
    if (call === "write") return REFUSED;
    throw new Failure("cp1: cannot read", REFUSED);
  });
  vi.spyOn(Api, "find").mockImplementation(async () => {
    if (Date.now() < backAt) throw new Failure("no control plane answers");
    return api;
  });
  return api;
}

function pass(role: string, api: FakeKube, progress = quietProgress()) {
  const step = async (wasReady) => ({ wasReady, holder: api.objects.get(LEASE).spec.holderIdentity });
  return new Gate(() => true, vi.fn()).pass(turnOf(role), { ...progress, stack: "dev" }, step);
}

test.each(["control-plane", "worker"].flatMap((role) => ["get", "write", "nodes"].map((call) => [role, call])))(
  "a %s gets its turn under the Lease, though the API restarts at the gate's %s",
  async (role, call) => {
    expect(await pass(role, apiThatLeaves(call, 30))).toEqual({
      wasReady: true,
      holder: expect.stringMatching(/^airlock-/),
    });
  },
);

test("if the API stays away, a control plane may repair it and a worker is left alone", async () => {
  expect(await pass("control-plane", apiThatLeaves("get", 3600))).toEqual({ wasReady: false, holder: "killed" });
  await expect(pass("worker", apiThatLeaves("get", 3600))).rejects.toThrow(NoApi);
});

test("a refusal that lasts is reported", async () => {
  const api = apiThatLeaves("get", 0);
  api.write = async () => "Forbidden";
  await expect(pass("worker", api)).rejects.toThrow(/cannot take the Lease.*\s+cause: Forbidden/);
});

test("a run that keeps the Lease is waited for only once", async () => {
  const api = apiThatLeaves("nodes", 0);
  const start = Date.now();
  const progress = { ...quietProgress(), status: () => api.put(LEASE, api.objects.get(LEASE)) };
  await expect(pass("worker", api, progress)).rejects.toThrow("the cluster is busy");
  expect(Date.now() - start).toBe(1_800_000);
});

test("whether a node can be drained is asked again after a restart of the API", async () => {
  const api = apiThatLeaves("nodes", 30);
  expect(await drainIfPossible(turnOf("control-plane"), 60, quietProgress())).toBe(false);
  expect(api.nodes).toHaveBeenCalledTimes(2);
});

test("the pod ranges wait for an API that is starting, for as long as a start may take", async () => {
  const inputs = { podCidr: "10.244.0.0/16", nodes: ["n1"], access: { controlPlanes } };
  const assignAfter = (seconds: number, startTimeout?: number) => {
    const backAt = Date.now() + seconds * 1000;
    vi.spyOn(Api, "find").mockImplementation(async () => {
      if (Date.now() < backAt) throw new Failure("no control plane answers");
      return new FakeKube();
    });
    return podRanges.converge(inputs, undefined, {
      ...quietProgress(),
      startTimeout,
      run: { connect: (host) => host },
    });
  };
  const assigned = { ranges: { n1: "10.244.0.0/24" }, retired: {} };
  expect(await assignAfter(60)).toEqual(assigned);
  expect(await assignAfter(500, 600)).toEqual(assigned);
  await expect(assignAfter(700, 600)).rejects.toThrow("no control plane answers");
});
