import { expect, test } from "vitest";
import { afterTurn, obstacleTo } from "../../../src/run/disruption";
import { fc } from "../../support/property";

test("the gate lets no etcd restart that a quorum depends on, even with no API", () => {
  const property = fc.property(fc.array(fc.boolean(), { minLength: 2, maxLength: 6 }), (others) => {
    const etcd = [true, ...others].map((healthy, index) => ({ name: `cp${index}`, healthy }));
    const turn = { name: "cp0", role: "control-plane", maxUnavailable: 1 };
    const obstacle = obstacleTo(turn, [], { nodes: [], leaving: [], notServing: [], etcd });
    expect(obstacle === undefined).toBe(others.filter(Boolean).length * 2 > etcd.length);
  });
  fc.assert(property);
});

test("a node that a reboot left cordoned holds up the others, and the remedy is to finish it", () => {
  const status = { conditions: [{ type: "Ready", status: "True" }] };
  const nodes = [
    { metadata: { name: "w1", annotations: { "airlock.io/cordoned": "reboot" } }, status },
    { metadata: { name: "w2" }, status },
  ];
  const health = { nodes, leaving: [], notServing: [] } as never;
  const turnOf = (name: string) => ({ name, role: "worker" as const, maxUnavailable: 1, controlPlanes: [] });
  expect(obstacleTo(turnOf("w2"), [], health)?.fix).toContain("airlock reboot w1");
  expect(obstacleTo(turnOf("w1"), [], health)).toBeUndefined();
  expect(obstacleTo(turnOf("w2"), [], afterTurn("w1", health))).toBeUndefined();
});
