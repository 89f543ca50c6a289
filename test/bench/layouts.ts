import { mkdir, readFile, symlink, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { blobName, LAYOUT_MARKER } from "../../src/oci/layout";
import { architecture } from "../lab/machine";

/** crane takes a layout that has one image. Makes one for each source, in folders that are named 0, 1 and so on. */
export async function layoutsForCrane(bundle: string, sources: string[], folder: string): Promise<void> {
  const index = JSON.parse(await readFile(join(bundle, "index.json"), "utf8"));
  for (const [at, source] of sources.entries()) {
    const entry = index.manifests.find(({ annotations }) => Object.values(annotations).includes(source));
    const { manifests: builds } = JSON.parse(await readFile(join(bundle, blobName(entry.digest)), "utf8"));
    const manifests = builds?.filter(({ platform }) => platform.architecture === architecture) ?? [entry];
    await mkdir(join(folder, `${at}`), { recursive: true });
    await symlink(resolve(bundle, "blobs"), join(folder, `${at}/blobs`));
    await writeFile(join(folder, `${at}/index.json`), JSON.stringify({ ...index, manifests }));
    await writeFile(join(folder, `${at}`, LAYOUT_MARKER.name), LAYOUT_MARKER.text);
  }
}
