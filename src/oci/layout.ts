import { Readable } from "node:stream";
import { Failure } from "../base";
import { type Blob, type Manifest, parseManifest, readSmall, type Source, verified } from "./content";
import type { Reader } from "./files";
import { bytesOf, type Files, openFiles } from "./files";

export const LAYOUT_MARKER = { name: "oci-layout", text: '{"imageLayoutVersion":"1.0.0"}' };
/** The annotations that name an entry of a layout's index. */
export const REF_NAME = "org.opencontainers.image.ref.name";
export const IMAGE_NAME = "io.containerd.image.name";

export function blobName(digest: string): string {
  return `blobs/${digest.replace(":", "/")}`;
}

/** Reads an OCI layout, as a folder or a tar. `open` checks a blob against its digest as it is read. */
export class Layout implements Source {
  /** `path` is for messages, and `fix` is what to tell the user about a missing or damaged blob. */
  constructor(
    readonly path: string,
    readonly files: Files,
    private readonly fix?: string,
  ) {}

  static async open(path: string): Promise<Layout> {
    return new Layout(path, await openFiles(path));
  }

  /** A small file beside the blobs. */
  async read(name: string, limit?: number): Promise<Buffer | undefined> {
    const extent = await this.files.locate(name);
    return extent && readSmall(bytesOf(extent), `${name} in ${this.path}`, limit);
  }

  async index(): Promise<Manifest | undefined> {
    const bytes = await this.read("index.json");
    return bytes && parseManifest(bytes, `index.json in ${this.path}`);
  }

  async sizeOf(digest: string): Promise<number | undefined> {
    return (await this.files.locate(blobName(digest)))?.size;
  }

  async manifest(digest: string): Promise<Manifest> {
    const what = `${digest} in ${this.path}`;
    return parseManifest(await readSmall(await this.open(digest), what), what);
  }

  async openUnchecked({ digest, size }: Blob, read: Reader = bytesOf): Promise<AsyncIterable<Buffer> | undefined> {
    const extent = await this.files.locate(blobName(digest));
    return extent?.size === size ? read(extent) : undefined;
  }

  async open(digest: string): Promise<Readable> {
    const extent = await this.files.locate(blobName(digest));
    if (!extent) {
      const cause = this.files.cut ? "it was cut short" : "it was made without that content, or it is incomplete";
      throw new Failure(`${this.path} lacks ${digest}`, cause, this.fix);
    }
    const damaged = (): Failure =>
      new Failure(`${this.path} is damaged`, `the content of ${digest} does not match its digest`, this.fix);
    return Readable.from(verified(bytesOf(extent), digest, damaged), { highWaterMark: 1 });
  }
}
