import { loadClusterFile } from "../spec/file/cluster-file";
import type { LocatedSpec } from "../spec/schema/cluster";
import { secrets } from "./internal/component";
import { asPulumiError } from "./internal/errors";
import { getConfig, getProject } from "./internal/sdk";

/**
 * Reads and checks a `cluster.yaml`. Paths in the file are relative to the file, and `!env`, `!file` and `!config` give secrets.
 *
 * @example
 * const spec = readClusterFile("cluster.yaml");
 * const cluster = new OfflineCluster(spec.name, spec);
 */
export function readClusterFile(file: string): LocatedSpec {
  try {
    const config = (key: string): string | undefined => getConfig(key.includes(":") ? key : `${getProject()}:${key}`);
    return loadClusterFile(file, { secrets, config });
  } catch (error) {
    throw asPulumiError(error, (text) => text);
  }
}
