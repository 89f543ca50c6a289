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

export async function seconds(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

/** Runs a command, and gives the most memory that it held, in MiB. */
export async function peakMemory([command = "", ...args]: string[], { cwd, env }: RunOptions): Promise<number> {
  const child = spawn(command, args, { cwd, env: { ...process.env, ...env } });
  let peak = 0;
  const watch = setInterval(() => {
    try {
      peak = Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"))?.[1] ?? peak);
    } catch {
      // It has just ended.
    }
  }, 20);
  outputOf([command, ...args], await collect(child).finally(() => clearInterval(watch)));
  return peak / 1024;
}
