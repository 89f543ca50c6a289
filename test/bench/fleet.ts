import { copyFileSync, cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { collect, outputOf } from "../lab/command";
import { Lab } from "../lab/lab";
import { step } from "../lab/progress";
import { createReviewerKey } from "../support/reviewer";
import { writeCargo } from "./cargo";
import { peakDuring } from "./measure";
import { numbered, UP } from "./site";

export const [FEW, MANY] = [10, 100];
const NAME = "fleet";

/** The stack as it was with `count` hosts. A preview changes nothing, so both sizes stay true of the same hosts. */
export const stackOf = (lab: Lab, count: number) => ({
  HOSTS: String(count),
  PULUMI_BACKEND_URL: pathToFileURL(join(lab.home, `backend-${count}`)).href,
});

export const stateOf = (lab: Lab, count: number) =>
  readFileSync(join(lab.home, `backend-${count}/.pulumi/stacks/airlock-cluster/dev.json`));

function pluginsOf(engine?: number): number[] {
  const proc = (id: string, file: string) => readFileSync(`/proc/${id}/${file}`, "utf8");
  return readdirSync("/proc")
    .filter((id) => Number(id) > 0 && proc(id, "status").includes(`PPid:\t${engine}\n`))
    .filter((id) => proc(id, "cmdline").includes("pulumi-resource-"))
    .map(Number);
}

/** Runs Pulumi, and gives the most memory that its provider held, in MiB. */
export function providerMemory(lab: Lab, argv: string[], options: Parameters<Lab["spawn"]>[1]): Promise<number> {
  const engine = lab.spawn(argv, options);
  let [plugins, searched] = [[] as number[], 0];
  const find = () => {
    // The engine may start the provider more than once, and a search of all processes is dear.
    if (plugins.length === 0 || Date.now() - searched > 2000) [plugins, searched] = [pluginsOf(engine.pid), Date.now()];
    return plugins;
  };
  return peakDuring(
    find,
    collect(engine).then((result) => outputOf(argv, result)),
  );
}

/** No host joins a cluster, so the images and the Kubernetes programs are small stand-ins. The real ones would take 80 GiB. */
async function build(lab: Lab): Promise<void> {
  const real = lab.spec();
  const { spec } = await writeCargo(lab.folder, Array(7).fill(2 ** 10));
  const { kubeadm, kubelet, kubectl } = spec.upstream.binaries;
  const binaries = { ...real.upstream?.binaries, kubeadm, kubelet, kubectl };
  const drift = { reviewerKey: await createReviewerKey(lab) };
  lab.writeSpec({
    ...real,
    ...spec,
    drift,
    upstream: { ...real.upstream, ...spec.upstream, binaries },
    patches: undefined,
  });
  await lab.bundle();
  copyFileSync(join(__dirname, "fleet-program.js"), join(lab.folder, "stack.js"));
  for (const count of [FEW, MANY]) {
    const up = () => providerMemory(lab, UP, { env: { HOSTS: String(count) } });
    const memory = await step(`setting up ${count} hosts`, up);
    writeFileSync(join(lab.home, "memory"), String(memory));
    cpSync(join(lab.home, "backend"), join(lab.home, `backend-${count}`), { recursive: true });
  }
}

/** What the provider held while it set the hosts up. */
export const memoryOfSetUp = (lab: Lab) => Number(readFileSync(join(lab.home, "memory"), "utf8"));

/** A mirror, and 100 hosts that a `NodeRuntimeConfig` keeps. One that `AIRLOCK_LAB_KEEP` has left is used again. */
export async function withFleet<T>(work: (lab: Lab) => Promise<T>): Promise<T> {
  const kept = Lab.exists(NAME) ? Lab.attach(NAME) : undefined;
  const isWhole = kept && existsSync(join(kept.home, `backend-${MANY}`));
  const hosts = ["mirror", ...numbered("w", MANY)];
  const lab = isWhole ? kept : await Lab.start({ name: NAME, hosts, packages: ["python3"] });
  try {
    if (!isWhole) await build(lab);
    return await work(lab);
  } finally {
    await lab.down();
  }
}
