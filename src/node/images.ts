import { layoutArchive } from "../oci/archive";
import { manifestOf, OCI_INDEX } from "../oci/content";
import { contentOf } from "../oci/push";
import { HOSTS_FOLDER } from "../render/containerd";
import { lines, sh } from "../render/shell";
import { parseReference, repositoryOf } from "../spec/reference";
import type { Connection } from "../ssh/connection";
import { pullFailure } from "./diagnosis";
import { differs, type Finding } from "./finding";
import type { OpenBundle } from "./programs";
import type { Progress } from "./progress";
import { runStep } from "./steps";
import { PIN_LABEL, type Survey } from "./survey";

/** An image that a node holds ahead of need. */
export interface NodeImage {
  target: string;
  digest: string;
  /** Its upstream name, where a workload that may not pull can ask for that. */
  alias?: string;
}

/** The CRI sees no other namespace. */
const ctr = sh`ctr -n k8s.io images`;

/** As the CRI looks an image up: by its digest if it has one, and else by its tag. */
function namesOf({ target, alias }: NodeImage): string[] {
  return [target, ...(alias ? [alias] : [])].map((name) => {
    const reference = parseReference(name);
    return reference.digest ? `${repositoryOf(reference)}@${reference.digest}` : name;
  });
}

/**
 * The pin is on a name of its own, because a pull through the CRI takes the labels off the names that it pulls,
 * and an image is pinned while any of its names is. It sorts last, so that no pod's status shows it.
 */
const pinName = (digest: string): string => `zz-airlock.invalid/pinned@${digest}`;

/** Says nothing while the runtime does not answer, since that is a finding of its own. */
export function compareImages(node: string, images: NodeImage[], { images: held }: Survey): Finding[] {
  if (!held) return [];
  return images.flatMap((image) => {
    const wrong = namesOf(image).flatMap((name) =>
      differs({ node, subject: `image ${name}`, found: held.get(name)?.digest, wanted: image.digest }),
    );
    const found = held.get(pinName(image.digest))?.pinned ? "pinned" : "not pinned";
    return wrong.length > 0 ? wrong : differs({ node, subject: `image ${image.target} pin`, found, wanted: "pinned" });
  });
}

async function load(connection: Connection, name: string, digest: string, openBundle: OpenBundle): Promise<void> {
  const bundle = await openBundle();
  const root = await bundle.manifest(digest);
  const entry = { ...root.descriptor, annotations: { "io.containerd.image.name": name } };
  const index = manifestOf({ schemaVersion: 2, mediaType: OCI_INDEX, manifests: [entry] });
  const input = layoutArchive(bundle, index, await contentOf(bundle, root));
  await connection.run(`load ${name}`, sh`${ctr} import -`, { input, seconds: 600 });
}

async function pull(connection: Connection, name: string, shown: string, progress: Progress): Promise<void> {
  // containerd 2 pulls through a service of its own unless told otherwise, and 1.6 has no such flag.
  const script = sh`case $(${ctr} pull --help) in *--local*) set -- --local ;; *) set -- ;; esac
${ctr} pull "$@" --hosts-dir ${HOSTS_FOLDER} ${name} > /dev/null`;
  const { code, log } = await runStep(connection, `pulling ${shown}`, script, progress);
  if (code !== 0) throw pullFailure(connection.name, shown, log);
}

/**
 * Gives the runtime each image under the names that the kubelet asks for, and pins it. Images come by digest,
 * so a tag that was moved at the mirror cannot put other content on a node. With `openBundle` there is no mirror.
 */
export async function stageImages(
  connection: Connection,
  images: NodeImage[],
  survey: Survey,
  progress: Progress,
  openBundle?: OpenBundle,
): Promise<void> {
  for (const image of images) {
    if (survey.images && compareImages(connection.name, [image], survey).length === 0) continue;
    progress.signal.throwIfAborted();
    const exact = `${repositoryOf(parseReference(image.target))}@${image.digest}`;
    if (survey.images?.get(exact)?.digest !== image.digest) {
      progress.status(`${openBundle ? "loading" : "pulling"} ${image.target}`);
      await (openBundle
        ? load(connection, exact, image.digest, openBundle)
        : pull(connection, exact, image.target, progress));
    }
    const pin = pinName(image.digest);
    const names = [...namesOf(image).filter((name) => name !== exact), pin];
    await connection.run(
      `pin ${image.target}`,
      lines(
        names.map((name) => sh`${ctr} tag --force ${exact} ${name}`),
        sh`${ctr} label ${pin} ${PIN_LABEL}`,
      ),
    );
  }
}
