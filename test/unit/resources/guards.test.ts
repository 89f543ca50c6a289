import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { UNKNOWN } from "../../../src/base/unknown";
import { ENCRYPTION } from "../../../src/render/control-plane";
import { FakeStack, keyOf, type Program } from "../../fakes/engine";
import { BAD_FLAG } from "../../fakes/machine";
import { fc } from "../../support/property";

// The real adapter, resources, gate and refusals, against fake machines.

vi.mock("node:timers/promises", async () => (await import("../../fakes/time")).instantTimers);
vi.mock("../../../src/ssh/connection", async (original) => ({
  ...(await original()),
  Connection: (await import("../../fakes/connection")).FakeConnection,
}));
beforeEach(() => void vi.useFakeTimers({ toFake: ["Date"] }));
afterEach(() => void vi.useRealTimers());

const ONE: Program = { controlPlanes: ["cp1"], workers: ["w1", "w2"] };
const THREE: Program = { controlPlanes: ["cp1", "cp2", "cp3"], workers: ["w1"] };
const withFlag = (program: Program, pod: string, flag: string, value: unknown = 1): Program => ({
  ...program,
  more: { ...program.more, [pod]: { extraArgs: { [flag]: value } } },
});

test.each([undefined, UNKNOWN])(
  "a preview refuses a new pod range, also beside an unknown value: %s",
  async (endpoint) => {
    const stack = await FakeStack.start(ONE);
    const more = { network: { cni: "none", podCidr: "10.9.0.0/16" } };
    expect((await stack.preview({ ...ONE, endpoint, more })).error).toContain("network.podCidr cannot change");
  },
);

describe("the gate", () => {
  test("lets three healthy control planes restart their etcd one after the other", async () => {
    const stack = await FakeStack.start(THREE);
    expect((await stack.up(withFlag(THREE, "etcd", "snapshot-count"))).error).toBeUndefined();
    expect(stack.site.events).toEqual(THREE.controlPlanes.map((name) => `${name}: restart etcd`));
    expect((await stack.preview(withFlag(THREE, "etcd", "snapshot-count"))).steps).toEqual([]);
  });

  test("restarts no other etcd while one is cut off, though its Node is Ready", async () => {
    const stack = await FakeStack.start(THREE);
    stack.site.machine("cp3").isCutOff = true;
    expect((await stack.up(withFlag(THREE, "etcd", "snapshot-count"))).error).toBeDefined();
    expect(stack.site.events.filter((event) => !event.startsWith("cp3"))).toEqual([]);
  });

  test("disturbs no worker while another is down", async () => {
    const stack = await FakeStack.start(ONE);
    stack.site.machine("w2").isOn = false;
    const { error } = await stack.up({ ...ONE, more: { kubelet: { maxPods: 50 } } });
    expect(error).toMatch(/w1: not changed, since too much of the cluster would be down\s+cause: w2 is down/);
  });
});

describe("a host's lock", () => {
  test("that another run holds stops this one before its first write", async () => {
    const stack = await FakeStack.start(ONE);
    const machine = stack.site.machine("cp1");
    const before = structuredClone(machine.files);
    machine.lockedBy = "run 1 of site/other";
    expect((await stack.up(withFlag(ONE, "apiServer", "v"))).error).toMatch(
      /another run is changing this machine\s+cause: .*site\/other/,
    );
    expect(machine.files).toEqual(before);
  });
});

describe("a bad setting", () => {
  test("is rolled back within a minute, and the earlier spec is then clean", async () => {
    const stack = await FakeStack.start(ONE);
    const start = Date.now();
    const { error } = await stack.up(withFlag(ONE, "apiServer", BAD_FLAG));
    expect(error).toMatch(/cp1: kube-apiserver does not start. It was rolled back.*\s+cause: .*"odd"/);
    expect([stack.site.machine("cp1").serves(), Date.now() - start < 60_000]).toEqual([true, true]);
    await stack.up(ONE);
    expect((await stack.preview(ONE)).steps).toEqual([]);
  });

  test("whose run was cancelled shows in the review, and is rolled back by the next run", async () => {
    const stack = await FakeStack.start(ONE);
    const bad = withFlag(ONE, "apiServer", BAD_FLAG);
    for (let cut = 10; stack.site.machine("cp1").serves(); cut += 8) await stack.up(bad, cut);
    expect((await stack.preview(bad)).said).toContain("static pod kube-apiserver");
    expect((await stack.up(bad)).error).toContain("It was rolled back");
    expect(stack.site.machine("cp1").serves()).toBe(true);
  });
});

