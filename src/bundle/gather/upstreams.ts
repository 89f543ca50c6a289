import { memo, parseReference, sha256 } from "../../base";
import type { Attachment } from "../../oci/attachments";
import type { Manifest, Source } from "../../oci/content";
import { ImageArchive } from "../../oci/image-archive";
import { attachedIn } from "../../oci/registry/attachments";
import { Registry, type Repository } from "../../oci/registry/client";
import { dockerLogins } from "../../oci/registry/docker-login";
import type { ClusterSpec } from "../../spec/schema/cluster";
import type { Store } from "../store";
import { diskFailure } from "../whole-file";

/** Where one image comes from. */
export interface Upstream {
  source: Source;
  /** The digest that its name has there now. */
  current(): Promise<string | undefined>;
  resolve(): Promise<Manifest>;
  /** What it has that is about a manifest. */
  attachedTo(subject: string): Promise<Attachment[]>;
}

/** The registries and archives of a spec, each opened once. */
export class Upstreams {
  private readonly registries = new Map<string, Registry>();
  private readonly archives = new Map<string, Promise<ImageArchive>>();

  constructor(
    private readonly settings: ClusterSpec["upstream"],
    private readonly store: Store,
  ) {}

  /** `from` is the archive that the policy names for this image. */
  async of(name: string, from?: string): Promise<Upstream> {
    const reference = parseReference(name);
    for (const path of from ? [from] : this.settings.archives) {
      const source = await this.archive(path);
      const root = await source.find(reference, from !== undefined);
      const attachedTo: Upstream["attachedTo"] = (subject) => source.attachedTo(subject);
      if (root) return { source, current: async () => root.descriptor.digest, resolve: async () => root, attachedTo };
    }
    const source = this.repository(name);
    const asked = reference.digest ?? reference.tag ?? "";
    return {
      source,
      current: () => source.digestOf(asked),
      resolve: () => source.manifest(asked),
      attachedTo: (subject) => attachedIn(source, subject),
    };
  }

  repository(name: string): Repository {
    const { host, path } = parseReference(name);
    const official = `https://${host === "docker.io" ? "registry-1.docker.io" : host}`;
    const url = new URL(new Map(Object.entries(this.settings.registries)).get(host) ?? official);
    const options = { proxy: true, login: dockerLogins(url.host) };
    const registry = memo(this.registries, url.origin, () => new Registry(url.origin, options));
    return registry.repository([...url.pathname.split("/").filter(Boolean), path].join("/"));
  }

  private archive(path: string): Promise<ImageArchive> {
    const scratch = this.store.scratch(`archive-${sha256(path)}`);
    return memo(this.archives, path, () =>
      ImageArchive.open(path, scratch).catch((error) => Promise.reject(diskFailure(error, scratch))),
    );
  }
}
