import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { Failure } from "../base";
import type { Lock } from "../images/lock";
import { layoutArchive } from "../oci/archive";
import { contentOf, manifestOf, OCI_INDEX } from "../oci/content";
import { IMAGE_NAME, REF_NAME } from "../oci/layout";
import type { Bundle } from "./bundle";
import { writeWhole } from "./whole-file";

/** It suits any file system. The digest keeps apart names that differ only in what is replaced. */
function fileNameOf(source: string, architecture: string, digest: string): string {
  const name = source.replace(/@.*/, "").replace(/[/:]/g, "_");
  return `${name.slice(-150)}_${architecture}_${digest.slice(7, 19)}.tar`;
}

/** Writes an OCI archive for each platform of each image, since scanners read only one image from a layout. */
export async function exportImages(bundle: Bundle, lock: Lock, folder: string): Promise<number> {
  if (!lock.carriesImages) {
    const fix = "scan them in their registry, or create a bundle without that setting";
    throw new Failure(`${bundle.path} has no images`, "it was made with carry.images: false", fix);
  }
  await mkdir(folder, { recursive: true });
  const written = new Set<string>();
  for (const { source, platforms } of lock.images) {
    for (const { architecture, digest } of platforms) {
      const root = await bundle.manifest(digest);
      const annotations = { [REF_NAME]: source, [IMAGE_NAME]: source };
      const manifests = [{ ...root.descriptor, platform: { os: "linux", architecture }, annotations }];
      const index = manifestOf({ schemaVersion: 2, mediaType: OCI_INDEX, manifests });
      const file = join(folder, fileNameOf(source, architecture, digest));
      await writeWhole(file, layoutArchive(bundle, index, await contentOf(bundle, root)));
      written.add(file);
    }
  }
  return written.size;
}
