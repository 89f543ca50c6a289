import { dirname } from "node:path";
import { Secrets } from "../base";
import { loadClusterFile } from "../spec/file/cluster-file";
import type { LocatedSpec } from "../spec/schema/cluster";
import { askPulumi, onStack } from "./pulumi";

/** A spec for a command that logs in, with its secrets read. */
export function loadWithLogins(
  file: string,
  { stack, cwd = dirname(file) }: { stack?: string; cwd?: string } = {},
  secrets: Secrets = new Secrets(),
): LocatedSpec {
  const config = (key: string): string =>
    askPulumi(["config", "get", ...onStack(stack), "--", key], cwd).replace(/\r?\n$/, "");
  return loadClusterFile(file, { secrets, config, loginsOnly: true });
}
