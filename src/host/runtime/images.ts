import { memo } from "../../base/data";
import { Failure, lastLines } from "../../base/failure";
import type { Login } from "../../base/login";
import { type Progress, waitUntilClear } from "../../base/progress";
import { lines, sh } from "../../base/shell";
import { differs, type Finding } from "../../drift/finding";
import { type Repairing, unheld } from "../../drift/policy";
import { lookupName, type NodeImage } from "../../images/staging";
import { redirectFolder } from "../../images/targets";
import { RUNTIMES } from "../../runtime/drivers";
import { PIN_LABEL } from "../../runtime/image-listing";
import type { RuntimeKind } from "../../spec/schema/cluster";
import type { Connection } from "../../ssh/connection";
import type { OpenBundle } from "../programs/store";
import type { HostRole } from "../stamp";
import type { Survey } from "../survey/survey";
import { Cri, CriError } from "./cri";
import { exactName, importImage, loadArchive } from "./image-load";
import { ctr, pinName } from "./pins";

/** Where a node's images come from. */
export type ImageSource = { bundle: OpenBundle } | { login?: Login };

const PULLS_AT_ONCE = 3;
const READ_BACK_SECONDS = 15;

const journalOf = (kind: RuntimeKind): string => `look at \`journalctl -u ${RUNTIMES[kind].units.join(" -u ")}\` there`;
const digestsOf = ({ id, digest, indexes }: NodeImage): string[] => [id, digest, ...indexes];

/** CRI-O gets a name only by pulling it, and Docker cannot add one that has a digest. */
function namesOf({ target, alias }: NodeImage, kind: RuntimeKind): string[] {
  const canAlias =
    alias &&
    {
      containerd: true,
      "cri-o": redirectFolder({ source: alias, target }) !== undefined,
      docker: !alias.includes("@"),
    }[kind];
  return [target, ...(canAlias ? [alias] : [])].map(lookupName);
}

/** The names of an image under which a node holds something else, or nothing. */
export function compareNames(node: string, image: NodeImage, { images: held, runtime }: Survey): Finding[] {
  const wanted = runtime === "containerd" ? image.digest : image.id;
  return namesOf(image, runtime)
    .filter((name) => held && !digestsOf(image).includes(held.get(name)?.digest ?? ""))
    .flatMap((name) => differs({ node, subject: `image ${name}`, found: held?.get(name)?.digest, wanted }));
}

/** Says nothing while the runtime does not answer, since that is a finding of its own. Only containerd pins by image. */
export function compareImages(node: string, hostRole: HostRole, images: NodeImage[], survey: Survey): Finding[] {
  return (survey.images ? images : []).flatMap((image) => {
    const wrong = compareNames(node, image, survey);
    if (wrong.length > 0 || survey.runtime !== "containerd") return wrong;
    const found = survey.images?.get(pinName(hostRole, image.digest))?.pinned ? "pinned" : "not pinned";
    return differs({ node, subject: `image ${image.target} pin`, found, wanted: "pinned" });
  });
}

/** The CRI learns of a name by an event, so it may be a moment behind. */
async function readBack(
  cri: Cri,
  node: string,
  image: NodeImage,
  { runtime }: Survey,
  progress: Progress,
): Promise<void> {
  const obstacle = await waitUntilClear(progress, READ_BACK_SECONDS, async () => {
    for (const name of namesOf(image, runtime)) {
      const found = await cri.status(name);
      if (!found || !digestsOf(image).includes(found.id.replace(/^(sha256:)?/, "sha256:")))
        return `the CRI has ${found?.id ?? "nothing"} under ${name}, and the lock says ${image.id}`;
    }
    return undefined;
  });
  if (obstacle) throw new Failure(`${node}: the kubelet would not find ${image.target}`, obstacle, journalOf(runtime));
}

interface Delivery {
  connection: Connection;
  cri: Cri;
  supply: ImageSource;
  survey: Survey;
  progress: Progress;
}

