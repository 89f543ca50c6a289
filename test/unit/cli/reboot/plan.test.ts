import { expect, test } from "vitest";
import { batchesOf, hasTurn, planReboots } from "../../../../src/cli/reboot/plan";
import { fc } from "../../../support/property";

const ROLES = { c: "control-plane", w: "worker" };
const machine = (name: string, more = {}) => ({
  ...{ host: { name, address: "", ssh: {} }, role: ROLES[name[0]], bootId: "old" },
  ...{ reasons: [], isOutOfService: false, isLocal: false, ...more },
});
const actions = (machines, selection = {}) =>
  planReboots(machines, selection).map(({ host, action }) => `${host.name} ${action}`);
const asked = { round: "r", bootId: "old" };
const before = { wasReady: true, pods: [] };

test("nodes that are out of service go first, then control planes, workers, the mirror, and this machine", () => {
  const machines = [
    machine("cp1", { isLocal: true }),
    machine("mirror"),
    machine("w1"),
    machine("cp2"),
    machine("w2", { isOutOfService: true }),
    machine("w3"),
  ];
  const batches = batchesOf(planReboots(machines, {})).map((batch) => batch.map(({ host }) => host.name).join());
  expect(batches).toEqual(["w2", "cp2", "w1,w3", "mirror", "cp1"]);
});

test("wherever a run stops, the next reboots exactly the machines that have not booted", () => {
  const stage = fc.constantFrom("unmarked", "marked", "drained", "booted", "done");
  const states = {
    unmarked: {},
    marked: { record: asked },
    drained: { record: { ...asked, before }, isOutOfService: true },
    booted: { record: { ...asked, before }, bootId: "new", isOutOfService: true },
    done: { record: { ...asked, done: { reasons: [] } }, bootId: "new" },
  };
  fc.assert(
    fc.property(fc.array(stage, { maxLength: 5 }), (stages) => {
      const machines = [...stages, "marked"].map((each, index) => machine(`w${index}`, states[each]));
      for (const each of planReboots(machines, {})) {
        expect(each.action === "reboot").toBe(each.bootId === "old");
        expect(hasTurn(each)).toBe(!each.record?.done);
      }
    }),
  );
});

test("a finished machine goes again if its round has ended, if it has been updated since, or with --again", () => {
  const done = (reasons: string[]) =>
    machine("cp1", { bootId: "new", reasons, record: { ...asked, done: { reasons: ["pinned"] } } });
  const waiting = machine("w1", { record: asked });
  expect(actions([done(["pinned"]), waiting])[0]).toBe("cp1 done");
  expect(actions([done(["kernel"]), waiting])[0]).toBe("cp1 reboot");
  expect(actions([done([]), waiting], { again: true })[0]).toBe("cp1 reboot");
  expect(actions([done([]), machine("w1", { record: { ...asked, round: "later" } })])[0]).toBe("cp1 reboot");
});

test("--needed skips the others, but leaves no node cordoned", () => {
  const machines = [
    machine("cp1"),
    machine("w1", { reasons: ["kernel"] }),
    machine("w2", { record: asked, isOutOfService: true }),
    machine("w3", { record: { ...asked, before }, bootId: "new" }),
  ];
  expect(actions(machines, { needed: true })).toEqual(["w3 finish", "w2 reboot", "cp1 unneeded", "w1 reboot"]);
});
