import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { stringify } from "yaml";
import { inParallel } from "../../src/base/parallel";
import { checkout } from "../lab/cache";
import { must } from "../lab/command";
import { startRegistry, toolPath } from "../lab/programs";
import { step } from "../lab/progress";
import { MIB } from "../support/blobs";
import { writeCargo } from "./cargo";
import { layoutsForCrane } from "./layouts";
import { peakMemory, type Row, roundsOr, rowOf, type Samples, seconds } from "./measure";

const ROUNDS = 3;
/** The peers copy one image a run. They get as many runs at once as Airlock has uploads. */
const PEERS_AT_ONCE = 4;
const airlock = [process.execPath, join(checkout, "bin/airlock")];

async function withBundle<T>(sizes: number[], work: (site: Awaited<ReturnType<typeof siteIn>>) => Promise<T>) {
  const folder = await mkdtemp(join(tmpdir(), "airlock-bench-"));
  try {
    return await work(await step("making a bundle", () => siteIn(folder, sizes)));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** A bundle, and for each tool the commands that push all of it to a registry. */
async function siteIn(cwd: string, sizes: number[]) {
  const options = { cwd, env: { no_proxy: "*", NO_PROXY: "*", DOCKER_CONFIG: cwd, HOME: cwd } };
  const { spec, sources } = await writeCargo(cwd, sizes);
  await writeFile(join(cwd, "cluster.yaml"), stringify(spec));
  const created = await peakMemory([...airlock, "bundle", "create"], options);
  await rm(join(cwd, "source"), { recursive: true });

  await layoutsForCrane(join(cwd, "bench.bundle"), sources, cwd);
  const [crane, skopeo] = [await toolPath("crane"), await toolPath("skopeo")];
  const flags = ["--insecure-policy", "copy", "--preserve-digests", "--dest-tls-verify=false"];
  async function commandsFor(url: string): Promise<Record<string, string[][]>> {
    const { host } = new URL(url);
    await writeFile(join(cwd, "cluster.yaml"), stringify({ ...spec, mirror: { url } }));
    return {
      airlock: [[...airlock, "mirror", "push"]],
      crane: sources.map((source, at) => [crane, "push", `${at}`, `${host}/${source}`]),
      skopeo: sources.map((source) => [skopeo, ...flags, `oci:bench.bundle:${source}`, `docker://${host}/${source}`]),
    };
  }

  /** Gives a tool an empty registry, and checks afterwards that it holds every image. */
  async function using(tool: string, work: (commands: string[][]) => Promise<void>) {
    const { url, stop } = await startRegistry();
    try {
      await work((await commandsFor(url))[tool] ?? []);
      await must([...airlock, "mirror", "verify"], options);
    } finally {
      await stop();
    }
  }
  return { options, created, using };
}

const emptySamples = (): Samples => ({ airlock: [], crane: [], skopeo: [] });

/** 100 images, 2 GiB in all. */
export function push(): Promise<Row[]> {
  const sizes = Array.from({ length: 100 }, (_, index) => ([40, 8, 2, 32][index % 4] ?? 0) * MIB);
  return withBundle(sizes, async ({ options, using }) => {
    const [first, again] = [emptySamples(), emptySamples()];
    for (let round = 0; round < roundsOr(ROUNDS); round++) {
      for (const tool of Object.keys(first)) {
        await using(tool, async (commands) => {
          const all = () => inParallel(commands, PEERS_AT_ONCE, (argv) => must(argv, options));
          for (const samples of [first, again]) samples[tool]?.push(await seconds(all));
        });
      }
    }
    return [rowOf("push", "s", first), rowOf("push-again", "s", again)];
  });
}

/** 5 GiB with one layer of 2 GiB. Ours is the most that making, verifying or pushing the bundle took. */
export function memory(): Promise<Row[]> {
  const sizes = [...Array(7).fill(32), 2048, 1024, 1024, 800].map((size) => size * MIB);
  return withBundle(sizes, async ({ options, created, using }) => {
    const peaks = emptySamples();
    const ours = [created, await peakMemory([...airlock, "bundle", "verify"], options)];
    for (const tool of Object.keys(peaks)) {
      await using(tool, async (commands) => {
        const each = tool === "airlock" ? ours : [];
        for (const argv of commands) each.push(await peakMemory(argv, options));
        peaks[tool]?.push(Math.max(...each));
      });
    }
    return [rowOf("memory", "MiB", peaks)];
  });
}
