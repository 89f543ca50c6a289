import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { Readable } from "node:stream";
import { onTestFinished } from "vitest";
import { manifestOf, OCI_INDEX, OCI_MANIFEST, parseManifest, type Source } from "../../src/oci/content";
import { digestOf } from "../lab/upstream/archive";

/** Tiny images, held in memory. */
export class Images implements Source {
  private readonly blobs = new Map<string, Buffer>();

  /** An image for one architecture. Images with the same `content` are the same. */
  single(content: string, architecture: string = "amd64") {
    const platform = { os: "linux", architecture };
    const config = this.add("application/vnd.oci.image.config.v1+json", Buffer.from(JSON.stringify(platform)));
    const layer = this.add("application/vnd.oci.image.layer.v1.tar", Buffer.from(`${content} for ${architecture}`));
    const { bytes } = manifestOf({ schemaVersion: 2, mediaType: OCI_MANIFEST, config, layers: [layer] });
    return { ...this.add(OCI_MANIFEST, bytes), platform, layer: layer.digest };
  }

  index(content: string, architectures: string[]): string {
    const manifests = architectures.map((each) => ({ ...this.single(content, each), layer: undefined }));
    return this.add(OCI_INDEX, manifestOf({ schemaVersion: 2, mediaType: OCI_INDEX, manifests }).bytes).digest;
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

/** Serves on loopback until the test ends, and gives the server's URL. */
export async function serve(listener: RequestListener): Promise<string> {
  const server = createServer(listener);
  await new Promise<void>((listening) => server.listen(0, "127.0.0.1", listening));
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
