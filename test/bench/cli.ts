import { Argument, Command } from "commander";
import { importing } from "./import";
import type { Row } from "./measure";
import { memory, push } from "./push";

const BENCHMARKS = { push, memory, import: importing };

new Command("bench")
  .description("Measure Airlock beside its peers")
  .addArgument(new Argument("[names...]", "which to run; all by default").choices(Object.keys(BENCHMARKS)))
  .option("--json", "print JSON")
  .action(async (names: string[], { json }: { json?: boolean }) => {
    const rows: Row[] = [];
    for (const name of names.length > 0 ? names : Object.keys(BENCHMARKS)) rows.push(...(await BENCHMARKS[name]()));
    if (json) console.log(JSON.stringify(rows, null, 2));
    else console.table(rows.map(({ spread, ...row }) => ({ ...row, ratio: Number((row.ours / row.peer).toFixed(2)) })));
  })
  .parseAsync();
