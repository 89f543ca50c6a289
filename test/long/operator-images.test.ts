import { afterEach, expect, test } from "vitest";
import { Lab } from "../lab/lab";
import { installPlugins } from "../lab/operator/plugins";
import { debianPackages } from "../lab/upstream/runtimes";
import { expectOnEachNode, fleetOperator, OPERATOR_IMAGES } from "../support/operator";
import { crio, docker, withOtherRuntimes } from "../support/runtimes";
import { expectClean, kubectl, up } from "../support/stack";

let lab: Lab;
afterEach(() => lab?.down());

test.each([
  ["a mirror", ["mirror"]],
  ["no mirror", []],
])("with %s, pods on each runtime get the images that only an operator's settings name", async (_name, mirror) => {
  lab = await Lab.start({ name: "operator", hosts: [...mirror, "cp1", "w1", "w2"] });
  await installPlugins(lab.home);
  const spec = await withOtherRuntimes(lab, "w1", "w2");
  await lab.install("w1", await debianPackages(mirror.length > 0 ? "conmon" : "podman"));
  await lab.install("w2", await debianPackages("docker.io"));
  const { addon, archives } = await fleetOperator(lab);
  Object.assign(spec.workers[0], { runtime: crio });
  Object.assign(spec.workers[1], { runtime: docker });
  Object.assign(spec.upstream, { archives });
  Object.assign(spec.images, { extra: [OPERATOR_IMAGES.sweeper] });
  lab.writeSpec({ ...spec, addons: [addon], mirror: mirror.length > 0 ? spec.mirror : undefined });
  await lab.bundle({ PATH: `${lab.home}/bin:${process.env.PATH}` });
  await up(lab);
  const { items } = await kubectl(lab, "get", "nodes");
  expect(items.map(({ status }) => status.nodeInfo.containerRuntimeVersion.split(":")[0])).toEqual([
    "containerd",
    "cri-o",
    "docker",
  ]);
  for (const app of ["agent", "probe", "sweeper"]) await expectOnEachNode(lab, app, 3, /running/);
  await expectClean(lab);
});
