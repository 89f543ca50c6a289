import { Failure } from "../spec/failure";
import type { ImagePolicy } from "../spec/schema";
import type { Release } from "./versions";

// Which steps between versions are sound. The bundle and the preview judge by the same rules.

/** An earlier etcd 3.5 may bring removed members back to life in 3.6. */
const SAFE_ETCD = "3.5.26";
/** How many minors a kubelet may be behind its API server. */
const KUBELET_LAG = 3;

export const versionIn = (text: string | undefined): string | undefined => /\d+\.\d+\.\d+/.exec(text ?? "")?.[0];
export const minorOf = (version: string): number => Number(version.split(".")[1]);
const compareVersions = (a: string, b: string): number => a.localeCompare(b, "en", { numeric: true });
export const oldestOf = (versions: string[]): string | undefined => versions.toSorted(compareVersions)[0];

/** `from` is the oldest version that a control plane has, so an upgrade can be backed out until the last has it. */
export function refuseStep(cluster: string, from: string | undefined, to: string): Failure[] {
  const refusal = (cause: string, fix: string): Failure[] => [
    new Failure(`${cluster}: cannot go from Kubernetes ${from} to ${to}`, cause, fix),
  ];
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
    .map(
      ([node, version]) =>
        new Failure(
          `${node}: its kubelet ${version} cannot work with Kubernetes ${to}`,
          `a kubelet may be ${KUBELET_LAG} minors behind at most`,
          "upgrade that node first, or remove it",
        ),
    );
}

/** `running` has the version of each member. */
export function refuseEtcdStep(
  cluster: string,
  running: string[],
  to: string | undefined,
  mayJump: boolean,
): Failure[] {
  const from = oldestOf(running);
  if (!from || !to) return [];
  const refusal = (cause: string, fix: string): Failure[] => [
    new Failure(`${cluster}: cannot go from etcd ${from} to ${to}`, cause, fix),
  ];
  const first = (tag: string): string => `first set images.overrides.etcd.tag to ${tag}, with a bundle and a pulumi up`;
  const step = minorOf(to) - minorOf(from);
  if (step < 0)
    return refusal(
      "its data is in the newer form",
      "keep that version of etcd, or go back with `airlock restore` from the snapshot that its upgrade left",
    );
  if (step > 1) return refusal("that skips a minor version", first(`a release of 3.${minorOf(from) + 1}`));
  if (step === 0 || minorOf(to) !== 6 || compareVersions(from, SAFE_ETCD) >= 0 || mayJump) return [];
  return refusal(
    `from a release before ${SAFE_ETCD}, members that were once removed may come back`,
    `${first(`${SAFE_ETCD}-0`)}; if no control plane was ever removed, set upgrade.allowEtcdJump`,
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
      "raise it or take it out, unless that is meant",
    );
  });
}
