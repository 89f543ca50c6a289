import { formatReference, fullName, groupBy, isRegistryHost, orUndefined, parseReference, sortedBy } from "../base";
import type { PlannedImage } from "../images/plan";
import { isCore } from "./containers";
import type { PodImage } from "./pod-images";

export interface MissingImage {
  /** Its name upstream, as `images.extra` takes it. */
  image: string;
  /** As `namespace/name`. */
  pods: string[];
  /** Whether one of them is failing to pull it. */
  failsToPull: boolean;
}

interface Known {
  plan: Pick<PlannedImage, "source" | "target">[];
  passThrough: string[];
  /** Images that each build pushes under a new tag. */
  built: string[];
  /** The mirror's host, and the folders in it for each upstream registry. */
  mirror?: { host: string; redirect: Record<string, string[]> };
}

const PULL_FAILURE = /^(ErrImage(Never)?Pull|ImagePullBackOff)$/;

export const failsToPull = ({ waiting = "" }: PodImage): boolean => PULL_FAILURE.test(waiting);

/** An operator may derive a name from that of its own image, which is at the mirror. */
function upstreamName(image: string, mirror: Known["mirror"]): string {
  const reference = parseReference(image);
  if (reference.host !== mirror?.host) return formatReference(reference);
  const folders = Object.entries(mirror.redirect).flatMap(([host, some]) => some.map((folder) => ({ host, folder })));
  const [first = ""] = reference.path.split("/");
  // By default a registry's folder has its name, even if the plan has no image from there.
  const usual = isRegistryHost(first) ? [{ host: first, folder: first }] : [];
  const [fit] = [...folders, ...usual]
    .filter(({ folder }) => reference.path.startsWith(`${folder}/`))
    .sort((a, b) => b.folder.length - a.folder.length);
  return formatReference(
    fit ? { ...reference, host: fit.host, path: reference.path.slice(fit.folder.length + 1) } : reference,
  );
}

/** What pods name and the plan lacks. A name that no runtime would take is left out. */
export function missingImages(used: PodImage[], { plan, passThrough, built, mirror }: Known): MissingImage[] {
  const planned = new Set(plan.flatMap(({ source, target }) => [fullName(source), fullName(target)]));
  const builds = built.map((image) => formatReference(parseReference(image)));
  const missing = used.flatMap((each) => {
    const image = orUndefined(() => upstreamName(each.image, mirror));
    // A rehearsal cluster has a control plane of its own, whose images the site does not need.
    const isRunningCore = isCore({ namespace: each.namespace, name: each.container }) && !failsToPull(each);
    if (!image || isRunningCore || planned.has(fullName(each.image)) || planned.has(fullName(image))) return [];
    const isOwn =
      passThrough.includes(parseReference(each.image).host) || builds.includes(image.replace(/-[\da-f]{12}$/, ""));
    return isOwn ? [] : [{ ...each, image }];
  });
  return sortedBy(
    groupBy(missing, ({ image }) => image),
    ([image]) => image,
  ).map(([image, users]) => ({
    image,
    pods: [...new Set(users.map(({ namespace, pod }) => `${namespace}/${pod}`))].sort(),
    failsToPull: users.some(failsToPull),
  }));
}
