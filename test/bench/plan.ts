import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { stringify } from "yaml";
import { checkout } from "../lab/cache";
import { must } from "../lab/command";
import { alternate, type Row, rowOf, seconds } from "./measure";

function specOf(nodes: number, images: number) {
  const all = Array.from({ length: nodes }, (_, at) => ({
    name: `n${at}`,
    address: `198.18.${Math.floor(at / 250)}.${(at % 250) + 1}`,
  }));
  return {
    ...{ name: "large", kubernetesVersion: "1.34.3", endpoint: "api.example:6443" },
    network: { podCidr: "10.128.0.0/12" },
    mirror: { host: { address: "198.19.0.1" } },
    images: { extra: Array.from({ length: images }, (_, at) => `registry${at % 10}.example/team/app${at}:1`) },
    controlPlanes: all.slice(0, 3),
    workers: all.slice(3),
  };
}

/** `airlock plan --json` of 1,000 nodes and 2,000 images, on the bridge network, where each has a route to every other. */
export async function plan(): Promise<Row[]> {
  const cwd = await mkdtemp(join(tmpdir(), "airlock-bench-"));
  const timed = (nodes: number, images: number) => async () => {
    await writeFile(join(cwd, "cluster.yaml"), stringify(specOf(nodes, images)));
    const argv = [
      "sh",
      "-c",
      '"$@" > plan.json',
      "-",
      process.execPath,
      join(checkout, "bin/airlock"),
      "plan",
      "--json",
    ];
    return seconds(() => must(argv, { cwd }));
  };
  try {
    return [rowOf("plan", "s", await alternate(3, { airlock: timed(1000, 2000), "a tenth of it": timed(100, 200) }))];
  } finally {
    await rm(cwd, { recursive: true });
  }
}
