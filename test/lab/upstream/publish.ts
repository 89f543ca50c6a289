import { architecture } from "../machine";
import { archive, digestOf, type Files } from "./archive";

const mediaTypes = {
  docker: {
    index: "application/vnd.docker.distribution.manifest.list.v2+json",
    manifest: "application/vnd.docker.distribution.manifest.v2+json",
    config: "application/vnd.docker.container.image.v1+json",
    layer: "application/vnd.docker.image.rootfs.diff.tar.gzip",
  },
  oci: {
    index: "application/vnd.oci.image.index.v1+json",
    manifest: "application/vnd.oci.image.manifest.v1+json",
    config: "application/vnd.oci.image.config.v1+json",
    layer: "application/vnd.oci.image.layer.v1.tar+gzip",
  },
};

export interface Image {
  repository: string;
  tag: string;
  format: keyof typeof mediaTypes;
  multiPlatform: boolean;
  layers: Files[];
  config: { Entrypoint?: string[]; Cmd?: string[]; User?: string };
}

const json = (value: unknown) => Buffer.from(JSON.stringify(value));
const describe = (mediaType: string, bytes: Buffer) => ({ mediaType, digest: digestOf(bytes), size: bytes.length });

async function send(method: string, url: string | URL, type?: string, body?: Buffer): Promise<Headers> {
  const response = await fetch(url, { method, body, headers: type ? { "content-type": type } : {} });
  const text = await response.text();
  if (!response.ok) throw new Error(`${method} ${url} answered ${response.status}: ${text}`);
  return response.headers;
}

/** Pushes an image to a registry that asks for no login. */
export async function publish(registry: string, image: Image): Promise<void> {
  const base = `${registry}/v2/${image.repository}`;
  const types = mediaTypes[image.format];

  async function pushBlob(mediaType: string, bytes: Buffer) {
    const descriptor = describe(mediaType, bytes);
    const upload = new URL((await send("POST", `${base}/blobs/uploads/`)).get("location") ?? "", base);
    upload.searchParams.set("digest", descriptor.digest);
    await send("PUT", upload, "application/octet-stream", bytes);
    return descriptor;
  }

  async function pushManifest(mediaType: string, content: object, tag?: string) {
    const bytes = json({ schemaVersion: 2, mediaType, ...content });
    await send("PUT", `${base}/manifests/${tag ?? digestOf(bytes)}`, mediaType, bytes);
    return describe(mediaType, bytes);
  }

  async function pushPlatform(architecture: string, files: Files[], tag?: string) {
    const platform = { architecture, os: "linux" };
    const archives = await Promise.all(files.map(archive));
    const layers = await Promise.all(archives.map(({ bytes }) => pushBlob(types.layer, bytes)));
    const settings = {
      ...platform,
      config: { Env: ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"], ...image.config },
      rootfs: { type: "layers", diff_ids: archives.map(({ tarDigest }) => tarDigest) },
    };
    const config = await pushBlob(types.config, json(settings));
    return { ...(await pushManifest(types.manifest, { config, layers }, tag)), platform };
  }

  if (!image.multiPlatform) {
    await pushPlatform(architecture, image.layers, image.tag);
    return;
  }
  // The other platform comes first and cannot run, so a client that picks by position is caught.
  const manifests = [
    await pushPlatform("s390x", [{ README: { text: "A placeholder for another platform.\n" } }]),
    await pushPlatform(architecture, image.layers),
  ];
  await pushManifest(types.index, { manifests }, image.tag);
}
