import { expect, test } from "vitest";
import { recordFor } from "../../../../src/cli/readdress/plan";

const machines = [
  ["cp1", "control-plane"],
  ["cp2", "control-plane"],
  ["w1", "worker"],
].map(([name, role]) => ({ host: { name }, role })) as never;
const change = (name: string, from: number, to: number) =>
  ({ name, kind: name === "w1" ? "worker" : "control-plane", from: `192.0.2.${from}`, to: `192.0.2.${to}` }) as const;
const backup = { folder: "/backup" };
const begun = {
  ...recordFor([change("cp1", 1, 11), change("cp2", 2, 12), change("w1", 3, 3)], machines, true),
  id: "first",
  backup,
};

test("only what has a new address to learn is stopped", () => {
  expect(begun).toMatchObject({ stopped: ["cp1", "cp2"], rebuildsEtcd: true });
  expect(recordFor([change("cp1", 1, 1), change("w1", 3, 4)], machines, true)).toMatchObject({
    stopped: ["w1"],
    rebuildsEtcd: false,
  });
});

test("before the cluster has started, a corrected spec goes from the first addresses, with the same backup", () => {
  expect(recordFor([change("cp1", 11, 21)], machines, true, begun)).toMatchObject({
    id: "first",
    changes: [change("cp1", 1, 21)],
    backup,
  });
});

test("going back to the first addresses still rebuilds the members that have the others", () => {
  const record = recordFor([change("cp1", 11, 1), change("cp2", 2, 2)], machines, true, begun);
  expect(record).toMatchObject({ rebuildsEtcd: true, stopped: ["cp1", "cp2"], backup });
});

test("once the cluster has started, its backup is never used again", () => {
  const record = recordFor([change("cp1", 11, 21), change("cp2", 12, 12)], machines, true, {
    ...begun,
    isStarted: true,
  });
  expect([record.id === "first", record.backup, record.changes[0].from]).toEqual([false, undefined, "192.0.2.11"]);
});

test("a backup from a cluster that kept running is not one to rebuild etcd from", () => {
  const ofWorker = { ...recordFor([change("w1", 3, 4)], machines, true), backup };
  expect(recordFor([change("cp1", 1, 11), change("w1", 4, 4)], machines, true, ofWorker).backup).toBeUndefined();
});
