import { describe, expect, test } from "vitest";
import { refuseDisruption } from "../../../../src/provider/inspector";
import { upgrade } from "../../../../src/resources/cluster/upgrade";
import { planeAt, shellWith } from "../../../fakes/host";
import { quietProgress } from "../../../fakes/time";

describe("an upgrade", () => {
  const inputs = { cluster: "edge", kubernetesVersion: "1.34.3", access: { upgrade: {}, workers: [], images: {} } };
  const world = { joined: [{ host: { name: "cp1" }, survey: planeAt("1.33.4") }], unseen: [], view: { nodes: [] } };

  test("does not begin without a verified snapshot", async () => {
    const { shell } = shellWith(() => "0\nairlock: method file-copy");
    const run = { connect: () => shell, survey: async () => ({}), freshObserver: () => ({}), bundle: () => {} };
    await expect(upgrade.converge(inputs, world, { ...quietProgress(), run })).rejects.toThrow("not verified");
  });

  test("passes through the oldest etcd of the plan that will do, and a low ceiling on disruption refuses that", () => {
    const joined = [{ host: { name: "cp1" }, survey: planeAt("1.36.8", "3.6.8") }];
    const cp1 = ["3.5.32", "3.6.10", "3.6.12", "3.6.11"].map((tag) => ({ target: `site.test/etcd:${tag}-0` }));
    const next = { ...inputs, kubernetesVersion: "1.37.3", etcdVersion: "3.7.0" };
    const { findings } = upgrade.compare({ ...next, access: { ...inputs.access, otherEtcds: { cp1 } } }, { joined });
    expect(findings.at(-1)).toMatchObject({ node: "cp1", found: "3.6.8", wanted: "3.6.11" });
    const refusals = (maxDisruption: string) => refuseDisruption(findings, { maxDisruption }).length;
    expect([refusals("runtime-restart"), refusals("api-server-restart")]).toEqual([1, 0]);
  });

  test("does not begin with a control plane out of reach", () => {
    expect(upgrade.refusals[0](inputs, world)).toEqual([]);
    expect(upgrade.refusals[0](inputs, { ...world, unseen: [{ what: "cp2 is off" }] })[0].what).toContain(
      "needs every control plane",
    );
  });
});
