import { expect, test } from "vitest";
import { rosterMachine } from "../../../src/components/internal/settings";
import { Roster } from "../../../src/run/roster";

test("two sites with the same addresses behind different jump hosts keep their own machines", () => {
  const roster = new Roster();
  for (const site of ["a", "b"]) {
    const host = { name: "cp1", address: "10.0.0.11", ssh: { jump: [`ops@${site}.test`] } };
    roster.announceHost(host);
    roster.announce({
      hostRole: "runtime",
      machines: [rosterMachine(host)],
      ssh: host.ssh,
      forgotten: site === "a" ? [host.address] : [],
    });
    roster.announce({ hostRole: "member", cluster: site, role: "control-plane", machines: [rosterMachine(host)] });
  }
  const hosts = ["a", "b"].flatMap((site) => roster.controlPlanes(site));
  expect(hosts.map(({ ssh }) => ssh.jump[0])).toEqual(["ops@a.test", "ops@b.test"]);
  expect(hosts.map(({ address, ssh }) => roster.isForgotten(address, ssh))).toEqual([true, false]);
});
