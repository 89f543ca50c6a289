import { basename, posix } from "node:path";
import { Failure, isUrl, orUndefined, parseReference, sha256 } from "../../base";
import { FILE_NAME, type LockedFile } from "../../images/lock";
import type { Blob } from "../../oci/content";
import { shown } from "../../oci/registry/response";
import type { ClusterSpec } from "../../spec/schema/cluster";
import { changedFailure, download, type Gathering, startOf } from "./download";
import type { Upstreams } from "./upstreams";

export interface WantedFile extends Pick<LockedFile, "kind" | "name"> {
  location: string;
  checksum?: string;
  /** For a location that is wrong. */
  fix?: string;
}

export const CARRY_FIX = "correct its entry under carry";
const CHART_LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
export const OCI = /^oci:\/\//i;

const isGzip = (start: string): boolean => start.startsWith("\x1f\x8b");
/** How each kind of file starts. This catches an error page or a wrong file. */
const SHAPES: Partial<Record<LockedFile["kind"], [(start: string) => boolean, string]>> = {
  chart: [isGzip, "a packaged chart; make one with `helm package`"],
  tool: [isGzip, "a .tar.gz"],
  package: [
    (start) => start.startsWith("!<arch>\ndebian-binary") || start.startsWith("\xed\xab\xee\xdb"),
    "a .deb or an .rpm",
  ],
  manifest: [(start) => !/^\s*</.test(start), "YAML or JSON"],
};

function nameOf(location: string): string {
  if (!OCI.test(location)) return isUrl(location) ? posix.basename(new URL(location).pathname) : basename(location);
  return `${posix.basename(location).replace(/@.*/, "").replace(":", "-")}.tgz`;
}

export function listedFiles({ manifests, charts, packages }: ClusterSpec["carry"]): WantedFile[] {
  const kinds = [
    ["manifest", manifests],
    ["chart", charts],
    ["package", packages],
  ] as const;
  return kinds.flatMap(([kind, locations]) => {
    const taken = new Set<string>();
    return [...new Set(locations)].map((location) => {
      // Upstreams give many manifests one name, such as deploy.yaml.
      const plain = nameOf(location)
        .replace(/[^\w.+~%@=-]/g, "_")
        .replace(/^(?!\w)/, "_")
        .slice(-190);
      let name = FILE_NAME.test(plain) ? plain : `_${plain}`;
      for (let count = 2; taken.has(name.toLowerCase()); count++) name = `${count}-${plain}`;
      taken.add(name.toLowerCase());
      return { kind, name, location };
    });
  });
}

async function pullChart(
  { store }: Gathering,
  upstreams: Upstreams,
  location: string,
  locked?: LockedFile,
): Promise<Blob> {
  const name = location.replace(OCI, "");
  const reference = orUndefined(() => parseReference(name));
  if (!reference)
    throw new Failure(`cannot read ${location}`, "it is not a chart's name", "write oci://registry/path:version");
  const repository = upstreams.repository(name);
  const { layers } = (await repository.manifest(reference.digest ?? reference.tag ?? "")).document;
  const layer = layers?.find(({ mediaType }) => mediaType === CHART_LAYER);
  if (!layer)
    throw new Failure(`cannot bundle ${location}`, "it is not a Helm chart", "list an image under images.extra");
  if (locked && locked.digest !== layer.digest) throw changedFailure(locked.name, layer.digest, locked.digest);
  await store.fetch(repository, layer, location);
  return { digest: layer.digest, size: layer.size };
}

/** A location as the lock has it. */
export function originOf(location: string): Pick<LockedFile, "url" | "query"> {
  const url = !isUrl(location) ? undefined : OCI.test(location) ? location : shown(new URL(location));
  return {
    url,
    query: url && !OCI.test(url) && new URL(location).search ? sha256(new URL(location).search) : undefined,
  };
}

export async function gatherFile(gathering: Gathering, upstreams: Upstreams, wanted: WantedFile): Promise<LockedFile> {
  const { store, lock, complete, isUpdated } = gathering;
  const { kind, name, location, checksum, fix = CARRY_FIX } = wanted;
  const { url, query } = originOf(location);
  const same = (file: LockedFile): boolean =>
    file.kind === kind && file.name === name && file.url === url && file.query === query;
  const locked = isUpdated(name) ? undefined : lock?.files.find(same);
  // A local file is read again, so that an edit is never silently ignored.
  if (locked && url && (!complete || (await store.has(locked.digest)))) return locked;

  const accept = async (blob: Blob): Promise<LockedFile> => {
    const [shape, words] = SHAPES[kind] ?? [];
    if (shape?.((await startOf(store, blob.digest)).toString("latin1", 0, 64)) === false)
      throw new Failure(`cannot bundle ${url ?? location}`, `it is not ${words}`, fix);
    return { kind, name, url, query, ...blob };
  };
  if (OCI.test(location)) return accept(await pullChart(gathering, upstreams, location, locked));
  return download(gathering, { name, location, checksum, digest: locked?.digest, fix }, accept);
}
