import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { collect, outputOf, type RunOptions } from "../lab/command";
import { say } from "../lab/progress";

export interface Row {
  name: string;
  ours: number;
  peer: number;
  peerName: string;
  unit: string;
  /** The least and the most that was measured. */
  spread: { ours: number[]; peer: number[] };
}

/** Rows that share a set-up. */
export interface Benchmark {
  rows: string[];
  run(wanted: string[]): Promise<Row[]>;
}

/** Each side's measurements of one row. Ours are under "airlock". */
export type Samples = Record<string, number[]>;

const median = (values: number[]) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? Number.NaN;
const round = (value: number) => Number(value.toPrecision(3));

/** Sets ours beside the best of the others. */
export function rowOf(name: string, unit: string, { airlock = [], ...peers }: Samples): Row {
  const [peerName = "", best = []] = Object.entries(peers).sort(([, a], [, b]) => median(a) - median(b))[0] ?? [];
  const range = (values: number[]) => [Math.min(...values), Math.max(...values)].map(round);
  say(
    `${name}: ${JSON.stringify({ airlock, ...peers }, (_, value) => (typeof value === "number" ? round(value) : value))}`,
  );
  const spread = { ours: range(airlock), peer: range(best) };
  return { name, ours: round(median(airlock)), peer: round(median(best)), peerName, unit, spread };
}

export const roundsOr = (usual: number) => Number(process.env.AIRLOCK_BENCH_ROUNDS) || usual;

type Sides = Record<string, () => Promise<number>>;

/** Takes each side's measurement in turn, so that a slow minute of the machine falls on all of them. */
export async function alternate(rounds: number, sides: Sides): Promise<Samples> {
  const samples: Samples = Object.fromEntries(Object.keys(sides).map((side) => [side, []]));
  for (let count = 0; count < roundsOr(rounds); count++)
    for (const [side, measure] of Object.entries(sides)) samples[side]?.push(await measure());
  return samples;
}

export async function seconds(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

/** The most memory that any of some processes held while `work` ran, in MiB. */
export async function peakDuring(processes: () => (number | undefined)[], work: Promise<unknown>): Promise<number> {
  let peak = 0;
  const watch = setInterval(() => {
    try {
      for (const id of processes())
        peak = Math.max(peak, Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${id}/status`, "utf8"))?.[1] ?? 0));
    } catch {
      // It has just ended.
    }
  }, 50);
  await work.finally(() => clearInterval(watch));
  if (peak === 0) throw new Error("no process was found to measure");
  return peak / 1024;
}

/** Runs a command, and gives the most memory that it held, in MiB. */
export function peakMemory(argv: string[], { cwd, env }: RunOptions): Promise<number> {
  const child = spawn(argv[0] ?? "", argv.slice(1), { cwd, env: { ...process.env, ...env } });
  return peakDuring(
    () => [child.pid],
    collect(child).then((result) => outputOf(argv, result)),
  );
}
