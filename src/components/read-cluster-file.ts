import { type LocatedSpec, loadClusterFile } from "../spec/cluster-file";
import { forPulumi } from "./errors";

/**
 * Reads and checks a `cluster.yaml`. Paths in the file are relative to the file.
 *
 * @example
 * const spec = readClusterFile("cluster.yaml");
 * const cluster = new OfflineCluster(spec.name, spec);
 */
export function readClusterFile(file: string): LocatedSpec {
  try {
    return loadClusterFile(file);
  } catch (error) {
    throw forPulumi(error, (text) => text);
  }
}
