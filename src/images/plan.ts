import { Failure } from "../spec/failure";
import { CORE_ROLES, STATIC_PODS } from "../spec/names";
import { formatReference, parseReference, type Reference } from "../spec/reference";
import type { CoreRole, ImagePolicy, PullPolicy } from "../spec/schema";
import { defaultTag } from "./versions";

const DEFAULT_REPOSITORY = "registry.k8s.io";

export interface PlannedImage {
  role: CoreRole | "extra";
  /** The name upstream. */
  source: string;
  /** The name that nodes ask for. */
  target: string;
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

function coreSource(role: CoreRole, kubernetesVersion: string, policy: ImagePolicy): Reference {
  const { repository = policy.repository, tag = defaultTag(role, kubernetesVersion) } = policy.overrides[role] ?? {};
  // kubeadm adds this extra folder for its default registry alone.
  const name = role === "coredns" && repository === DEFAULT_REPOSITORY ? "coredns/coredns" : role;
  return parseReference(`${repository}/${name}:${tag}`);
}

/** The folder at the mirror that holds a source registry's images. A path cannot hold a port's colon. */
export function folderAtMirror(host: string): string {
  return host.replace(":", "-");
}

/** `mirrorUrl` is the address that nodes pull from, with any path prefix. */
function targetOf(source: Reference, mirrorUrl: string | undefined): string {
  if (mirrorUrl === undefined) return formatReference(source);
  const { host, pathname } = new URL(mirrorUrl);
  const path = [...pathname.split("/").filter(Boolean), folderAtMirror(source.host), source.path].join("/");
  return formatReference({ ...source, host, path });
}

export function planImages(kubernetesVersion: string, policy: ImagePolicy, mirrorUrl?: string): PlannedImage[] {
  const sources = [
    ...CORE_ROLES.map((role) => ({ role, source: coreSource(role, kubernetesVersion, policy) })),
    ...policy.extra.map((text) => ({ role: "extra" as const, source: parseReference(text) })),
  ];
  const plan = new Map<string, PlannedImage>();
  for (const { role, source } of sources) {
    const image = { role, source: formatReference(source), target: targetOf(source, mirrorUrl) };
    const place = source.tag ? (image.target.split("@")[0] ?? "") : image.target;
    const earlier = plan.get(place);
    if (!earlier) plan.set(place, image);
    else if (earlier.source !== image.source) {
      throw new Failure(
        `images.extra: ${earlier.source} and ${image.source} would share the name ${place}`,
        "a tag holds one image",
        "remove one, or name it by its digest alone",
      );
    }
  }
  return [...plan.values()];
}

export function coreImages(kubernetesVersion: string, policy: ImagePolicy, mirrorUrl?: string): CoreImages {
  const stock = (role: CoreRole): string =>
    targetOf(coreSource(role, kubernetesVersion, { ...policy, overrides: {} }), mirrorUrl);
  const target = (role: CoreRole): string => targetOf(coreSource(role, kubernetesVersion, policy), mirrorUrl);
  // kubeadm has fields for etcd and CoreDNS alone. With another image overridden it would pull a name that
  // the plan lacks, so there it leaves pulling to Airlock, which has staged every image by then.
  const kubeadmCanName = CORE_ROLES.every(
    (role) => role === "etcd" || role === "coredns" || stock(role) === target(role),
  );
  return {
    repository: stock("pause").replace(/\/pause:[^/]*$/, ""),
    targets: Object.fromEntries(CORE_ROLES.map((role) => [role, target(role)])) as Record<CoreRole, string>,
    kubeadmPullPolicy: kubeadmCanName ? policy.pullPolicy : "Never",
    bootPullPolicy: policy.pullPolicy === "Always" && !policy.alwaysPullAtBoot ? "IfNotPresent" : policy.pullPolicy,
  };
}

export function isControlPlaneImage({ role }: PlannedImage): boolean {
  return STATIC_PODS.some((pod) => pod === role);
}

/** What every node holds ahead of need: the pods that boot a site, and the extras too where none can be pulled. */
export function isStagedEverywhere(image: PlannedImage, pullPolicy: PullPolicy, hasMirror: boolean): boolean {
  return image.role === "extra" ? pullPolicy === "Never" || !hasMirror : !isControlPlaneImage(image);
}

/** The registries that nodes redirect to the mirror. The two usual ones always are, so that no pull leaves the site. */
export function redirectedHosts(plan: PlannedImage[]): string[] {
  return [
    ...new Set(["docker.io", DEFAULT_REPOSITORY, ...plan.map(({ source }) => parseReference(source).host)]),
  ].sort();
}