describe("a node that leaves", () => {
  test("is drained and reset though its stamp is missing", async () => {
    const stack = await FakeStack.start(ONE);
    stack.site.api.addPod("web", "w2", "ReplicaSet");
    stack.site.machine("w2").files.delete("/var/lib/airlock/stamps/member.json");
    await stack.up({ ...ONE, workers: ["w1"] });
    expect([stack.site.api.evicted, stack.site.events]).toEqual([["web"], ["w2: reset"]]);
  });

  test("stays in service, and is not reset, if its pods may not leave", async () => {
    const stack = await FakeStack.start(ONE);
    stack.site.api.addPod("web", "w2", "ReplicaSet");
    stack.site.api.refusesEviction = true;
    expect((await stack.up({ ...ONE, workers: ["w1"] })).error).toContain("so it stays in service");
    expect([stack.site.events, (await stack.site.api.get("node/w2")).spec.unschedulable]).toEqual([[], false]);
  });

  test("is not taken for gone because it cannot be reached", async () => {
    const stack = await FakeStack.start(ONE);
    stack.site.machine("w2").isOn = false;
    expect((await stack.up({ ...ONE, workers: ["w1"] })).error).toContain("AIRLOCK_FORGET_HOSTS=192.0.2.22");
    expect(await stack.site.api.get("node/w2")).toBeDefined();
  });
});

describe("the last control plane", () => {
  test("is reset only after a verified snapshot", async () => {
    const stack = await FakeStack.start({ ...ONE, workers: [] });
    const machine = stack.site.machine("cp1");
    const sound = machine.snapshot;
    for (const snapshot of ["1\nairlock: cause its database is damaged", "0\nairlock: method file-copy\n"]) {
      machine.snapshot = snapshot;
      expect((await stack.destroy()).error).toContain("so it is not reset");
    }
    expect(machine.isJoined()).toBe(true);
    machine.snapshot = sound;
    expect((await stack.destroy()).said).toContain(
      "It was verified: restored into a scratch folder, it had 300 etcd keys",
    );
    expect(stack.site.events.slice(-2)).toEqual(["cp1: snapshot", "cp1: reset"]);
  });
});

describe("encryption keys", () => {
  async function encrypted(program: Program = ONE) {
    const stack = await FakeStack.start(program);
    stack.site.writeSecret("login");
    expect((await stack.up({ ...program, keys: ["a"] })).error).toBeUndefined();
    return stack;
  }
  const storedWith = ({ site }: FakeStack) => site.secrets.get("login")?.name;

  test("are rotated in three runs, and each Secret follows", async () => {
    const stack = await encrypted(THREE);
    expect(storedWith(stack)).toBe("a");
    expect((await stack.up({ ...THREE, keys: ["b", "a"] })).error).toContain("b cannot come first yet");
    for (const keys of [
      ["a", "b"],
      ["b", "a"],
    ])
      expect((await stack.up({ ...THREE, keys })).error).toBeUndefined();
    expect(storedWith(stack)).toBe("b");
    expect((await stack.up({ ...THREE, keys: ["b"] })).error).toContain("a cannot be changed or removed");
    expect((await stack.up({ ...THREE, keys: ["b"], retiredKeys: ["a"] })).error).toBeUndefined();
  });

  test.each([[["a2"]], [["b"]], [[]]])("are not replaced by %j after the state is lost", async (keys) => {
    const stack = await encrypted();
    stack.state.clear();
    expect((await stack.up({ ...ONE, keys, retiredKeys: ["a"] })).error).toMatch(
      /key a cannot be changed or removed\s+cause: .*default\/login/,
    );
  });

  test("are not retired, whatever the spec says, while a Secret needs them", async () => {
    const stack = await encrypted();
    await stack.up({ ...ONE, keys: ["b", "a"] });
    stack.site.secrets.set("late", { name: "a", secret: keyOf("a").secretKey });
    expect((await stack.up({ ...ONE, keys: ["b"], retiredKeys: ["a"] })).error).toContain("default/late");
  });

  test("are taken back where a wrong one has replaced them, though the state has the wrong one too", async () => {
    const stack = await FakeStack.start({ ...ONE, keys: ["a2"] });
    stack.site.secrets.set("login", { name: "a", secret: keyOf("a").secretKey });
    expect((await stack.up({ ...ONE, keys: ["a3"] })).error).toContain("default/login");
    expect((await stack.up({ ...ONE, keys: ["a"] })).error).toBeUndefined();
    expect(stack.site.machine("cp1").loadedKeys).toEqual([{ name: "a", secret: keyOf("a").secretKey }]);
  });

  test("are not retired while etcd cannot show that no Secret needs them", async () => {
    const stack = await encrypted();
    await stack.up({ ...ONE, keys: ["b", "a"] });
    stack.site.machine("cp1").isCutOff = true;
    expect((await stack.up({ ...ONE, keys: ["b"], retiredKeys: ["a"] })).error).toContain("Airlock cannot read etcd");
  });

  test("are guarded beside a patch that only resembles a config of the user's own", async () => {
    const patch = { metadata: { annotations: { flag: "--encryption-provider-config-automatic-reload=true" } } };
    const program = { ...ONE, more: { patches: [{ target: "kube-apiserver", patch }] } };
    expect((await (await encrypted(program)).up({ ...program, keys: ["a2"] })).error).toContain("default/login");
  });

  test("take back the Secrets of a rotation that was given up half-way", async () => {
    const stack = await encrypted();
    for (let cut = 10; stack.site.machine("cp1").loadedKeys[0].name !== "b"; cut += 4)
      await stack.up({ ...ONE, keys: ["b", "a"] }, cut);
    stack.site.writeSecret("login");
    await stack.up({ ...ONE, keys: ["a", "b"] });
    expect(storedWith(stack)).toBe("a");
  });

  test("are not guessed at where their file is gone", async () => {
    const stack = await encrypted();
    stack.site.machine("cp1").files.delete(ENCRYPTION);
    expect((await stack.up({ ...ONE, keys: ["a2"] })).error).toContain("default/login");
    expect((await stack.up({ ...ONE, keys: ["a"] })).error).toBeUndefined();
  });
});

