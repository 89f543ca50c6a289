import { expect, test } from "vitest";
import { chooseMachines, refuseReboot } from "../../../../src/cli/reboot/machines";
import { surveyOf } from "../../../fakes/host";

const host = (name: string, address: string) => ({ name, address, ssh: {} });
const [plane, worker, mirror] = [
  { host: host("plane-1", "192.0.2.11"), role: "control-plane" as const },
  { host: host("worker-1", "192.0.2.21"), role: "worker" as const },
  { host: host("mirror", "192.0.2.5"), mirrorPort: 5000 },
];
const choose = (...names: string[]) => chooseMachines([plane, worker, mirror], names, "cluster.yaml");

test("the mirror's own machine is chosen only by name, and no machine twice", () => {
  expect(choose()).toEqual([plane, worker]);
  expect(choose("mirror", "worker-1", "worker-1")).toEqual([worker, mirror]);
});

test.each([
  ["wroker-1", "did you mean worker-1?"],
  ["192.0.2.21", "did you mean worker-1?"],
  ["package.json", "write --file package.json"],
  ["", "name one of those"],
])("%j is refused, with the valid name beside it", (name, fix) => {
  expect(() => choose("plane-1", name)).toThrow(fix);
});

function refusal({ cluster = "edge", enablement = "enabled", cordoned = undefined, more = {} }) {
  const files = {
    "/etc/kubernetes/kubelet.conf": "",
    "/var/lib/airlock/stamps/member.json": JSON.stringify({ format: 1, node: "worker-1", cluster }),
    ...more,
  };
  const survey = surveyOf(files, { units: new Map([["kubelet.service", { enablement }]]) });
  const node = { metadata: { annotations: { "airlock.io/cordoned": cordoned } } };
  return refuseReboot("edge", worker, survey, node as never)[0]?.reason;
}

test("a node is refused if it is another cluster's, is half upgraded, or would not come back", () => {
  expect([refusal({}), refusal({ cordoned: "reboot" })]).toEqual([undefined, undefined]);
  expect(refusal({ cluster: "core" })).toContain("is worker-1 of the cluster core");
  expect(refusal({ cordoned: "upgrade" })).toContain("a pulumi up was interrupted");
  expect(refusal({ enablement: "disabled" })).toContain("would not start at boot");
});

test("so is one with a change to its os that has not been checked, since a boot would lose its rollback", () => {
  expect(refusal({ more: { "/var/lib/airlock/os/undo.sh": "" } })).toContain("while it changed its os");
});

test("the mirror's machine must be a mirror, and no node of another spec", () => {
  const stamp = (role: string) => ({ [`/var/lib/airlock/stamps/${role}.json`]: '{"format":1,"cluster":"core"}' });
  const reason = (files) => refuseReboot("edge", mirror, surveyOf(files, { present: [] }))[0]?.reason;
  expect(reason(stamp("registry"))).toBeUndefined();
  expect(reason({})).toContain("runs no mirror");
  expect(reason({ ...stamp("registry"), ...stamp("member"), "/etc/kubernetes/kubelet.conf": "" })).toContain(
    "also a node of core",
  );
});
