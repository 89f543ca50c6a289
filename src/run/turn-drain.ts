import type { Progress } from "../base";
import { acrossRestarts } from "../kube/api-restarts";
import { drain, type Purpose } from "../kube/drain";
import { findClusterApi } from "../kube/empty-cluster";
import { Api } from "../kube/kubectl-api";
import { isReady } from "../kube/objects";
import type { Turn } from "./disruption";

/** Drains a node that stays in the cluster. Nothing can move off one that is down, or that is the only one. */
export async function drainIfPossible(
  { name, role, controlPlanes }: Turn,
  seconds: number,
  progress: Progress,
  purpose: Purpose = "upgrade",
): Promise<boolean> {
  const { api, nodes } = await acrossRestarts(
    controlPlanes,
    progress,
    () => (role === "worker" ? Api.await(controlPlanes, progress) : findClusterApi(controlPlanes)),
    async (api) => ({ api, nodes: (await api?.nodes()) ?? [] }),
  );
  if (!api || nodes.length < 2 || !nodes.some((each) => each.metadata.name === name && isReady(each))) return false;
  await drain(api, name, purpose, seconds, progress);
  return true;
}
