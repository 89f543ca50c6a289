import { Readable } from "node:stream";
import { Failure } from "../../base/failure";
import { parseReference, repositoryOf } from "../../base/image-reference";
import type { Progress } from "../../base/progress";
import { sh } from "../../base/shell";
import type { NodeImage } from "../../images/staging";
import { blobArchive, distinct, layoutArchive, totalSize } from "../../oci/archive";
import { blobsOf, manifestOf, manifestTree, OCI_INDEX, type Source } from "../../oci/content";
import { blobName, IMAGE_NAME } from "../../oci/layout";
import { Meter } from "../../oci/meter";
import type { Connection } from "../../ssh/connection";
import type { OpenBundle } from "../programs/store";
import { ctr } from "./pins";

// From the bundle straight into a node's runtime.

export const exactName = ({ target, digest }: NodeImage): string => `${repositoryOf(parseReference(target))}@${digest}`;

/** Sends only the node's own platform, and of that only the blobs that the runtime lacks. */
export async function importImage(
  connection: Connection,
  image: NodeImage,
  platform: string,
  open: OpenBundle,
  progress: Progress,
): Promise<void> {
  const bundle = await open();
  const root = await bundle.manifest(image.digest);
  const tree = await manifestTree(bundle, root);
  const own = tree.filter(({ document }) => document.config?.digest === image.id).flatMap(blobsOf);
  const held = new Set((await connection.run("list its content", sh`${ctr} content list --quiet`)).split("\n"));
  const blobs = [...tree.map(({ descriptor }) => descriptor), ...own.filter(({ digest }) => !held.has(digest))];
  const entry = { ...root.descriptor, annotations: { [IMAGE_NAME]: exactName(image) } };
  const index = manifestOf({ schemaVersion: 2, mediaType: OCI_INDEX, manifests: [entry] });
  const meter = new Meter((text) => progress.status(`loading ${image.target}: ${text}`));
  meter.expect(totalSize(blobs));
  const input = Readable.from(meter.count(layoutArchive(bundle, index, blobs)), { highWaterMark: 2 });
  // containerd 2 imports through a service of its own unless told otherwise, and 1.6 has no such flag.
  const script = sh`case $(${ctr} images import --help) in *--local*) set -- --local ;; *) set -- ;; esac
${ctr} images import "$@" --platform ${platform} -`;
  await connection.run(`load ${image.target}`, script, { input, seconds: 600 });
}

/**
 * In Docker's own form, which keeps an image's id and loses its manifest. A Docker that stores its images in containerd
 * knows one by its manifest instead, and would make up a new one, so for Docker the archive is an OCI layout too.
 */
export async function dockerArchive(
  source: Source,
  image: NodeImage,
  withLayout: boolean,
): Promise<[tar: Readable, bytes: number]> {
  const { document, descriptor } = await source.manifest(image.digest);
  const [config, layers] = [document.config, document.layers ?? []];
  const blobs = distinct([...(config ? [config] : []), ...layers]);
  const listed = [
    { Config: blobName(image.id), RepoTags: [image.target], Layers: layers.map(({ digest }) => blobName(digest)) },
  ];
  const beside = { "manifest.json": Buffer.from(JSON.stringify(listed)) };
  const entry = { ...descriptor, annotations: { [IMAGE_NAME]: image.target } };
  const index = manifestOf({ schemaVersion: 2, mediaType: OCI_INDEX, manifests: [entry] });
  return [
    withLayout ? layoutArchive(source, index, [descriptor, ...blobs], beside) : blobArchive(source, blobs, beside),
    totalSize(blobs),
  ];
}

/** podman shares CRI-O's storage. */
export async function loadArchive(
  connection: Connection,
  image: NodeImage,
  program: "docker" | "podman",
  open: OpenBundle,
  progress: Progress,
): Promise<void> {
  if (parseReference(image.target).digest)
    throw new Failure(
      `${connection.name}: cannot load ${image.target}`,
      `${program} load drops the digest by which it is named`,
      "name it by a tag, which the lock pins; or use a mirror, or containerd",
    );
  const [tar, bytes] = await dockerArchive(await open(), image, program === "docker");
  const meter = new Meter((text) => progress.status(`loading ${image.target}: ${text}`));
  meter.expect(bytes);
  const input = Readable.from(meter.count(tar), { highWaterMark: 2 });
  await connection.run(`load ${image.target}`, sh`${program} load --quiet`, { input, seconds: 600 });
}
