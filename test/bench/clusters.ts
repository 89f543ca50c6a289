import { statSync } from "node:fs";
import { join } from "node:path";
import { freeAddress } from "../lab/hosts/network";
import type { Lab } from "../lab/lab";
import { MIB } from "../support/blobs";
import { createReviewerKey, writeBaseline } from "../support/reviewer";
import { alternate, type Row, rowOf, seconds } from "./measure";
import { numbered, PREVIEW, requireClean, requireReady, reviewFromBaseline, UP, withLab } from "./site";
import { scriptFor } from "./up-script";

async function fromBare(lab: Lab, build: () => Promise<unknown>): Promise<number> {
  await lab.wipeAll();
  await lab.must(["sh", "-ec", "pulumi stack rm --yes --force dev; pulumi stack init dev; sync"]);
  const taken = await seconds(build);
  await requireReady(lab, lab.hosts.length - 1);
  return taken;
}

export const upVersusScript = (): Promise<Row[]> =>
  withLab({ name: "bench", hosts: ["mirror", "cp1", "w1", "w2"] }, async (lab) => {
    await lab.bundle();
    const script = await scriptFor(lab);
    const samples = await alternate(3, {
      script: () => fromBare(lab, script),
      airlock: () => fromBare(lab, () => lab.must(UP)),
    });
    return [rowOf("up-vs-script", "s", samples)];
  });

export const baselineOfDemo = (): Promise<Row[]> =>
  withLab({ name: "bench", hosts: ["mirror", "cp1", "w1", "w2"] }, async (lab) => {
    lab.writeSpec({ ...lab.spec(), drift: { reviewerKey: await createReviewerKey(lab) } });
    await lab.bundle();
    await lab.must(UP);
    await writeBaseline(lab);
    const samples = await alternate(5, {
      preview: () => seconds(async () => requireClean(await lab.must(PREVIEW))),
      airlock: () => seconds(() => reviewFromBaseline(lab)),
    });
    return [rowOf("baseline-demo", "s", samples)];
  });

export const uplinkBytes = (): Promise<Row[]> =>
  withLab({ name: "bench", hosts: ["mirror", "cp1", ...numbered("w", 9)] }, async (lab) => {
    await lab.bundle();
    await lab.must(UP);
    const airlock = [(await lab.bytesSent()) / MIB];
    await requireReady(lab, 10);
    return [rowOf("uplink-bytes", "MiB", { airlock, "the bundle": [(await lab.bundleSize()) / MIB] })];
  });

/** Time, preview time and state of one cluster. */
function measureCluster(controlPlanes: number, workers: number) {
  const hosts = ["mirror", ...numbered("cp", controlPlanes), ...numbered("w", workers)];
  return withLab({ name: "bench", hosts }, async (lab) => {
    lab.writeSpec({ ...lab.spec(), virtualAddress: freeAddress });
    await lab.bundle();
    const up = [await seconds(() => lab.must(UP))];
    await requireReady(lab, controlPlanes + workers);
    const { preview = [] } = await alternate(3, {
      preview: () => seconds(async () => requireClean(await lab.must(PREVIEW))),
    });
    return { up, preview, state: statSync(join(lab.home, "state.json")).size / 1024 };
  });
}

/** Beside the same control planes with one worker, which tells what a node adds. */
export async function largeCluster(): Promise<Row[]> {
  const workers = Number(process.env.AIRLOCK_BENCH_WORKERS) || 12;
  const [small, large] = [await measureCluster(3, 1), await measureCluster(3, workers)];
  return [
    rowOf("large-up", "s", { airlock: large.up, "one worker": small.up }),
    rowOf("large-preview", "s", { airlock: large.preview, "one worker": small.preview }),
    rowOf("large-state", "KiB", { airlock: [large.state], "one worker": [small.state] }),
  ];
}
