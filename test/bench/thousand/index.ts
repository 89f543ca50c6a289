import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseState } from "../../../src/cli/stack-state";
import type { Lab } from "../../lab/lab";
import { say, step } from "../../lab/progress";
import { createReviewerKey, reviewerCommand, writeBaseline } from "../../support/reviewer";
import { type Benchmark, type Row, rowOf } from "../measure";
import { CLEAN_REVIEW, PREVIEW, requireClean, UP, withLab } from "../site";
import { SKIPPING_CHECKPOINTS } from "../state-growth";
import { type Usage, usageOf } from "../usage";
import { startReplay, workerAt } from "./replay";

const [FEW, MANY] = [100, 1000];

/** Writes the state that a `pulumi up` of the spec would leave, and touches no machine. */
async function makeState(lab: Lab): Promise<void> {
  const [folder, project] = [join(lab.folder, "stand-in"), join(lab.folder, "Pulumi.yaml")];
  const { resources } = parseState(await lab.must(["pulumi", "stack", "export", "--show-secrets"]));
  cpSync(join(__dirname, "pulumi-resource-airlock"), join(folder, "pulumi-resource-airlock"));
  const templates = resources.filter(({ urn }) => urn.endsWith(workerAt(0).name));
  writeFileSync(join(folder, "templates.json"), JSON.stringify(templates));
  const usual = readFileSync(project, "utf8");
  writeFileSync(project, usual.replace("./bin", "./stand-in"));
  await lab.must(UP, { env: SKIPPING_CHECKPOINTS }).finally(() => writeFileSync(project, usual));
}

async function measure(lab: Lab): Promise<Row[]> {
  const drift = { reviewerKey: await createReviewerKey(lab) };
  // The manual advises against the built-in pod network at this size.
  const spec = { ...lab.spec(), drift, network: { cni: "none", podCidr: "10.128.0.0/12" } };
  const writeSpec = (count: number) =>
    lab.writeSpec({ ...spec, workers: Array.from({ length: count }, (_, index) => workerAt(index)) });
  writeSpec(1);
  await lab.bundle();
  await lab.must(UP);
  const replay = await startReplay(lab);
  const usages: Record<string, Usage[]> = { baseline: [], preview: [] };
  for (const count of [FEW, MANY]) {
    writeSpec(count);
    await step(`simulating ${count} workers`, () => makeState(lab).then(() => replay(count)));
    await writeBaseline(lab);
    const baseline = await usageOf(lab, ...reviewerCommand(lab, ...CLEAN_REVIEW));
    const preview = await usageOf(lab, PREVIEW);
    requireClean(preview.output);
    for (const [name, { output: _, ...usage }] of Object.entries({ baseline, preview })) {
      say(`${name} of ${count} workers: ${JSON.stringify(usage)}`);
      usages[name].push(usage);
    }
  }
  return Object.entries(usages).flatMap(([name, [few, many]]) => [
    rowOf(`${name}-1000-cpu`, "CPU s", { airlock: [many.cpuSeconds], "100 workers": [few.cpuSeconds] }),
    rowOf(`${name}-1000-memory`, "MiB", { airlock: [many.mebibytes], "100 workers": [few.mebibytes] }),
  ]);
}

/** What the operator's machine spends on a review of 100 and of 1,000 simulated workers. */
export const thousand: Benchmark = {
  rows: ["baseline", "preview"].flatMap((name) => [`${name}-1000-cpu`, `${name}-1000-memory`]),
  run: () => withLab({ name: "thousand", hosts: ["mirror", "cp1", "w1"] }, measure),
};
