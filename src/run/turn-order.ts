import { hasEtcd } from "../host/survey/kubeadm-files";
import { cordonedFor } from "../kube/drain";
import { isReady } from "../kube/objects";
import type { Host } from "../ssh/host";
import type { Run } from "./run";
import { joinedIn, type SurveyedHost, surveyAll } from "./surveys";

function isUnhealthy({ host, survey: { cluster } }: SurveyedHost): boolean {
  const node = cluster?.nodes.find(({ metadata }) => metadata.name === host.name);
  const pods = (cluster?.containers ?? []).filter((each) => each.node === host.name && each.owner === "Node");
  return !node || !isReady(node) || cordonedFor(node) !== undefined || pods.some(({ ready }) => ready === false);
}

/**
 * The names of control planes in the order of their turns. No healthy one may be disturbed while another is down, so
 * those that need repair come first, one with no etcd ahead of the rest, and then those that will add a vote.
 */
export async function orderOfTurns(controlPlanes: Host[], run: Run): Promise<string[]> {
  const { seen } = await surveyAll(controlPlanes, (host) => run.survey(host));
  const joined = joinedIn({ seen });
  const unhealthy = [
    ...joined.filter(({ survey }) => hasEtcd(survey) && !survey.staticPods.get("etcd")?.command),
    ...joined.filter(isUnhealthy),
  ];
  const first = [...unhealthy, ...seen.filter((each) => !joined.includes(each))];
  // While no API server answers, a new one has nothing to join.
  const isUp = joined.some(({ survey }) => survey.cluster);
  const ordered = [...(isUp ? first : [...unhealthy, ...joined]).map(({ host }) => host), ...controlPlanes];
  return [...new Set(ordered.map(({ name }) => name))];
}
