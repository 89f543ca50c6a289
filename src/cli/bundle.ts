import { createBundle } from "../bundle/create";
import { loadClusterFile } from "../spec/cluster-file";

export async function bundleCreate(file: string, { update = false }: { update?: boolean }): Promise<void> {
  const spec = loadClusterFile(file);
  const bytes = await createBundle(spec, { update, progress: (name) => process.stderr.write(`  ${name}\n`) });
  process.stdout.write(
    `Wrote ${spec.bundle} (${Math.ceil(bytes / 2 ** 20)} MiB) and ${spec.lock}. Carry both to the site.\n`,
  );
}
