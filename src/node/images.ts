import { Readable } from "node:stream";
import type { NodeImage } from "../images/staging";
import { layoutArchive, totalSize } from "../oci/archive";
import { blobsOf, manifestOf, manifestTree, OCI_INDEX } from "../oci/content";
import { IMAGE_NAME } from "../oci/layout";
import { Meter } from "../oci/meter";
import { lines, sh } from "../render/shell";
import { Failure } from "../spec/failure";
import { parseReference, repositoryOf } from "../spec/reference";
import type { Login } from "../spec/schema";
import type { Connection } from "../ssh/connection";
import { Cri, CriError } from "./cri";
import { pullFailure } from "./diagnosis";
import { differs, type Finding } from "./finding";
import { due, type Repairing } from "./judgement";
import { ctr, pinName } from "./pins";
import type { OpenBundle } from "./programs";
import { type Progress, waitUntilClear } from "./progress";
import type { Duty } from "./stamp";
import { PIN_LABEL, type Survey } from "./survey";

/** Where a node's images come from. */
export type Supply = { bundle: OpenBundle } | { login?: Login };

const READ_BACK_SECONDS = 15;

/** As the CRI looks an image up: by its digest if it has one, and else by its tag. */
function namesOf({ target, alias }: NodeImage): string[] {
  return [target, ...(alias ? [alias] : [])].map((name) => {
    const reference = parseReference(name);
    return reference.digest ? `${repositoryOf(reference)}@${reference.digest}` : name;
  });
}

const exactName = ({ target, digest }: NodeImage): string => `${repositoryOf(parseReference(target))}@${digest}`;

/** The names of an image under which a node holds something else, or nothing. */
export function compareNames(node: string, image: NodeImage, { images: held }: Survey): Finding[] {
  return namesOf(image)
    .filter((name) => held && !image.indexes.includes(held.get(name)?.digest ?? ""))
    .flatMap((name) =>
      differs({ node, subject: `image ${name}`, found: held?.get(name)?.digest, wanted: image.digest }),
    );
}

/** Says nothing while the runtime does not answer, since that is a finding of its own. */
export function compareImages(node: string, duty: Duty, images: NodeImage[], survey: Survey): Finding[] {
  return (survey.images ? images : []).flatMap((image) => {
    const wrong = compareNames(node, image, survey);
    const found = survey.images?.get(pinName(duty, image.digest))?.pinned ? "pinned" : "not pinned";
    return wrong.length > 0 ? wrong : differs({ node, subject: `image ${image.target} pin`, found, wanted: "pinned" });
  });
}

/** Sends only the node's own platform, and of that only the blobs that the runtime lacks. */
async function load(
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

/** The CRI learns of a name by an event, so it may be a moment behind. */
async function readBack(cri: Cri, node: string, image: NodeImage, progress: Progress): Promise<void> {
  const obstacle = await waitUntilClear(progress, READ_BACK_SECONDS, async () => {
    for (const name of namesOf(image)) {
      const found = await cri.status(name);
      if (found?.id !== image.id)
        return `the CRI has ${found?.id ?? "nothing"} under ${name}, and the lock says ${image.id}`;
    }
    return undefined;
  });
  if (obstacle)
    throw new Failure(
      `${node}: the kubelet would not find ${image.target}`,
      obstacle,
      "look at `journalctl -u containerd` there",
    );
}

/**
 * Gives the runtime each image under the names that the kubelet asks for, and pins it for `duty`. Images come by digest,
 * so a tag that was moved at the mirror cannot put other content on a node.
 */
export async function stageImages(
  connection: Connection,
  duty: Duty | undefined,
  images: NodeImage[],
  supply: Supply,
  survey: Survey,
  progress: Repairing,
): Promise<void> {
  const { name: node } = connection;
  const findingsOf = (image: NodeImage): Finding[] =>
    progress.judge(duty ? compareImages(node, duty, [image], survey) : compareNames(node, image, survey));
  const lacking = images.filter((image) => !survey.images || due(findingsOf(image)).length > 0);
  if (lacking.length === 0) return;
  await Cri.use(connection, progress.signal, async (cri) => {
    const silence = await waitUntilClear(progress, 60, () =>
      cri.status(exactName(lacking[0] as NodeImage)).then(
        () => undefined,
        (error: unknown) => (error instanceof CriError ? error.message : Promise.reject(error)),
      ),
    );
    if (silence)
      throw new Failure(
        `${node}: its runtime does not answer the CRI`,
        silence,
        "look at `journalctl -u containerd` there",
      );
    for (const image of lacking) {
      progress.signal.throwIfAborted();
      const [exact, pin] = [exactName(image), duty && pinName(duty, image.digest)];
      if (survey.images?.get(exact)?.digest !== image.digest) {
        progress.status(`${"bundle" in supply ? "loading" : "pulling"} ${image.target}`);
        if ("bundle" in supply) await load(connection, image, `linux/${survey.architecture}`, supply.bundle, progress);
        else {
          await cri.pull(exact, supply.login).catch((error: unknown) => {
            throw error instanceof CriError ? pullFailure(node, image.target, error.message) : error;
          });
        }
      }
      for (const { subject, found } of findingsOf(image).filter(({ found }) => found.startsWith("sha256:")))
        progress.info(`${node}: ${subject} was ${found}, which stays until the kubelet collects it`);
      const names = [...namesOf(image).filter((name) => name !== exact), ...(pin ? [pin] : [])];
      await connection.run(
        `pin ${image.target}`,
        lines(
          names.map((name) => sh`${ctr} images tag --force ${exact} ${name}`),
          pin !== undefined && sh`${ctr} images label ${pin} ${PIN_LABEL}`,
        ),
      );
      await readBack(cri, node, image, progress);
    }
  });
}
