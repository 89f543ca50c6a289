import { catching, groupBy, oneLine, orUndefined, type Progress, parseReference, repositoryOf } from "../../base";
import type { NodeImage } from "../../images/preload";
import { hostsOf, type MirrorTrust } from "../../runtime/driver";
import { RUNTIMES } from "../../runtime/drivers";
import type { Connection } from "../../ssh/connection";
import { Cri, CriError } from "../runtime/cri";
import { PIN_HOST } from "../runtime/pins";
import type { Survey } from "../survey/survey";
import { takeSurvey } from "../survey/take";

// For a runtime whose storage the host uses too, and from which only the cluster's images may go.

interface Sources {
  images: NodeImage[];
  mirror?: MirrorTrust;
}

const repositoryIn = (name: string): string | undefined => orUndefined(() => repositoryOf(parseReference(name)));

/** As the CRI takes them. It removes an image under all its names, so one that has a name of the host's own stays. */
export function clusterImages({ images, mirror }: Sources, survey: Survey): string[] {
  const names = images.flatMap(({ target, alias }) => [target, alias ?? []].flat());
  const repositories = new Set(names.map(repositoryIn));
  // The host may name its own builds after a registry that the whole site uses.
  const hosts = [PIN_HOST, ...(mirror && !mirror.existing ? hostsOf(mirror) : [])];
  const isOurs = (name: string): boolean =>
    names.includes(name) ||
    hosts.some((host) => name.startsWith(`${host}/`)) ||
    (name.includes("@") && repositories.has(repositoryIn(name)));
  const named = [...(survey.images ?? [])].filter(([name]) => !name.startsWith("sha256:"));
  const { removesById } = RUNTIMES[survey.runtime].images;
  return [...groupBy(named, ([, { digest }]) => digest)]
    .filter(([, group]) => group.every(([name]) => isOurs(name)))
    .flatMap(([digest, group]) => (removesById ? digest : group.map(([name]) => name)));
}

/** Gives what the runtime holds afterwards, in words. */
export async function removeClusterImages(
  connection: Connection,
  sources: Sources,
  survey: Survey,
  progress: Progress,
): Promise<string[]> {
  if (survey.images)
    await Cri.use(connection, survey.runtime, progress.signal, async (cri) => {
      // The runtime refuses one that a container of the host's uses.
      for (const name of clusterImages(sources, survey))
        await cri
          .removeImage(name)
          .catch(
            catching(CriError, ({ message }) =>
              progress.warn(`${connection.name}: an image stays: ${oneLine(message)}`),
            ),
          );
    });
  const { images } = await takeSurvey(connection);
  if (!images) return ["the runtime's images, since it does not answer"];
  const tags = [...images.keys()].filter((name) => !/^sha256:|@/.test(name));
  const exact = [...images.keys()].filter(
    (name) => name.includes("@") && !tags.some((tag) => repositoryIn(tag) === repositoryIn(name)),
  );
  return [...tags, ...exact].sort().map((name) => `the image ${name}`);
}
