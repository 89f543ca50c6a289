import type { Lab } from "../lab/lab";
import { createReviewerKey, writeBaseline } from "../support/reviewer";
import { idleStack } from "./idle-stack";
import { alternate, type Benchmark, type Row, rowOf, seconds } from "./measure";
import { cleanPreview, PREVIEW, requireReady, reviewFromBaseline, stateIn, UP, withLab } from "./site";
import { scriptFor } from "./up-script";

async function fromBare(lab: Lab, build: () => Promise<unknown>): Promise<number> {
  await lab.wipeAll();
  await lab.must(["sh", "-ec", "pulumi stack rm --yes --force dev; pulumi stack init dev; sync"]);
  const taken = await seconds(build);
  await requireReady(lab, lab.hosts.length - 1);
  return taken;
}

async function upVersusScript(lab: Lab): Promise<Row> {
  const script = await scriptFor(lab);
  const samples = await alternate(3, {
    script: () => fromBare(lab, script),
    airlock: () => fromBare(lab, () => lab.must(UP)),
  });
  return rowOf("up-vs-script", "s", samples);
}

async function previewVersusEmpty(lab: Lab): Promise<Row> {
  await lab.must(UP);
  const idle = await idleStack(lab, stateIn(lab));
  const samples = await alternate(7, {
    "idle preview": () => seconds(() => lab.must(PREVIEW, idle)),
    airlock: () => cleanPreview(lab),
  });
  return rowOf("preview-vs-empty", "s", samples);
}

async function fromBaseline(lab: Lab): Promise<Row> {
  lab.writeSpec({ ...lab.spec(), drift: { reviewerKey: await createReviewerKey(lab) } });
  await lab.must(UP);
  await writeBaseline(lab);
  const samples = await alternate(5, {
    preview: () => cleanPreview(lab),
    airlock: () => seconds(() => reviewFromBaseline(lab)),
  });
  return rowOf("baseline-demo", "s", samples);
}

/** In this order, since the last gives the hosts a reviewer. */
const MEASURES = {
  "up-vs-script": upVersusScript,
  "preview-vs-empty": previewVersusEmpty,
  "baseline-demo": fromBaseline,
};

/** A mirror and three nodes, as in the demo. */
export const demo: Benchmark = {
  rows: Object.keys(MEASURES),
  run: (wanted) =>
    withLab({ name: "bench", hosts: ["mirror", "cp1", "w1", "w2"] }, async (lab) => {
      await lab.bundle();
      const rows: Row[] = [];
      for (const name of wanted) rows.push(await MEASURES[name](lab));
      return rows;
    }),
};
