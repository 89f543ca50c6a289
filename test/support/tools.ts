import { join } from "node:path";
import { must, type RunOptions, run } from "../lab/command";
import { toolPath } from "../lab/programs";
import { isolated } from "./cluster-file";

type Tool = Parameters<typeof toolPath>[0];

async function call(name: Tool, args: string[], options: RunOptions = {}): Promise<[string[], RunOptions]> {
  const policy = name === "skopeo" ? ["--insecure-policy"] : [];
  const env = { ...isolated, HOME: join(options.cwd ?? isolated.DOCKER_CONFIG, "home"), ...options.env };
  return [[await toolPath(name), ...policy, ...args], { ...options, env }];
}

/** Runs the real skopeo, crane, oras, cosign or syft. */
export const tool = async (name: Tool, args: string[], options?: RunOptions) =>
  must(...(await call(name, args, options)));
export const tryTool = async (name: Tool, args: string[], options?: RunOptions) =>
  run(...(await call(name, args, options)));