/** Gives the name that the image then has. */
async function fetchImage({ connection, cri, supply, survey, progress }: Delivery, image: NodeImage): Promise<string> {
  const { runtime } = survey;
  const exact = exactName(image);
  if (runtime === "containerd" && survey.images?.get(exact)?.digest === image.digest) return exact;
  progress.status(`${"bundle" in supply ? "loading" : "pulling"} ${image.target}`);
  if (!("bundle" in supply)) {
    for (const name of runtime === "cri-o" ? namesOf(image, runtime) : [exact])
      await cri.pull(name, supply.login).catch((error: unknown) => {
        throw error instanceof CriError
          ? pullFailure(connection.name, RUNTIMES[runtime].name, image.target, error.message)
          : error;
      });
    return exact;
  }
  if (runtime === "containerd")
    await importImage(connection, image, `linux/${survey.architecture}`, supply.bundle, progress);
  else await loadArchive(connection, image, runtime === "docker" ? runtime : "podman", supply.bundle, progress);
  return runtime === "containerd" ? exact : image.target;
}

async function nameImage(
  { connection, survey: { runtime } }: Delivery,
  image: NodeImage,
  held: string,
  pin?: string,
): Promise<void> {
  const names = namesOf(image, runtime).filter((name) => name !== held);
  if (runtime === "cri-o") return;
  const script =
    runtime === "docker"
      ? lines(names.map((name) => sh`docker tag ${held} ${name}`))
      : lines(
          [...names, ...(pin ? [pin] : [])].map((name) => sh`${ctr} images tag --force ${held} ${name}`),
          pin !== undefined && sh`${ctr} images label ${pin} ${PIN_LABEL}`,
        );
  await connection.run(`pin ${image.target}`, script);
}

/**
 * Gives the runtime each image under the names that the kubelet asks for, and pins it for `hostRole`. Images come by digest,
 * so a tag that was moved at the mirror cannot put other content on a node. CRI-O's come by tag, and are checked after.
 */
export async function stageImages(
  connection: Connection,
  hostRole: HostRole | undefined,
  images: NodeImage[],
  supply: ImageSource,
  survey: Survey,
  progress: Repairing,
): Promise<void> {
  const { name: node } = connection;
  const findingsOf = (image: NodeImage): Finding[] =>
    progress.applyPolicy(hostRole ? compareImages(node, hostRole, [image], survey) : compareNames(node, image, survey));
  const lacking = images.filter((image) => !survey.images || unheld(findingsOf(image)).length > 0);
  if (lacking.length === 0) return;
  await Cri.use(connection, survey.runtime, progress.signal, async (cri) => {
    const silence = await waitUntilClear(progress, 60, () =>
      cri.status(exactName(lacking[0] as NodeImage)).then(
        () => undefined,
        (error: unknown) => (error instanceof CriError ? error.message : Promise.reject(error)),
      ),
    );
    if (silence) throw new Failure(`${node}: its runtime does not answer the CRI`, silence, journalOf(survey.runtime));
    const delivery = { connection, cri, supply, survey, progress };
    // Loads go one by one, so that each can leave out the blobs of those before it.
    const width = survey.runtime === "containerd" && !("bundle" in supply) ? PULLS_AT_ONCE : 1;
    const fetches = new Map<NodeImage, Promise<string>>();
    const fetched = (image: NodeImage): Promise<string> => memo(fetches, image, () => fetchImage(delivery, image));
    for (const [index, image] of lacking.entries()) {
      progress.signal.throwIfAborted();
      // A failure is reported when its image's turn comes.
      for (const next of lacking.slice(index, index + width)) fetched(next).catch(() => {});
      const held = await fetched(image);
      for (const { subject, found } of findingsOf(image).filter(({ found }) => found.startsWith("sha256:")))
        progress.info(`${node}: ${subject} was ${found}, which stays until the kubelet collects it`);
      await nameImage(delivery, image, held, hostRole && pinName(hostRole, image.digest));
      await readBack(cri, node, image, survey, progress);
    }
  });
}

const PULL_FIXES: [RegExp, string][] = [
  [/expired or is not yet valid/, "set the clock on the node"],
  [/x509|certificate/, "check that the mirror's certificate comes from the CA that the spec names"],
  [/\b40[13]\b|authoriz|authentication|no basic auth/i, "check the mirror's pull login"],
  [/not found|manifest unknown|name unknown/, "fill the mirror"],
  [/no space left/i, "free some disk space on the node"],
];

export function pullFailure(node: string, runtime: string, image: string, log: string): Failure {
  const reason = lastLines(log, 1);
  const fix =
    PULL_FIXES.find(([pattern]) => pattern.test(reason))?.[1] ??
    "check that the mirror is on, and that the node can reach it";
  return new Failure(`${node}: ${runtime} cannot pull ${image}`, reason, `${fix}, then run pulumi up again`);
}
