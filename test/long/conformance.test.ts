import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab } from "../lab/lab";
import { builtVersions } from "../lab/programs";
import { builtEndToEndTests, builtGinkgo } from "../lab/sources/built";
import { up } from "../support/stack";
import { conformanceImages } from "./conformance-images";

// Kubernetes' own conformance tests, on a cluster with Airlock's bridge network and its mirror.

const VERSION = builtVersions.at(-1);
/** The image of one holds an API server of another release, and the other looks for Alpine Linux in its image. */
const WITHOUT_IMAGE = "Sample API Server|ImageVolume should succeed with pod and pull policy of Always";
let lab: Lab;

beforeAll(async () => {
  lab = await Lab.start({
    name: "conformance",
    hosts: ["mirror", "cp1", "w1", "w2"],
    kubernetesVersion: VERSION,
    unhurried: true,
  });
  const spec = lab.spec();
  spec.images.extra = await conformanceImages(VERSION, lab.folder);
  lab.writeSpec(spec);
  await lab.bundle();
  await up(lab);
  await lab.saveKubeconfig();
}, 120 * 60_000);
afterAll(() => lab?.down());

test("the conformance tests pass", { timeout: 180 * 60_000 }, async () => {
  const ginkgo = [
    join(await builtGinkgo(VERSION), "ginkgo"),
    "--procs=8",
    "--timeout=170m",
    "--no-color",
    "--json-report=report.json",
  ];
  const choice = ["--focus=\\[Conformance\\]", `--skip=${WITHOUT_IMAGE}`];
  const options = [
    `--kubeconfig=${join(lab.folder, "kubeconfig")}`,
    `--kubectl-path=${join(lab.home, "bin/real-kubectl")}`,
    "--dump-logs-on-failure=false",
  ];
  await lab.run([...ginkgo, ...choice, join(await builtEndToEndTests(VERSION), "e2e.test"), "--", ...options]);

  const [{ SpecReports }] = JSON.parse(readFileSync(join(lab.folder, "report.json"), "utf8"));
  const ran = SpecReports.filter(({ LeafNodeType, State }) => LeafNodeType === "It" && !/skipped|pending/.test(State));
  const failed = ran.filter(({ State }) => State !== "passed");
  console.log(`${ran.length - failed.length} of ${ran.length} conformance tests passed`);
  expect(failed.map(({ LeafNodeText, Failure }) => `${LeafNodeText}: ${Failure?.Message.slice(0, 300)}`)).toEqual([]);
  expect(ran.length).toBeGreaterThan(400);
});
