import { writeFile } from "node:fs/promises";
import { Readable } from "node:stream";
import { layoutArchive } from "../../src/oci/archive";
import { contentOf, manifestOf, OCI_INDEX, OCI_MANIFEST, parseManifest, type Source } from "../../src/oci/content";
import { archive, digestOf, type Files } from "../lab/upstream/archive";

const MACHINES = { amd64: 0x3e, arm64: 0xb7, s390x: 0x16 };

/** An ELF header and a name: enough to pass for a program where none is run. */
export function program(name: string, architecture: string = "amd64"): Buffer {
  const header = Buffer.alloc(64);
  header.write("\x7fELF\x02\x01\x01");
  header.writeUInt16LE(MACHINES[architecture], 18);
  return Buffer.concat([header, Buffer.from(name)]);
}

/** Images held in memory. */
class Images implements Source {
  private readonly blobs = new Map<string, Buffer>();

  async of(layers: Files[], config: object, architecture: string = "amd64") {
    const platform = { os: "linux", architecture };
    const archives = await Promise.all(layers.map(archive));
    const rootfs = { type: "layers", diff_ids: archives.map(({ tarDigest }) => tarDigest) };
    const settings = Buffer.from(JSON.stringify({ ...platform, config, rootfs }));
    const document = {
      schemaVersion: 2,
      mediaType: OCI_MANIFEST,
      config: this.add("application/vnd.oci.image.config.v1+json", settings),
      layers: archives.map(({ bytes }) => this.add("application/vnd.oci.image.layer.v1.tar+gzip", bytes)),
    };
    // Indented, as no serialiser of ours would write it, so that a manifest which is written anew changes its digest.
    const descriptor = this.add(OCI_MANIFEST, Buffer.from(JSON.stringify(document, null, 3)));
    return { ...descriptor, platform, layer: document.layers.at(-1)?.digest ?? "" };
  }

  /** An image whose entrypoint is the program `name`. The same arguments give the same image. */
  single(name: string, architecture: string = "amd64", more: Files = {}) {
    const path = `usr/local/bin/${name}`;
    return this.of([{ [path]: { program: program(name, architecture) }, ...more }], { Cmd: [name] }, architecture);
  }

  async index(name: string, architectures: string[]): Promise<string> {
    const children = await Promise.all(architectures.map((each) => this.single(name, each)));
    const manifests = children.map((child) => ({ ...child, layer: undefined }));
    return this.add(OCI_INDEX, manifestOf({ schemaVersion: 2, mediaType: OCI_INDEX, manifests }).bytes).digest;
  }

  /** Writes one image as an OCI archive. */
  async save(file: string, digest: string, name?: string) {
    const root = await this.manifest(digest);
    const annotations = name && { "io.containerd.image.name": name };
    const index = manifestOf({
      schemaVersion: 2,
      mediaType: OCI_INDEX,
      manifests: [{ ...root.descriptor, annotations }],
    });
    await writeFile(file, layoutArchive(this, index, await contentOf(this, root)));
  }

  async manifest(digest: string) {
    return parseManifest(this.blobs.get(digest) ?? Buffer.alloc(0), digest);
  }

  async open(digest: string) {
    return Readable.from([this.blobs.get(digest)]);
  }

  private add(mediaType: string, bytes: Buffer) {
    this.blobs.set(digestOf(bytes), bytes);
    return { mediaType, digest: digestOf(bytes), size: bytes.length };
  }
}

export const images = new Images();
