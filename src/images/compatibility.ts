import { Failure } from "../base";
import { checkRemovedFlags, unsupported } from "../spec/checks/versions";
import type { Problem } from "../spec/problems";
import type { ClusterSpec, ImagePolicy } from "../spec/schema/cluster";
import { runtimesOf, runtimeVersion, withLockedRuntimes } from "./downloads";
import { containerdFor, type Lock } from "./lock";
import { RESTORE_FIX, type Release, releaseOf } from "./versions";

// The checks of versions that need the lock, which has the last word on etcd and containerd.

/** Kubernetes built this image of etcd 3.6 without `etcdutl`, and its `etcdctl` can no longer restore. */
const CANNOT_RESTORE = /^3\.6\.[0-4]-\d+$/;

export const etcdTagOf = (release: Release, { overrides }: ImagePolicy): string =>
  overrides.etcd?.tag ?? release.tags.etcd;

export function problemsOf(spec: ClusterSpec, locked?: Release): Problem[] {
  const release = releaseOf(spec.kubernetesVersion, locked);
  return checkRemovedFlags(spec, spec.kubernetesVersion, etcdTagOf(release, spec.images));
}

export function warningsOf(spec: ClusterSpec, lock?: Lock): string[] {
  const { kubernetesVersion } = spec;
  const etcd = etcdTagOf(releaseOf(kubernetesVersion, lock?.kubernetes), spec.images);
  const runtimes = runtimesOf(withLockedRuntimes(spec, containerdFor(lock))).map((runtime) => ({
    kind: runtime.kind,
    version: runtimeVersion(runtime, kubernetesVersion),
  }));
  const noRestore = new Failure(
    `a backup cannot be verified or restored with etcd:${etcd}`,
    "that image has no etcdutl",
    RESTORE_FIX,
  );
  return [
    ...unsupported(kubernetesVersion, runtimes),
    ...(!spec.externalEtcd && CANNOT_RESTORE.test(etcd) ? [noRestore.message] : []),
  ];
}
