import { readdirSync, readFileSync } from "node:fs";
import { groupBy, orUndefined } from "../../src/base";
import { collect, outputOf, type RunOptions } from "../lab/command";
import type { Lab } from "../lab/lab";

export interface Usage {
  seconds: number;
  cpuSeconds: number;
  /** The sum of each process's own peak, which is at least what they held at any one time. */
  mebibytes: number;
}

const read = (path: string) => orUndefined(() => readFileSync(`/proc/${path}`, "utf8")) ?? "";

function familyOf(first: string): string[] {
  const all = readdirSync("/proc").filter((id) => Number(id) > 0);
  const children = groupBy(all, (id) => /\) \S (\d+)/.exec(read(`${id}/stat`))?.[1] ?? "");
  const below = (id: string): string[] => [id, ...(children.get(id) ?? []).flatMap(below)];
  return below(first);
}

/** What a command on the operator side uses, with all the processes that it starts. */
export async function usageOf(lab: Lab, argv: string[], options?: RunOptions): Promise<Usage & { output: string }> {
  // As the first process of a namespace, the shell also collects the times of the plugins that Pulumi leaves behind.
  const counting = ["unshare", "--pid", "--fork", "sh", "-ec", '"$@"; sleep 0.5; times', "sh", ...argv];
  const [child, started] = [lab.spawn(counting, options), performance.now()];
  const peaks = new Map<string, number>();
  const watch = setInterval(() => {
    for (const id of familyOf(String(child.pid))) {
      // A child that has not yet started its own program shows its parent's memory. It is gone by the next look.
      const peak = Number(/VmHWM:\s+(\d+)/.exec(read(`${id}/status`))?.[1] ?? 0);
      peaks.set(id, peaks.has(id) ? Math.max(peak, peaks.get(id) ?? 0) : 0);
    }
  }, 200);
  const output = outputOf(argv, await collect(child).finally(() => clearInterval(watch)));
  const times = [...output.matchAll(/(\d+)m([\d.]+)s/g)].slice(-2).map(([, m, s]) => 60 * Number(m) + Number(s));
  return {
    output,
    seconds: (performance.now() - started) / 1000 - 0.5,
    cpuSeconds: times[0] + times[1],
    mebibytes: [...peaks.values()].reduce((sum, each) => sum + each, 0) / 1024,
  };
}
