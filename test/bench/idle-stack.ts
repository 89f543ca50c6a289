import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import type { Lab } from "../lab/lab";
import { UP } from "./site";

/** Makes a stack of as many resources as `state` has, which do nothing. Gives the options with which Pulumi runs it. */
export async function idleStack(lab: Lab, state: Buffer) {
  const { resources } = JSON.parse(state.toString()).checkpoint.latest;
  // Both have the stack and a provider.
  const options = { cwd: join(lab.folder, "floor"), env: { RESOURCES: String(resources.length - 2) } };
  if (!existsSync(options.cwd)) {
    cpSync(join(__dirname, "floor"), options.cwd, { recursive: true });
    await lab.must(["pulumi", "stack", "init", "dev"], options);
    await lab.must(UP, options);
  }
  return options;
}
