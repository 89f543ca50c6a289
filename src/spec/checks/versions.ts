import {
  Failure,
  fieldOf,
  hasUnknown,
  isTree,
  minorOf,
  NEWEST_MINOR,
  OLDEST_MINOR,
  traitsOf,
  versionIn,
} from "../../base";
import { RUNTIMES } from "../../runtime/drivers";
import type { Problem } from "../problems";
import type { ClusterOptions, RuntimeSpec } from "../schema/cluster";
import { rule } from "./rule";

// What cannot work with a Kubernetes version is an error. What upstream does not support is only a warning.

export function checkKubernetesVersion(version: string): Problem[] {
  return rule(["kubernetesVersion"], version, () => {
    const [major, minor = 0] = version.split(".").map(Number);
    return (major !== 1 || minor < OLDEST_MINOR) && `this release supports 1.${OLDEST_MINOR} to 1.${NEWEST_MINOR}`;
  });
}

/** `tag` is that of an override. */
export function checkEtcdVersion(tag: string | undefined, kubernetes: string): Problem[] {
  return rule(["overrides", "etcd", "tag"], [tag, kubernetes], () => {
    const [version, [oldest, newest]] = [versionIn(tag), traitsOf(kubernetes).etcd];
    return (
      version &&
      (minorOf(version) < oldest || minorOf(version) > newest) &&
      `etcd ${version} does not start with the flags that kubeadm ${kubernetes} gives it; take this override out`
    );
  });
}

/** `etcdTag` is that of the etcd which will run. */
export function checkRemovedFlags(options: ClusterOptions, kubernetes: string, etcdTag?: string): Problem[] {
  if (hasUnknown([kubernetes, etcdTag, options.externalEtcd])) return [];
  const flagsIn = (table: unknown): string[] => (isTree(table) ? Object.keys(table) : []);
  const etcd = options.externalEtcd ? undefined : versionIn(etcdTag);
  const isGone = (flag: string): boolean =>
    etcd !== undefined &&
    ((minorOf(etcd) >= 7 && flag.startsWith("experimental-")) ||
      (minorOf(etcd) >= 6 && /^(enable-v2|experimental-enable-v2v3|proxy(-.*)?)$/.test(flag)));
  return [
    ...flagsIn(fieldOf(options.etcd, "extraArgs"))
      .filter(isGone)
      .map((flag) => ({
        path: ["etcd", "extraArgs", flag],
        message: `etcd ${etcd} no longer has this flag; take it out, or use the flag or the entry in feature-gates that has replaced it`,
      })),
    ...flagsIn(options.kubeletArgs)
      .filter((flag) => traitsOf(kubernetes).removedFlags.some((gone) => gone.test(flag.replaceAll("_", "-"))))
      .map((flag) => ({
        path: ["kubeletArgs", flag],
        message: `the kubelet of ${kubernetes} no longer has this flag; take it out`,
      })),
  ];
}

/** Each runtime comes with the version that it will have. */
export function unsupported(kubernetes: string, runtimes: Pick<RuntimeSpec, "kind" | "version">[]): string[] {
  const pairs = runtimes.flatMap(({ kind, version }) => {
    const { name, spec } = RUNTIMES[kind];
    const right = version && spec.untested?.(version, kubernetes);
    if (!right) return [];
    return new Failure(
      `${name} ${version} is not supported with Kubernetes ${kubernetes}`,
      "the runtime's maintainers do not test the two together",
      `set runtime.version to a release of ${right}, and make the bundle again`,
    );
  });
  const past = new Failure(
    `Kubernetes ${kubernetes} is not supported by this release of Airlock`,
    `it is tested with 1.${OLDEST_MINOR} to 1.${NEWEST_MINOR}`,
    "update Airlock, or try this version on a test cluster first",
  );
  return [...new Set([...(minorOf(kubernetes) > NEWEST_MINOR ? [past] : []), ...pairs].map(({ message }) => message))];
}
