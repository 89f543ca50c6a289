import { compareVersions, Failure, minorOf, oldestOf, refusing, versionIn } from "../base";
import type { ImagePolicy } from "../spec/schema/cluster";
import type { Release } from "./versions";

// The allowed upgrades. The bundle and the preview use the same rules.

/** By target minor, the oldest release from which etcd's guide allows the upgrade. */
const ETCD_BEFORE: Record<number, string> = { 6: "3.5.32", 7: "3.6.11" };
/** How many minors a kubelet may be behind its API server. */
const KUBELET_LAG = 3;

/** `from` is the oldest version that a control plane has, so an upgrade can be backed out until the last has it. */
export function refuseStep(cluster: string, from: string | undefined, to: string): Failure[] {
  const refusal = (cause: string, fix: string): Failure[] =>
    refusing(`${cluster}: cannot go from Kubernetes ${from} to ${to}`, cause, fix);
  if (!from) return [];
  if (compareVersions(to, from) < 0)
    return refusal(
      "that is a downgrade",
      `put ${from} back, or go back with \`airlock restore\` from a backup of ${to}`,
    );
  const between = Array.from({ length: minorOf(to) - minorOf(from) - 1 }, (_, index) => minorOf(from) + index + 1);
  if (between.length === 0) return [];
  const minors = between.map((minor) => `1.${minor}`).join(", then ");
  return refusal("that skips a minor version", `go to ${minors} first, with a bundle and a pulumi up for each step`);
}

/** `kubelets` has each Node's version by its name. */
export function refuseSkew(kubelets: [node: string, version: string][], to: string): Failure[] {
  return kubelets
    .filter(([, version]) => minorOf(to) - minorOf(version) > KUBELET_LAG)
    .flatMap(([node, version]) =>
      refusing(
        `${node}: its kubelet ${version} cannot work with Kubernetes ${to}`,
        `a kubelet may be ${KUBELET_LAG} minors behind at most`,
        "upgrade that node first, or remove it",
      ),
    );
}

/** The release that etcd must run first, if any. */
export function etcdOnTheWay(from: string | undefined, to: string | undefined): string | undefined {
  const least = from && to && minorOf(to) === minorOf(from) + 1 ? ETCD_BEFORE[minorOf(to)] : undefined;
  return from && least && compareVersions(from, least) < 0 ? least : undefined;
}

/** Whether `version` is late enough to be the release that etcd must run first. */
export function isOnTheWay(version: string | undefined, from: string | undefined, to: string | undefined): boolean {
  return (
    !!(version && from && etcdOnTheWay(from, to)) && minorOf(version) === minorOf(from) && !etcdOnTheWay(version, to)
  );
}

/** The version in the tag of an etcd image. Any other image has none. */
export const etcdVersionOf = (image: string): string | undefined => versionIn(/\/etcd:([^/@]+)$/.exec(image)?.[1]);

/** `running` has the version of each member. */
export function refuseEtcdStep(
  cluster: string,
  running: string[],
  to: string | undefined,
  mayJump: boolean,
): Failure[] {
  const from = oldestOf(running);
  if (!from || !to) return [];
  const refusal = (cause: string, fix: string): Failure[] =>
    refusing(`${cluster}: cannot go from etcd ${from} to ${to}`, cause, fix);
  const step = minorOf(to) - minorOf(from);
  if (step < 0)
    return refusal(
      "an older minor version of etcd cannot read its data",
      "keep that version of etcd with images.overrides.etcd.tag, or go back with `airlock restore` from the snapshot that its upgrade left",
    );
  if (step > 1)
    return refusal(
      "that skips a minor version",
      `first set images.overrides.etcd.tag to a release of 3.${minorOf(from) + 1}, with a bundle and a pulumi up`,
    );
  const least = etcdOnTheWay(from, to);
  if (!least || mayJump) return [];
  return refusal(
    `etcd's upgrade guide asks for ${least} or later first, and the bundle has no such image`,
    `add registry.k8s.io/etcd:${least}-0 to images.extra and make the bundle again, so that the upgrade runs it first; or set upgrade.allowEtcdJump to skip it`,
  );
}

/** Overrides that hold an image back from what this release asks for. */
export function staleOverrides({ version, tags }: Release, { overrides }: Pick<ImagePolicy, "overrides">): Failure[] {
  return Object.entries(overrides).flatMap(([role, override]) => {
    const usual = role in tags ? tags[role as keyof typeof tags] : `v${version}`;
    const [has, needs] = [override?.tag, usual].map((tag) => /\d+(\.\d+)+/.exec(tag ?? "")?.[0]);
    if (!has || !needs || compareVersions(has, needs) >= 0) return [];
    return new Failure(
      `images.overrides.${role}.tag may be stale`,
      `it keeps ${override?.tag}, and Kubernetes ${version} comes with ${usual}`,
      "raise or remove the override, unless it is intended",
    );
  });
}
