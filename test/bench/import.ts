import { checkout } from "../lab/cache";
import { must } from "../lab/command";
import { alternate, type Row, rowOf } from "./measure";

const ROUNDS = 7;

/** In a process that has what Pulumi's runner loads before any program. */
async function milliseconds(name: string): Promise<number> {
  const script = `require("@pulumi/pulumi/runtime"); const start = performance.now(); require("${name}"); console.log(performance.now() - start)`;
  return Number(await must([process.execPath, "-e", script], { cwd: checkout }));
}

export async function importing(): Promise<Row[]> {
  const samples = await alternate(ROUNDS, {
    airlock: () => milliseconds("./dist"),
    "@pulumi/kubernetes": () => milliseconds("@pulumi/kubernetes"),
  });
  return [rowOf("import", "ms", samples)];
}
