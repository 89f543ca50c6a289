import { formatReference, isTree, parseReference, repositoryOf, type Tree } from "../base";
import { RUNTIMES, type RuntimeKind } from "../runtime/drivers";
import type { Architecture, PullPolicy } from "../spec/schema/cluster";
import type { LockReader, PinnedImage } from "./lock";
import type { PlannedImage } from "./plan";
import { redirectFolder } from "./targets";

/** An image that is preloaded on a node. */
export interface NodeImage {
  target: string;
  /** What is fetched: the platform's own manifest, which every faithful mirror has, unless the name states a digest. */
  digest: string;
  /** The indexes that lead to the same content. A pull by tag leaves one of them under the name. */
  indexes: string[];
  /** The digest of its config, by which the CRI knows it. */
  id: string;
  /** Its upstream name, where a workload that cannot pull it may ask for that. */
  alias?: string;
}

interface Preloading {
  plan: PinnedImage[];
  pullPolicy: PullPolicy;
  hasMirror: boolean;
  runtime?: RuntimeKind;
}

/** An image's digests without its layers. */
export type KnownImage = Omit<PinnedImage, "platforms"> & {
  platforms: Omit<PinnedImage["platforms"][number], "layers">[];
};

/** An image as a node of this architecture holds it. */
export function onNode(image: KnownImage, architecture: string): NodeImage[] {
  const { role, source, target, sourceDigest, digest: served, platforms } = image;
  const platform = platforms.find((each) => each.architecture === architecture);
  if (!platform) return [];
  const digest = parseReference(source).digest ?? platform.digest;
  const indexes = [...new Set([served, sourceDigest])].filter((each) => each !== digest);
  return [
    { target, digest, indexes, id: platform.config, ...(role === "extra" && source !== target && { alias: source }) },
  ];
}

/** A runtime that cannot redirect pulls to the mirror has every image preloaded. */
export const preloadsAll = (runtime?: RuntimeKind): boolean =>
  runtime !== undefined && !RUNTIMES[runtime].images.redirects;

/** Core and pod network images are always staged. Extra images are staged if a workload could not pull them. */
export function isPreloaded(
  image: PlannedImage,
  { pullPolicy, hasMirror, runtime }: Omit<Preloading, "plan">,
): boolean {
  const isRedirected = hasMirror && !preloadsAll(runtime) && redirectFolder(image) !== undefined;
  return image.role !== "extra" || image.boot === true || pullPolicy === "Never" || !isRedirected;
}

/** Every name under which a node of any role holds a staged image. */
export function preloadedNames(staging: Omit<Preloading, "plan"> & { plan: PlannedImage[] }): string[] {
  const staged = staging.plan.filter((image) => isPreloaded(image, staging));
  return staged.map(({ target }) => lookupName(target)).sort();
}

/** The name of the registry's own image in a mirror's Docker. */
export const REGISTRY_REPOSITORY = "airlock.invalid/registry";

/** As the CRI looks an image up: by its digest if it has one, and else by its tag. */
export function lookupName(name: string): string {
  const reference = parseReference(name);
  return reference.digest ? `${repositoryOf(reference)}@${reference.digest}` : name;
}

export function nodeImages(staging: Preloading, nodes: PlannedImage["nodes"], architecture: Architecture): NodeImage[] {
  return staging.plan
    .filter((image) => image.nodes === nodes && isPreloaded(image, staging))
    .flatMap((image) => onNode(image, architecture));
}

/** Whether a kubelet with these settings ever deletes images: at a threshold, by age, or to ease a full disk. */
export function collectsImages(kubelet: Tree): boolean {
  const { imageGCHighThresholdPercent: threshold, imageMaximumGCAge, evictionHard, evictionSoft } = kubelet;
  const watchesDisk = (signals: unknown): boolean =>
    isTree(signals) && Object.entries(signals).some(([name, at]) => /fs\./.test(name) && !/^0%?$/.test(String(at)));
  const hasDefaults = !isTree(evictionHard) || kubelet.mergeDefaultEvictionSettings === true;
  return threshold !== 100 || !!imageMaximumGCAge || hasDefaults || [evictionHard, evictionSoft].some(watchesDisk);
}

/** For a mirror in containers. It gets a name of its own, so that it moves no tag of the host's. */
export function registryImageIn(lock: LockReader, name: string, architecture: Architecture): NodeImage {
  const source = formatReference(parseReference(name));
  const [pinned] = lock.pin([{ role: "extra", source, target: source }], [architecture]);
  const platform = pinned?.platforms.find((each) => each.architecture === architecture);
  const target = `${REGISTRY_REPOSITORY}:${platform?.config.slice(7, 19)}`;
  return { target, digest: platform?.digest ?? "", id: platform?.config ?? "", indexes: [] };
}
