import { Argument, Command } from "commander";
import { planAddon } from "./addon";
import { largeCluster, uplinkBytes } from "./clusters";
import { demo } from "./demo";
import { importing } from "./import";
import { joinVersusScript } from "./join";
import type { Benchmark, Row } from "./measure";
import { plan } from "./plan";
import { memory, push } from "./push";
import { reviews } from "./review";
import { thousand } from "./thousand";
import { transfers } from "./transfer";

const BENCHMARKS: Benchmark[] = [
  reviews,
  demo,
  { rows: ["join-vs-script"], run: joinVersusScript },
  thousand,
  { rows: ["push", "push-again"], run: push },
  transfers,
  { rows: ["uplink-bytes"], run: uplinkBytes },
  { rows: ["large-up", "large-preview", "large-state"], run: largeCluster },
  { rows: ["plan"], run: plan },
  { rows: ["plan-addon"], run: planAddon },
  { rows: ["memory"], run: memory },
  { rows: ["import"], run: importing },
];
const ROWS = BENCHMARKS.flatMap(({ rows }) => rows);

new Command("bench")
  .description("Measure Airlock beside its peers")
  .addArgument(new Argument("[rows...]", "which to run; all by default").choices(ROWS))
  .option("--json", "print JSON")
  .action(async (names: string[], { json }: { json?: boolean }) => {
    const rows: Row[] = [];
    for (const benchmark of BENCHMARKS) {
      const wanted = benchmark.rows.filter((name) => names.length === 0 || names.includes(name));
      if (wanted.length > 0) rows.push(...(await benchmark.run(wanted)).filter(({ name }) => wanted.includes(name)));
    }
    if (json) console.log(JSON.stringify(rows, null, 2));
    else
      console.table(
        rows.map(({ spread, ...row }) => ({
          ...row,
          ratio: Number((row.ours / row.peer).toPrecision(2)),
          spread: `${spread.ours.join(" to ")}; ${spread.peer.join(" to ")}`,
        })),
      );
  })
  .parseAsync();
