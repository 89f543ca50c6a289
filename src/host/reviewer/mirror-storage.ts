import { orUndefined, sh, sha256 } from "../../base";
import { type Blob, MAX_MANIFEST_BYTES, type Manifest, parseManifest } from "../../oci/content";
import { Registry, Repository, Unreadable } from "../../oci/registry/client";
import {
  containerName,
  instanceConfig,
  REGISTRY_STORAGE,
  REGISTRY_UNITS,
  REGISTRY_VOLUME,
} from "../../render/registry";

// The reviewer has no password for the mirror, so the mirror's machine lists what Distribution has stored.

/** Sets `$storage`, under systemd or in Docker. */
export const FIND_STORAGE = sh`storage=${REGISTRY_STORAGE}
[ -e ${instanceConfig("push")} ] || storage=$(docker volume inspect --format '{{.Mountpoint}}' ${REGISTRY_VOLUME})`;

/** Prints whether it serves, its links, the sizes of its blobs, and its manifests with their sizes. It reads no layer. */
export const MIRROR_STORAGE = sh`${FIND_STORAGE}
if [ "$storage" = ${REGISTRY_STORAGE} ]; then systemctl is-active ${REGISTRY_UNITS[0] ?? ""}
else docker inspect --format '{{if .State.Running}}active{{end}}' ${containerName("pull")}; fi
printf '\0'; cd "$storage/docker/registry/v2" || exit 0
find repositories -type d \( -name _uploads -o -path '*/_manifests/tags/*/index' \) -prune -o -type f -name link -exec grep -HaoE '^sha256:[0-9a-f]{64}' {} +; printf '\0'
find blobs -type f -name data -printf '%s %h\n'; printf '\0'
manifests=$(find repositories -path '*/_manifests/revisions/sha256/*/link' | sed -En 's|.*/(([0-9a-f]{2})[0-9a-f]{62})/link$|blobs/sha256/\2/\1/data|p' | sort -u)
each_manifest() { [ -z "$manifests" ] || printf '%s\n' "$manifests" | xargs sh -c 'find "$@" -maxdepth 0 -type f -size ${`-${MAX_MANIFEST_BYTES}c`} '"$1" sh; }
each_manifest '-printf "%s %h\n"'; printf '\0'
each_manifest '-exec cat {} +' | base64; printf '\0'`;

export interface Storage {
  isServing: boolean;
  /** The digest in each link, by its path below `repositories`. */
  links: Map<string, string>;
  /** These three are by digest. */
  sizes: Map<string, number>;
  manifests: Map<string, Buffer>;
  hashes: Map<string, string>;
}

const sizesIn = (text: string): [digest: string, size: number][] =>
  [...text.matchAll(/^(\d+) .*\/([0-9a-f]{64})$/gm)].map(([, size, sum]) => [`sha256:${sum}`, Number(size)]);

export function parseStorage(answer: string): Storage {
  const [state = "", links = "", blobs = "", listed = "", encoded = "", hashes = ""] = answer.split("\0");
  const bytes = Buffer.from(encoded, "base64");
  let at = 0;
  const next = (size: number): Buffer => {
    at += size;
    return bytes.subarray(at - size, at);
  };
  const linked = [...links.matchAll(/^repositories\/(.*)\/link:(sha256:\w+)$/gm)];
  const hashed = [...hashes.matchAll(/^([0-9a-f]{64}) .*\/([0-9a-f]{64})\/data$/gm)];
  return {
    isServing: state.trim() === "active",
    links: new Map(linked.map(([, path = "", digest = ""]) => [path, digest])),
    sizes: new Map(sizesIn(blobs)),
    manifests: new Map(sizesIn(listed).map(([digest, size]) => [digest, next(size)])),
    hashes: new Map(hashed.map(([, found, named]) => [`sha256:${named}`, `sha256:${found}`])),
  };
}

/** Answers the questions of a review as Distribution would from the same files. */
class StoredRepository extends Repository {
  constructor(
    registry: Registry,
    path: string,
    private readonly storage: Storage,
  ) {
    super(registry, path);
  }

  override async digestOf(reference: string): Promise<string | undefined> {
    const digest = reference.includes(":") ? reference : this.link(`_manifests/tags/${reference}/current`);
    return digest && this.holds("_manifests/revisions", digest) ? digest : undefined;
  }

  override async storedManifest(digest: string): Promise<Manifest | undefined> {
    if (!this.holds("_manifests/revisions", digest)) return undefined;
    const bytes = this.storage.manifests.get(digest) ?? Buffer.alloc(0);
    const manifest = orUndefined(() => parseManifest(bytes, digest));
    if (!manifest) throw new Unreadable(this.describe(), digest, "cannot be read by the registry");
    if (sha256(bytes) !== digest) throw new Unreadable(this.describe(), digest, "does not match its digest");
    return manifest;
  }

  override async manifest(reference: string): Promise<Manifest> {
    const manifest = await this.storedManifest((await this.digestOf(reference)) ?? reference);
    if (!manifest) throw new Unreadable(this.describe(), reference, "is missing");
    return manifest;
  }

  override async servedSize({ digest }: Blob): Promise<number | undefined> {
    return this.holds("_layers", digest) ? this.storage.sizes.get(digest) : undefined;
  }

  override async hashOf(digest: string): Promise<string> {
    return this.storage.hashes.get(digest) ?? "";
  }

  /** Distribution has no referrers API. */
  override async referrers(): Promise<undefined> {
    return undefined;
  }

  private link(place: string): string | undefined {
    return this.storage.links.get(`${this.path}/${place}`);
  }

  private holds(folder: string, digest: string): boolean {
    return this.link(`${folder}/${digest.replace(":", "/")}`) === digest && this.storage.sizes.has(digest);
  }
}

export class StoredRegistry extends Registry {
  constructor(
    origin: string,
    private readonly storage: Storage,
  ) {
    super(origin, {});
  }

  override repository(path: string): Repository {
    return new StoredRepository(this, path, this.storage);
  }
}
