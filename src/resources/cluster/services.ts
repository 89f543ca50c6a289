import { Failure, fingerprint, versionIn } from "../../base";
import { isDisruptive, type Notice, notice } from "../../drift";
import { compareMasks, writeMasks } from "../../host/reviewer/masks";
import { Api } from "../../kube/kubectl-api";
import { isReady, type NodeObject, pathOf } from "../../kube/objects";
import { compareUnmanagedServices } from "../../kubeadm/adopt/differences";
import { noticeRefusal, requestsOfStrangers } from "../../kubeadm/certs/serving-requests";
import {
  APPLIED_ANNOTATION,
  compareServices,
  type ServiceSettings,
  servicesChangedBy,
} from "../../kubeadm/services/compare";
import { readSystemObjects, repairServices } from "../../kubeadm/services/repair";
import type { Turn } from "../../run/disruption";
import type { DriftOptions } from "../../run/options";
import { joinedIn, type SurveyedHost, surveyAll } from "../../run/surveys";
import { signsKubelets } from "../../spec/checks/settings";
import type { NoOutputs, ResourceType } from "../resource-type";
import { TYPES } from "../tokens";
import {
  type Departures,
  explainDepartures,
  foreseeDepartures,
  type ListedNodes,
  leaving,
  nodesIn,
  observeDepartures,
  refuseDepartures,
  stackOf,
} from "./departures";

export interface ServiceInputs extends ServiceSettings {
  identity: string;
  epoch: string;
  /** With a reviewer: the control planes, so that a new one gets the masks for these objects. */
  reviewedOn?: string[];
  access: DriftOptions & ListedNodes["access"];
}

/** A Node that is in no stack, and one of another stack's pool that is down or behind. */
function noticeOther({ cluster }: ServiceInputs, object: NodeObject, stack: string): Notice[] {
  const [{ name }, owner] = [object.metadata, stackOf(object)];
  const about = { node: cluster.name, target: { kind: "otherNode", name } } as const;
  if (!owner) {
    const fix = `add it to the spec, or run \`kubectl delete node ${name}\``;
    return [notice({ ...about, found: "managed by no stack", wanted: "in a spec", fix })];
  }
  const found = isReady(object) ? versionIn(object.status?.nodeInfo?.kubeletVersion) : "NotReady";
  if (owner === stack || !found || found === cluster.kubernetesVersion) return [];
  return [
    notice({ ...about, found, wanted: `Ready on ${cluster.kubernetesVersion}`, fix: `run pulumi up in ${owner}` }),
  ];
}

/** A node's own resource judges its requests, in whichever stack. These are all the others. */
function noticeStrangers({ cluster, access }: ServiceInputs, { view }: Departures): Notice[] {
  if (view instanceof Failure || !signsKubelets(cluster)) return [];
  const managed = view.nodes.filter(stackOf).map(({ metadata }) => metadata.name);
  const refusals = requestsOfStrangers([...access.nodes.map(({ name }) => name), ...managed], view.requests ?? []);
  return refusals.map((refusal) => noticeRefusal(cluster.name, refusal));
}

/** kube-proxy, CoreDNS and the stored kubeadm configuration, which last as long as the cluster. It also previews node removals. */
export const clusterServices: ResourceType<ServiceInputs, NoOutputs, Departures & { members: SurveyedHost[] }> = {
  type: TYPES.clusterServices,
  needs: ({ cluster, access }) => [cluster.name, access],
  scope: ({ cluster }) => ({ rows: { cluster: cluster.name } }),

  async observe(inputs, look, isNew) {
    const { cluster, access } = inputs;
    // One that cannot be reached is reported by its own resource.
    const members = joinedIn(await surveyAll(access.masks ? access.controlPlanes : [], look.survey));
    const world = { ...(await observeDepartures(cluster.name, inputs, look)), members };
    return isNew ? { ...world, unseen: [] } : world;
  },

  compare: (inputs, world, stack) => ({
    findings: [
      ...(world.view instanceof Failure ? [] : compareServices(inputs, world.view.objects)),
      ...world.members.flatMap(({ host, survey }) => compareMasks(host.name, "services", inputs.access.masks, survey)),
    ],
    notices: [
      ...nodesIn(world.view)
        .filter((each) => !inputs.access.nodes.some(({ name }) => name === each.metadata.name))
        .flatMap((each) => noticeOther(inputs, each, stack)),
      ...noticeStrangers(inputs, world),
    ],
    removals: foreseeDepartures(inputs, world, stack),
  }),

  facts: ({ access }, { view }) =>
    (view instanceof Failure ? [] : access.nodes).map(({ name }) => ({
      kind: "readiness",
      node: name,
      isReady: nodesIn(view).some((each) => each.metadata.name === name && isReady(each)),
    })),

  takeover(inputs, { view }) {
    if (view instanceof Failure) return [];
    const { metadata } = view.objects.get("Deployment/coredns") ?? {};
    return metadata && !metadata.annotations?.[APPLIED_ANNOTATION] ? compareUnmanagedServices(inputs, view) : [];
  },

  refusals: [refuseDepartures],
  diff: explainDepartures,

  async converge(inputs, { members }, given) {
    const step = { ...given, startTimeout: inputs.cluster.startTimeout };
    for (const { host, survey } of members)
      await writeMasks(step.run.connect(host), "services", inputs.access.masks, survey);
    const controlPlanes = inputs.access.controlPlanes.map(step.run.connect);
    const api = await Api.await(controlPlanes, step);
    await step.run.lock(api.connection.host);
    const isRestored = inputs.epoch !== (step.old?.inputs.epoch ?? "");
    // A backup holds the Nodes of its own time.
    if (isRestored)
      for (const { metadata } of leaving(inputs, await api.nodes(), step.stack))
        await api.remove(pathOf(`node/${metadata.name}`));
    const objects = await readSystemObjects(api);
    const findings = step.applyPolicy(compareServices(inputs, objects));
    const changed = fingerprint([step.old?.inputs.cluster]) !== fingerprint([inputs.cluster]);
    // After a restore, their pods may be waiting on Nodes that are gone and still look Ready.
    const unproven = isRestored ? [] : servicesChangedBy(inputs, step.old?.inputs);
    const state = { objects, findings, changed, unproven, isTakeover: !step.old };
    const repair = (): Promise<void> => repairServices(api, inputs, state, step);
    const { name } = inputs.cluster;
    const turn: Turn = {
      name: `the services of ${name}`,
      role: "control-plane",
      maxUnavailable: 1,
      controlPlanes,
      needsApi: true,
    };
    await (isDisruptive(findings) ? step.run.gate(name).pass(turn, step, repair) : repair());
    return {};
  },
};
