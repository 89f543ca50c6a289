import { Failure, onFailure } from "../base";
import { COMPLETE, type QueryName } from "../host/reviewer/queries";
import type { ClusterView } from "../kube/cluster-view";
import { type ApiLogin, DirectApi } from "../kube/direct-api";
import type { ApiRoute } from "../kube/kubectl-api";
import { SERVING_REQUESTS, type SigningRequest } from "../kube/signing-requests";
import { pendingRestore } from "../kubeadm/etcd/backup-format";
import { type Host, Unreachable } from "../ssh/host";
import { NotCovered } from "./not-covered";
import type { Observer, Run } from "./run";
import { surveyAll } from "./surveys";

/** How a resource reaches its cluster's API. A pool of another stack has a login, and no control planes. */
export interface ApiAccess {
  controlPlanes: Host[];
  pool?: ApiLogin;
}

export function apiRoutesOf({ controlPlanes, pool }: ApiAccess, run: Run): ApiRoute[] {
  return pool ? [new DirectApi(pool)] : controlPlanes.map(run.connect);
}

async function poolView(api: DirectApi): Promise<ClusterView> {
  // A pool may list them only in a cluster whose kubelets ask for their certificates.
  const listed = api.list<SigningRequest>(SERVING_REQUESTS).catch(onFailure(() => undefined));
  const [nodes, requests] = await Promise.all([api.nodes(), listed]);
  return { nodes, objects: new Map(), requests };
}

/** The cluster's objects from before this run's first write, as the first control plane to answer has them. */
export function clusterView(
  cluster: string,
  { controlPlanes, pool }: ApiAccess,
  { run }: Pick<Observer, "run">,
): Promise<ClusterView | Failure> {
  if (pool && !pool.poolToken) {
    const [cause, fix] = [
      "they belong to another stack, and a baseline holds no login",
      "review this stack without --baseline",
    ];
    return Promise.resolve(new NotCovered(`${cluster}: the cluster's objects were not checked`, cause, fix));
  }
  if (pool)
    return run
      .firstObserver()
      .once(`nodes ${pool.endpoint}`, () => poolView(new DirectApi(pool)).catch(onFailure((error) => error)));
  const views = controlPlanes.map(async (host) => (await run.survey(host)).cluster ?? Promise.reject(new Error()));
  return Promise.any(views).catch(async ({ errors }: AggregateError) => {
    const what = `${cluster}: the cluster's objects were not checked`;
    // An unreachable control plane may still be serving.
    if (errors.length > 0 && errors.every((error) => error instanceof Unreachable))
      return new Failure(what, "no control plane could be logged in to", errors[0]?.fix);
    const { seen } = await surveyAll(controlPlanes, (host) => run.survey(host));
    if (seen.some(({ survey }) => pendingRestore(survey)))
      return new NotCovered(what, "no API server answered before the restore", "let pulumi up finish the restore");
    return new Failure(what, "no API server answers", "repair the control planes, and try again");
  });
}

/** The answer of the first control plane that has a whole one. Undefined if none has. */
export function askCluster(controlPlanes: Host[], query: QueryName, run: Run): Promise<string | undefined> {
  const answerOf = async (host: Host): Promise<string> => {
    const answer = await run.ask(host, query);
    return answer?.endsWith(`${COMPLETE}\n`) ? answer.slice(0, -COMPLETE.length - 1) : Promise.reject(new Error());
  };
  return Promise.any(controlPlanes.map(answerOf)).catch(() => undefined);
}
