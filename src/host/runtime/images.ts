import { catching, Failure, type Login, lastLines, lines, memo, type Progress, waitUntilClear } from "../../base";
import { differs, type Finding, type Repairing, unheld } from "../../drift";
import { lookupName, type NodeImage } from "../../images/preload";
import { redirectFolder } from "../../images/targets";
import { RUNTIMES, type RuntimeKind, unitsOf } from "../../runtime/drivers";
import type { Connection } from "../../ssh/connection";
import type { OpenBundle } from "../binaries/store";
import type { HostRole } from "../stamp";
import type { Survey } from "../survey/survey";
import { Cri, CriError } from "./cri";
import { exactName, loadImage } from "./image-load";
import { pinName } from "./pins";

/** Where a node's images come from. */
export type ImageSource = { bundle: OpenBundle } | { login?: Login };

interface Delivery {
  connection: Connection;
  cri: Cri;
  supply: ImageSource;
  survey: Survey;
  progress: Progress;
}

const READ_BACK_SECONDS = 15;

const journalOf = (kind: RuntimeKind): string => `look at \`journalctl -u ${unitsOf(kind).join(" -u ")}\` there`;
const digestsOf = ({ id, digest, indexes }: NodeImage): string[] => [id, digest, ...indexes];

function namesOf({ target, alias }: NodeImage, kind: RuntimeKind): string[] {
  const canAlias =
    alias && RUNTIMES[kind].images.takesAlias(alias, redirectFolder({ source: alias, target }) !== undefined);
  return [target, ...(canAlias ? [alias] : [])].map(lookupName);
}

/** The names of an image under which a node holds something else, or nothing. */
export function compareNames(node: string, image: NodeImage, { images: held, runtime }: Survey): Finding[] {
  const wanted = RUNTIMES[runtime].images.knownBy === "manifest" ? image.digest : image.id;
  return namesOf(image, runtime)
    .filter((name) => held && !digestsOf(image).includes(held.get(name)?.digest ?? ""))
    .flatMap((name) => differs({ node, target: { kind: "image", name }, found: held?.get(name)?.digest, wanted }));
}

/** Reports nothing if the runtime does not answer, which is a separate finding. */
export function compareImages(node: string, hostRole: HostRole, images: NodeImage[], survey: Survey): Finding[] {
  return (survey.images ? images : []).flatMap((image) => {
    const wrong = compareNames(node, image, survey);
    if (wrong.length > 0 || typeof RUNTIMES[survey.runtime].images.pins !== "object") return wrong;
    const found = survey.images?.get(pinName(hostRole, image.digest))?.pinned ? "pinned" : "not pinned";
    return differs({ node, target: { kind: "pin", name: image.target }, found, wanted: "pinned" });
  });
}

/** The CRI learns of a name by an event, so it may be a moment behind. */
async function readBack({ connection, cri, survey, progress }: Delivery, image: NodeImage): Promise<void> {
  const { runtime } = survey;
  const obstacle = await waitUntilClear(progress, READ_BACK_SECONDS, async () => {
    for (const name of namesOf(image, runtime)) {
      const found = await cri.status(name);
      if (!found || !digestsOf(image).includes(found.id.replace(/^(sha256:)?/, "sha256:")))
        return `the CRI has ${found?.id ?? "nothing"} under ${name}, and the lock says ${image.id}`;
    }
    return undefined;
  });
  if (obstacle)
    throw new Failure(`${connection.name}: the kubelet would not find ${image.target}`, obstacle, journalOf(runtime));
}

/** Gives the name that the image then has. */
async function fetchImage({ connection, cri, supply, survey, progress }: Delivery, image: NodeImage): Promise<string> {
  const { name: runtime, images: store } = RUNTIMES[survey.runtime];
  const exact = exactName(image);
  if (store.knownBy === "manifest" && survey.images?.get(exact)?.digest === image.digest) return exact;
  progress.status(`${"bundle" in supply ? "loading" : "pulling"} ${image.target}`);
  if ("bundle" in supply) return loadImage(connection, store, image, survey.architecture, supply.bundle, progress);
  for (const name of store.tag ? [exact] : namesOf(image, survey.runtime))
    await cri.pull(name, supply.login).catch((error: unknown) => {
      throw error instanceof CriError ? pullFailure(connection.name, runtime, image.target, error.message) : error;
    });
  return exact;
}

async function nameImage(
  { connection, survey }: Delivery,
  image: NodeImage,
  held: string,
  pin?: string,
): Promise<void> {
  const { tag, pins } = RUNTIMES[survey.runtime].images;
  if (!tag) return;
  const names = namesOf(image, survey.runtime).filter((name) => name !== held);
  const pinning = pin !== undefined && typeof pins === "object" && [tag(held, pin), pins.pin(pin)];
  const tagging = names.map((name) => tag(held, name));
  await connection.run(`pin ${image.target}`, lines(tagging, pinning));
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
        catching(CriError, (error) => error.message),
      ),
    );
    if (silence) throw new Failure(`${node}: its runtime does not answer the CRI`, silence, journalOf(survey.runtime));
    const delivery = { connection, cri, supply, survey, progress };
    // Loads go one by one, so that each can leave out the blobs of those before it.
    const width = "bundle" in supply ? 1 : RUNTIMES[survey.runtime].images.pullsAtOnce;
    const fetches = new Map<NodeImage, Promise<string>>();
    const fetched = (image: NodeImage): Promise<string> => memo(fetches, image, () => fetchImage(delivery, image));
    for (const [index, image] of lacking.entries()) {
      progress.signal.throwIfAborted();
      // A failure is reported when the loop reaches that image.
      for (const next of lacking.slice(index, index + width)) fetched(next).catch(() => {});
      const held = await fetched(image);
      for (const { subject, found } of findingsOf(image).filter(({ found }) => found.startsWith("sha256:")))
        progress.info(`${node}: ${subject} was ${found}, which stays until the kubelet collects it`);
      await nameImage(delivery, image, held, hostRole && pinName(hostRole, image.digest));
      await readBack(delivery, image);
    }
  });
}

const PULL_FIXES: [RegExp, string][] = [
  [/expired or is not yet valid/, "set the clock on the node"],
  [/x509|certificate/, "check that the mirror's certificate comes from the CA that the spec names"],
  [/\b40[13]\b|authoriz|authentication|no basic auth/i, "check the mirror's pull credentials"],
  [/not found|manifest unknown|name unknown/, "push the image to the mirror"],
  [/no space left/i, "free some disk space on the node"],
];

function pullFailure(node: string, runtime: string, image: string, log: string): Failure {
  const reason = lastLines(log, 1);
  const fix =
    PULL_FIXES.find(([pattern]) => pattern.test(reason))?.[1] ??
    "check that the mirror is on, and that the node can reach it";
  return new Failure(`${node}: ${runtime} cannot pull ${image}`, reason, `${fix}, then run pulumi up again`);
}
