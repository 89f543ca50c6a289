import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type CUES, FAULTS, pointFor, upAfterFault } from "../full/interrupt";
import { freeAddress } from "../lab/hosts/network";
import { Lab, type Spec } from "../lab/lab";
import { LASTING_ETCD } from "../lab/spec";
import { eventually } from "../lab/wait";
import { editSpec, expectReady, preview, readNote, writeNote } from "../support/stack";

// One cluster's life for each fault, with every step interrupted. The full tests meet one of these points in each run.

describe.each(FAULTS.map((fault, round) => ({ fault, round })))("$fault", ({ round }) => {
  let lab: Lab;
  let spec: Spec;
  const node = (name: string) => ({ name, address: lab.address(name) });

  async function change(job: keyof typeof CUES, host: string, nodes: string[], edit: () => unknown) {
    editSpec(lab, edit, spec);
    const point = pointFor(job, job === "upgrade" ? job : `${job} ${host}`, round);
    const isOwn = job === "upgrade" && !point.cue.includes("snapshot");
    await upAfterFault(lab, { ...point, node: isOwn ? host : undefined }, job === "upgrade" && !isOwn ? "cp1" : host);
    await expectReady(lab, nodes);
    if (job === "install") await writeNote(lab, "earlier");
    expect(await readNote(lab)).toBe("earlier");
    await eventually("a preview with no step", 30, async () => expect((await preview(lab)).steps).toEqual([]));
  }

  beforeAll(async () => {
    lab = await Lab.start({
      name: "faults",
      hosts: ["cp1", "cp2", "w1", "w2"],
      kubernetesVersion: "1.33.4",
      etcd: LASTING_ETCD,
    });
    const nodes = { controlPlanes: [node("cp1")], workers: [node("w1")] };
    spec = editSpec(lab, (edited) => Object.assign(edited, nodes, { mirror: undefined, virtualAddress: freeAddress }));
    await lab.bundle();
  });
  afterAll(() => lab?.down());

  test("in an install", () => change("install", "cp1", ["cp1", "w1"], () => {}));

  test("in an upgrade", async () => {
    lab.writeSpec(await lab.atVersions({ kubernetesVersion: "1.34.3" }, spec));
    await lab.bundle();
    await change("upgrade", round % 2 ? "cp1" : "w1", ["cp1", "w1"], () => {});
  });

  test("in a worker's join", () => change("join", "w2", ["cp1", "w1", "w2"], () => spec.workers.push(node("w2"))));
  test("in a worker's removal", () => change("removal", "w1", ["cp1", "w2"], () => spec.workers.shift()));
  test("in a control plane's join", () =>
    change("join", "cp2", ["cp1", "cp2", "w2"], () => spec.controlPlanes.push(node("cp2"))));
  test("in a control plane's removal", () => change("removal", "cp1", ["cp2", "w2"], () => spec.controlPlanes.shift()));
});