describe("any sequence of edits, lost and stale state, dead hosts and interruptions", () => {
  const machine = fc.constantFrom("cp1", "cp2", "cp3", "cp4", "w1", "w2");
  const keys = fc.constantFrom([], ["a"], ["a2"], ["b"], ["a", "b"], ["b", "a"]);
  const event = fc.oneof(
    { weight: 4, arbitrary: fc.record({ toggle: machine }) },
    { weight: 3, arbitrary: fc.record({ keys, retiredKeys: fc.constantFrom([], ["a"], ["a", "b"]) }) },
    {
      weight: 3,
      arbitrary: fc.record({ pod: fc.constantFrom("etcd", "apiServer"), flag: fc.constantFrom("v", "w", BAD_FLAG) }),
    },
    fc.record({ state: fc.constantFrom("lost", "stale") }),
    {
      weight: 3,
      arbitrary: fc.record({ machine, fault: fc.constantFrom("power", "power", "cut off", "join", "stamp", "forget") }),
    },
  );
  const round = fc.record({
    events: fc.array(event, { minLength: 1, maxLength: 3 }),
    cutAfter: fc.option(fc.integer({ min: 5, max: 150 }), { nil: undefined, freq: 2 }),
  });

  function edited(program: Program, { toggle, keys, retiredKeys, pod, flag, machine, fault }): Program {
    const list = toggle?.startsWith("cp") ? "controlPlanes" : "workers";
    const toggled = program[list].includes(toggle)
      ? program[list].filter((name) => name !== toggle)
      : [...program[list], toggle];
    if (toggle) return list === "workers" || toggled.length > 0 ? { ...program, [list]: toggled } : program;
    if (fault === "forget") return { ...program, forgotten: [machine] };
    return keys ? { ...program, keys, retiredKeys } : pod ? withFlag(program, pod, flag) : program;
  }

  function strike(stack: FakeStack, states: FakeStack["state"][], { state, machine, fault }) {
    const struck = machine && stack.site.machine(machine);
    if (state) stack.state = state === "lost" ? new Map() : structuredClone(states.at(-2) ?? states[0]);
    if (fault === "power") struck.isOn = !struck.isOn;
    if (fault === "cut off") struck.isCutOff = !struck.isCutOff && stack.site.members.includes(struck.address);
    if (fault === "join") struck.failsJoin = true;
    if (fault === "stamp") struck.files.delete("/var/lib/airlock/stamps/member.json");
  }

  test("never loses the quorum, resets only what preview announced, and drops no key that is needed", async () => {
    const seen = { resets: 0, restarts: 0, refusals: 0 };
    const property = fc.asyncProperty(
      fc.constantFrom(ONE, THREE),
      fc.array(round, { minLength: 2, maxLength: 6 }),
      async (start, rounds) => {
        let program: Program = { ...start, keys: ["a"] };
        const stack = await FakeStack.start(program);
        const { site } = stack;
        const states = [];
        for (const [index, { events, cutAfter }] of rounds.entries()) {
          site.writeSecret(`secret-${index}`);
          states.push(structuredClone(stack.state));
          const before = program;
          for (const each of events) {
            program = edited(program, each);
            strike(stack, states, each);
          }
          // With no state and none of its control planes listed, that is the spec of another cluster.
          if (stack.state.size === 0 && !program.controlPlanes.some((name) => site.machine(name).isJoined())) return;
          const { steps } = await stack.preview(program);
          expect(site.events).toEqual([]);
          const { error } = await stack.up(program, cutAfter);
          const done = site.events.splice(0);
          const resets = done.flatMap((each) => /^(\w+): reset/.exec(each)?.[1] ?? []);
          expect(site.violations).toEqual([]);
          for (const name of resets) {
            expect(steps).toContain(`delete ${name}`);
            expect([...program.controlPlanes, ...program.workers]).not.toContain(name);
          }
          seen.resets += resets.length;
          seen.restarts += done.length - resets.length;
          seen.refusals += Number(
            /cannot be changed or removed|too much of the cluster|lose etcd's quorum/.test(error),
          );
          // An operator takes back what was refused, or no later round would get anywhere.
          if (/cannot be changed or removed|come first yet|rolled back/.test(error)) program = before;
        }
      },
    );
    await fc.assert(property, { numRuns: Number(process.env.AIRLOCK_TEST_RUNS ?? 25) });
    expect(Math.min(...Object.values(seen)), JSON.stringify(seen)).toBeGreaterThan(0);
  }, 600_000);
});
