import { isTree } from "../../base/data";
import { Failure } from "../../base/failure";
import { fieldOf, hasUnknown } from "../../base/unknown";
import { compareVersions, minorOf, versionIn } from "../../base/versions";
import { NEWEST_MINOR, OLDEST_MINOR, REMOVED_FLAGS, traitsOf } from "../kubernetes-versions";
import type { Problem } from "../problems";
import type { ClusterOptions, RuntimeSpec } from "../schema/cluster";
import { rule } from "./rule";

// What cannot work with a version of Kubernetes is a problem of the spec. What its makers do not support is warned of.

/** By CRI-O's own policy, it works with a kubelet that is this many minors away. */
const CRIO_SKEW = 2;

export function checkKubernetesVersion(version: string): Problem[] {
  return rule(["kubernetesVersion"], version, () => {
    const [major, minor = 0] = version.split(".").map(Number);
    return (major !== 1 || minor < OLDEST_MINOR) && `this release supports 1.${OLDEST_MINOR} to 1.${NEWEST_MINOR}`;
  });
}

export function checkRuntimeVersion(runtime: RuntimeSpec, kubernetes: string): Problem[] {
  const [kind, version] = [fieldOf(runtime, "kind"), fieldOf(runtime, "version")];
  return rule(["version"], [kind, version, kubernetes], () => {
    const minor = minorOf(kubernetes);
    if (kind === "cri-o" && version && Math.abs(minorOf(version) - minor) > CRIO_SKEW)
      return `CRI-O ${version} is more than ${CRIO_SKEW} minor versions away from Kubernetes ${kubernetes}; use CRI-O 1.${minor}`;
    const lacksCall = kind === "containerd" && version?.startsWith("1.") && minor > NEWEST_MINOR;
    return lacksCall && `the kubelet of ${kubernetes} does not start with containerd ${version}; use containerd 2`;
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
      .filter((flag) =>
        REMOVED_FLAGS.some(([minor, gone]) => minorOf(kubernetes) >= minor && gone.test(flag.replaceAll("_", "-"))),
      )
      .map((flag) => ({
        path: ["kubeletArgs", flag],
        message: `the kubelet of ${kubernetes} no longer has this flag; take it out`,
      })),
  ];
}

/** Each runtime comes with the version that it will have. */
export function unsupported(kubernetes: string, runtimes: Pick<RuntimeSpec, "kind" | "version">[]): string[] {
  const [minor, oldest] = [minorOf(kubernetes), traitsOf(kubernetes).containerd];
  const pairs = runtimes.flatMap(({ kind, version }) => {
    const warning = (name: string, right: string): Failure =>
      new Failure(
        `${name} ${version} is not supported with Kubernetes ${kubernetes}`,
        "its makers do not test the two together",
        `set runtime.version to a release of ${right}, and make the bundle again`,
      );
    if (kind === "containerd" && version && compareVersions(version, oldest) < 0)
      return warning("containerd", `${oldest} or later`);
    return kind === "cri-o" && version && minorOf(version) !== minor ? warning("CRI-O", `1.${minor}`) : [];
  });
  const past = new Failure(
    `Kubernetes ${kubernetes} is not supported by this release of Airlock`,
    `it is tested with 1.${OLDEST_MINOR} to 1.${NEWEST_MINOR}`,
    "update Airlock, or try this version on a test cluster first",
  );
  return [...new Set([...(minor > NEWEST_MINOR ? [past] : []), ...pairs].map(({ message }) => message))];
}
