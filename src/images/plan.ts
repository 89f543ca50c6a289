import { Failure, formatReference, ifKnown, parseReference, type Reference } from "../base";
import { CORE_ROLES, isStaticPod } from "../spec/names";
import type { CoreRole, ImagePolicy, PullPolicy } from "../spec/schema/cluster";
import { targetOf } from "./targets";
import type { Release } from "./versions";

const DEFAULT_REPOSITORY = "registry.k8s.io";

export interface PlannedImage {
  role: CoreRole | "extra";
  /** The name upstream. */
  source: string;
  /** The name that nodes ask for. */
  target: string;
  /** Absent where any node may run it. */
  nodes?: "workers" | "controlPlanes";
  /** The first add-on that names it. */
  addon?: string;
  /** The pod network needs it, so every node holds it. */
  boot?: boolean;
}

/** The image policy, resolved. Every config file that names an image derives from this. */
export interface CoreImages {
  /** kubeadm's `imageRepository`. */
  repository: string;
  targets: Record<CoreRole, string>;
  /** For kubeadm's own pull before init and join. */
  kubeadmPullPolicy: PullPolicy;
  /** For the static pods, kube-proxy and CoreDNS. */
  bootPullPolicy: PullPolicy;
}

interface Wanted extends Pick<PlannedImage, "role" | "nodes" | "addon" | "boot"> {
  source: Reference;
  target?: string;
  from?: string;
}

function defaultTag(role: CoreRole, { version, tags }: Release): string {
  return role === "pause" || role === "etcd" || role === "coredns" ? tags[role] : `v${version}`;
}

function wantedCore(role: CoreRole, release: Release, policy: ImagePolicy): Wanted {
  const { repository = policy.repository, tag = defaultTag(role, release), ...rest } = policy.overrides[role] ?? {};
  // kubeadm adds this extra folder for its default registry alone.
  const name = role === "coredns" && repository === DEFAULT_REPOSITORY ? "coredns/coredns" : role;
  const nodes = isStaticPod(role) ? "controlPlanes" : undefined;
  return { role, source: parseReference(`${repository}/${name}:${tag}`), nodes, ...rest };
}

function wantedIn(release: Release, policy: ImagePolicy): Wanted[] {
  const { source: etcd } = wantedCore("etcd", release, policy);
  const via: Wanted[] = release.etcdVia
    ? [{ role: "extra", source: { ...etcd, tag: release.etcdVia }, nodes: "controlPlanes" }]
    : [];
  return [
    ...CORE_ROLES.map((role) => wantedCore(role, release, policy)),
    ...via,
    ...policy.extra.map((extra): Wanted => {
      const { image, ...rest } = typeof extra === "string" ? { image: extra } : extra;
      return { role: "extra", source: parseReference(image), ...rest };
    }),
  ];
}

function targetFor({ source, target }: Wanted, { rules }: ImagePolicy, mirrorUrl?: string): string {
  const placed = targetOf(source, rules, mirrorUrl, target);
  if (placed.path !== "") return formatReference(placed);
  throw new Failure(`images.rules leaves ${formatReference(source)} with no name`, undefined, "give that rule a path");
}

export function planImages(release: Release, policy: ImagePolicy, mirrorUrl?: string): PlannedImage[] {
  const plan = new Map<string, PlannedImage>();
  for (const wanted of wantedIn(release, policy)) {
    const { role, source, nodes, addon, boot } = wanted;
    const target = targetFor(wanted, policy, mirrorUrl);
    const image = { role, source: formatReference(source), target, ...(nodes && { nodes }) };
    const place = parseReference(target).tag ? (target.split("@")[0] ?? "") : target;
    const earlier = plan.get(place);
    if (!earlier) plan.set(place, image);
    else if (earlier.source !== image.source) {
      throw new Failure(
        `images: ${earlier.source} and ${image.source} would share the name ${place}`,
        "a tag holds one image",
        "remove one, give it another target, or name it by its digest alone",
      );
    } else if (earlier.nodes !== nodes) delete earlier.nodes;
    const kept = plan.get(place) as PlannedImage;
    if (addon) kept.addon ??= addon;
    if (boot) kept.boot = true;
  }
  return [...plan.values()];
}

/** For an image from Docker. Each build gets a tag of its own, so that its pods roll and no node keeps the last. */
export function builtNames(
  { image, id = "" }: ImagePolicy["fromDocker"][number],
  policy: ImagePolicy,
  mirrorUrl?: string,
): Pick<PlannedImage, "source" | "target"> {
  const source = parseReference(image);
  const tag = `${(source.tag ?? "latest").slice(0, 100)}-${id.slice(-64, -52)}`;
  const target = ifKnown(id, () =>
    targetFor({ role: "extra", source: { ...source, tag, digest: undefined } }, policy, mirrorUrl),
  );
  return { source: formatReference(source), target };
}

/** The archive that the policy names for an image, by source. */
export function statedArchives(release: Release, policy: ImagePolicy): Map<string, string> {
  return new Map(
    wantedIn(release, policy).flatMap(({ source, from }) => (from ? [[formatReference(source), from]] : [])),
  );
}

export function coreImages(release: Release, policy: ImagePolicy, mirrorUrl?: string): CoreImages {
  const target = (role: CoreRole, using: ImagePolicy = policy): string =>
    targetFor(wantedCore(role, release, using), using, mirrorUrl);
  const repository = target("kube-apiserver", { ...policy, overrides: {} }).replace(/\/[^/]*$/, "");
  // kubeadm has a repository and a tag for etcd and CoreDNS alone, and no field for an image's own name. Where it
  // would pull a name that the plan lacks, it leaves pulling to Airlock, which has staged every image by then.
  const kubeadmCanName = CORE_ROLES.every((role) =>
    role === "etcd" || role === "coredns"
      ? `/${parseReference(target(role)).path}`.endsWith(`/${role}`)
      : target(role) === `${repository}/${role}:${defaultTag(role, release)}`,
  );
  return {
    repository,
    targets: Object.fromEntries(CORE_ROLES.map((role) => [role, target(role)])) as Record<CoreRole, string>,
    kubeadmPullPolicy: kubeadmCanName ? policy.pullPolicy : "Never",
    bootPullPolicy: policy.pullPolicy === "Always" && !policy.alwaysPullAtBoot ? "IfNotPresent" : policy.pullPolicy,
  };
}
