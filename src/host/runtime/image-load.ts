import { Readable } from "node:stream";
import { Failure, type Progress, parseReference, repositoryOf } from "../../base";
import type { NodeImage } from "../../images/preload";
import { blobArchive, distinct, layoutArchive, totalSize } from "../../oci/archive";
import { blobsOf, type Manifest, manifestOf, manifestTree, OCI_INDEX, type Source } from "../../oci/content";
import type { Descriptor } from "../../oci/document";
import { blobName, IMAGE_NAME } from "../../oci/layout";
import { Meter } from "../../oci/meter";
import type { ImageStore } from "../../runtime/driver";
import type { Connection } from "../../ssh/connection";
import type { OpenBundle } from "../binaries/store";

// From the bundle straight into a node's runtime.

export const exactName = ({ target, digest }: NodeImage): string => `${repositoryOf(parseReference(target))}@${digest}`;

const indexNaming = (image: Descriptor, name: string): Manifest =>
  manifestOf({
    schemaVersion: 2,
    mediaType: OCI_INDEX,
    manifests: [{ ...image, annotations: { [IMAGE_NAME]: name } }],
  });

/** Docker's archive format. It keeps the image's id, but loses the manifest unless `withLayout` is set. */
export async function dockerArchive(
  source: Source,
  image: NodeImage,
  withLayout: boolean,
): Promise<[tar: Readable, bytes: number]> {
  const manifest = await source.manifest(image.digest);
  const { document, descriptor } = manifest;
  const [blobs, layers] = [distinct(blobsOf(manifest)), document.layers ?? []];
  const listed = [
    { Config: blobName(image.id), RepoTags: [image.target], Layers: layers.map(({ digest }) => blobName(digest)) },
  ];
  const beside = { "manifest.json": Buffer.from(JSON.stringify(listed)) };
  const index = indexNaming(descriptor, image.target);
  return [
    withLayout ? layoutArchive(source, index, [descriptor, ...blobs], beside) : blobArchive(source, blobs, beside),
    totalSize(blobs),
  ];
}

/** Holds only the node's own platform, and of that only the blobs that the runtime lacks. */
async function ociArchive(
  source: Source,
  image: NodeImage,
  held: Set<string>,
): Promise<[tar: Readable, bytes: number]> {
  const root = await source.manifest(image.digest);
  const tree = await manifestTree(source, root);
  const own = tree.filter(({ document }) => document.config?.digest === image.id).flatMap(blobsOf);
  const blobs = [...tree.map(({ descriptor }) => descriptor), ...own.filter(({ digest }) => !held.has(digest))];
  const index = indexNaming(root.descriptor, exactName(image));
  return [layoutArchive(source, index, blobs), totalSize(blobs)];
}

/** Gives the name that the image then has. */
export async function loadImage(
  connection: Connection,
  { loader: { program, archive, load, listBlobs } }: ImageStore,
  image: NodeImage,
  architecture: string,
  open: OpenBundle,
  progress: Progress,
): Promise<string> {
  if (archive !== "oci" && parseReference(image.target).digest)
    throw new Failure(
      `${connection.name}: cannot load ${image.target}`,
      `${program} load drops the digest by which it is named`,
      "name it by a tag, which the lock pins; or use a mirror, or containerd",
    );
  const bundle = await open();
  const held = new Set(listBlobs && (await connection.run("list its content", listBlobs)).split("\n"));
  const [tar, bytes] = await (archive === "oci"
    ? ociArchive(bundle, image, held)
    : dockerArchive(bundle, image, archive !== "docker"));
  const meter = new Meter((text) => progress.status(`loading ${image.target}: ${text}`));
  meter.expect(bytes);
  const input = Readable.from(meter.count(tar), { highWaterMark: 2 });
  await connection.run(`load ${image.target}`, load(`linux/${architecture}`), { input, seconds: 600 });
  return archive === "oci" ? exactName(image) : image.target;
}
