import type { Tree } from "../spec/data";
import { Failure, lastLines } from "../spec/failure";
import type { Api } from "./api";
import { isReady, type KubeObject, type NodeObject, type Pod } from "./kubectl";
import { type Progress, waitUntilClear } from "./progress";
import type { Service, Workload } from "./services";

/** On the pods, so that they restart when their config changes. */
export const CONFIG_ANNOTATION = "airlock.io/config";
const START_SECONDS = 240;
/** kube-proxy has no probe, so it is ready for a moment even when it cannot read its config. */
const STEADY_MS = 3000;

/** Waits for one pod of the new kind, since one on a dead node never comes, and fails on one that cannot start. */
export async function awaitPods(
  api: Api,
  objects: KubeObject[],
  { role, app }: Service,
  progress: Progress,
): Promise<void> {
  const template = (objects.find((object) => (object as Workload).spec?.template) as Workload).spec.template;
  const mark = (template.metadata.annotations as Tree)[CONFIG_ANNOTATION];
  const wanted = template.spec.containers[0];
  const fail = (reason: string): Failure =>
    new Failure(
      `${role} does not start`,
      reason,
      `correct its settings, then run pulumi up again; \`kubectl -n kube-system describe pods -l k8s-app=${app}\` says more`,
    );
  let steady = { pod: "", since: 0 };
  const obstacle = await waitUntilClear(progress, START_SECONDS, async () => {
    const pods = (await api.list<Pod>(`/api/v1/namespaces/kube-system/pods?labelSelector=k8s-app=${app}`)).filter(
      ({ metadata, spec }) => {
        const { image, imagePullPolicy } = spec.containers[0] ?? {};
        return (
          metadata.annotations?.[CONFIG_ANNOTATION] === mark &&
          image === wanted?.image &&
          imagePullPolicy === wanted?.imagePullPolicy
        );
      },
    );
    for (const { metadata, spec, status } of pods) {
      const { state, restartCount = 0 } = status?.containerStatuses?.[0] ?? {};
      const { reason = "", message } = state?.waiting ?? {};
      if (!/ImagePullBackOff|ErrImageNeverPull/.test(reason) && !(reason === "CrashLoopBackOff" && restartCount > 1))
        continue;
      const { stdout } = await api.attempt(["logs", metadata.name, "--tail", "5"]);
      throw fail(`${spec.nodeName}: ${reason}: ${lastLines(stdout, 5) || message}`);
    }
    const ready = pods
      .filter(isReady)
      .map(({ metadata, status }) => `${metadata.name} ${status?.containerStatuses?.[0]?.restartCount}`);
    if (!ready.includes(steady.pod)) steady = { pod: ready[0] ?? "", since: Date.now() };
    else if (role === "coredns" || Date.now() - steady.since >= STEADY_MS) return undefined;
    // With no pod network yet, or only tainted nodes, there is nowhere to run until a later step.
    const nowhere =
      pods.length > 0 && pods.every(({ spec }) => !spec.nodeName) && !(await api.nodes()).some(acceptsSystemPods);
    return nowhere ? undefined : `${role} is starting`;
  });
  if (obstacle) throw fail(`no pod was ready after ${START_SECONDS} s`);
}

function acceptsSystemPods(node: NodeObject): boolean {
  const tolerated = /^(node-role\.kubernetes\.io\/control-plane|CriticalAddonsOnly|node\.kubernetes\.io\/not-ready)$/;
  return (
    isReady(node) &&
    (node.spec.taints ?? []).every(({ key, effect }) => effect === "PreferNoSchedule" || tolerated.test(key))
  );
}
