import { expect, test } from "vitest";
import { obstacleTo } from "../../../src/run/disruption";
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
