import { freeAddress } from "../lab/hosts/network";
import { MIB } from "../support/blobs";
import { alternate, type Row, rowOf, seconds } from "./measure";
import { cleanPreview, numbered, requireReady, stateIn, UP, withLab } from "./site";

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
      preview: () => cleanPreview(lab),
    });
    return { up, preview, state: stateIn(lab).length / 1024 };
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
