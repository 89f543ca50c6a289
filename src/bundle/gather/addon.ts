import { createReadStream, statSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { createGunzip, gzipSync } from "node:zlib";
import {
  isLocal,
  locationOf,
  manifestTexts,
  type Rendered,
  type RenderOptions,
  renderAddon,
} from "../../addons/render";
import { runTool } from "../../addons/tools";
import { expandPath, inScratchFolder } from "../../base";
import type { LockedFile } from "../../images/lock";
import { tarStream } from "../../oci/archive";
import { readSmall } from "../../oci/content";
import type { AddonSource } from "../../spec/schema/addon";
import type { Gathering } from "./download";
import { gatherFile } from "./file";
import type { Upstreams } from "./upstreams";

export const MAX_PACKED_BYTES = 64 * 2 ** 20;

export function entryOf({ name, chart }: AddonSource): Pick<LockedFile, "kind" | "name"> {
  return chart ? { kind: "chart", name: `addon-${name}.tgz` } : { kind: "manifest", name: `addon-${name}.yaml` };
}

/** Packed again with no times in it, so that an unchanged chart leaves the lock unchanged. */
export function packChart(source: AddonSource): Promise<Buffer> {
  return inScratchFolder(async (folder) => {
    const command = ["helm", "package", expandPath(locationOf(source)), `--destination=${folder}`];
    await runTool([command], `the add-on ${source.name}: cannot package the chart ${source.chart}`);
    const entries = (require("tar-stream") as typeof import("tar-stream")).extract();
    createReadStream(join(folder, (await readdir(folder))[0] ?? ""))
      .pipe(createGunzip())
      .pipe(entries);
    const tar = tarStream(async (add) => {
      for await (const entry of entries) await add({ name: entry.header.name }, await buffer(entry));
    });
    return gzipSync(await buffer(tar));
  });
}

export async function gatherAddon(
  gathering: Gathering,
  upstreams: Upstreams,
  source: AddonSource,
  options: Pick<RenderOptions, "kubernetesVersion" | "earlierApis">,
): Promise<{ file: LockedFile; rendered: Rendered }> {
  const { store, note } = gathering;
  const location = locationOf(source);
  const isFolder = isLocal(source) && statSync(expandPath(location)).isDirectory();
  const pack = async (): Promise<Buffer> =>
    source.chart
      ? packChart(source)
      : Buffer.from((await manifestTexts(source)).map(([, text]) => text).join("\n---\n"));
  const file = isFolder
    ? { ...entryOf(source), ...(await store.add([await pack()])) }
    : await gatherFile({ ...gathering, complete: true }, upstreams, {
        ...entryOf(source),
        location,
        fix: "correct its entry under addons",
      });
  const packed = await readSmall(await store.open(file.digest), location, MAX_PACKED_BYTES);
  const rendered = await renderAddon(source, { ...options, packed, env: process.env });
  if (!source.chart && rendered.objects.some(({ kind, data, stringData }) => kind === "Secret" && (data || stringData)))
    note(`The add-on ${source.name} holds a Secret, and the bundle carries it unencrypted.`);
  return { file, rendered };
}
