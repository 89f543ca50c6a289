import { randomUUID } from "node:crypto";
import { Failure, isAt, type Tree, UNKNOWN, valueAt } from "../../base";
import { differs, type Notice, notice } from "../../drift";
import { ADMIN_KUBECONFIG, CLUSTER_CA } from "../../files/places";
import { identityOf } from "../../host/survey/kubeadm-files";
import { takeSurvey } from "../../host/survey/take";
import type { ClusterView } from "../../kube/cluster-view";
import { userIn } from "../../kube/kubeconfig";
import { init } from "../../kubeadm/commands/init";
import { pendingRestore } from "../../kubeadm/etcd/backup-format";
import { afterInit, beforeInit, confirmData, provenContents } from "../../kubeadm/etcd/restore";
import { awaitHealthy } from "../../kubeadm/health/probes";
import { resetAttempt, resetMember } from "../../kubeadm/reset";
import { type ClusterSettings, withKubelet } from "../../render/cluster-settings";
import { renderKubeconfig } from "../../render/kubeconfig";
import { joinedIn, type SurveyedHost, surveyAll } from "../../run/surveys";
import { findLeaving } from "../machine";
import { prepareMember } from "../member/preparation";
import type { ResourceType, Step } from "../resource-type";
import { TYPES } from "../tokens";
import { type ClusterInputs, type ClusterOutputs, type ClusterState, nodeOf, restorerIn } from "./inputs";
import { guardKeys } from "./key-guard";
import { CLUSTER_CHANGE_RULES, CLUSTER_REFUSALS } from "./refusals";
import { compareCredentials, compareKubeconfig, renewCredentials } from "./renewal";

type ClusterStep = Step<ClusterInputs, ClusterOutputs>;

async function initFirst(inputs: ClusterInputs, world: ClusterState, step: ClusterStep): Promise<SurveyedHost> {
  // One that cannot be seen may hold the cluster.
  if (world.unseen[0]) throw world.unseen[0];
  const { images, hasMirror, access } = inputs;
  const first =
    restorerIn(world) ?? world.seen.find(({ host }) => isAt(inputs.settings.endpoint, host.address)) ?? world.seen[0];
  const node = first && nodeOf(inputs, first.host);
  if (!first || !node) throw new Failure(`${inputs.settings.name}: no control plane is listed`);
  const settings = withKubelet(inputs.settings, valueAt(access.kubelets, [node.name]) as Tree | undefined);
  const connection = step.run.connect(first.host);
  await prepareMember(
    connection,
    { node, settings, images: images[node.name] ?? [], hasMirror },
    access,
    first.survey,
    // An empty machine has nothing of the user's to keep.
    { ...step, applyPolicy: (findings) => findings },
  );
  await resetAttempt(connection, first.survey, step);
  const restoring = pendingRestore(first.survey) && beforeInit(node, settings, first.survey);
  await init(connection, node, settings, step, restoring);
  return { host: first.host, survey: await takeSurvey(connection) };
}

function outputsOf({ name, endpoint }: ClusterSettings, { host, survey }: SurveyedHost): Omit<ClusterOutputs, "epoch"> {
  const identity = identityOf(survey);
  const user = userIn(survey.files.get(ADMIN_KUBECONFIG)?.text);
  if (!identity || !user)
    throw new Failure(
      `${host.name}: cannot read the cluster's credentials`,
      `${CLUSTER_CA} or ${ADMIN_KUBECONFIG} is damaged`,
      "restore it",
    );
  const ca = survey.files.get(CLUSTER_CA)?.text ?? "";
  return { identity, kubeconfig: renderKubeconfig(name, endpoint, ca, "admin", user) };
}

/** Only the next resource deletes the backup, so if a run dies before these outputs are stored, the next restores again. */
async function restore(
  inputs: ClusterInputs,
  world: ClusterState,
  restorer: SurveyedHost,
  step: ClusterStep,
): Promise<ClusterOutputs> {
  const { settings } = inputs;
  const restored = joinedIn(world).includes(restorer) ? restorer : await initFirst(inputs, world, step);
  const connection = step.run.connect(restorer.host);
  const api = await awaitHealthy(connection, [connection], [], step);
  const contents = provenContents(restorer.survey);
  await confirmData(api, connection.name, contents);
  if (contents) step.info(`${connection.name}: it serves the backup's data, which has ${contents.keys} keys`);
  await afterInit(api, pendingRestore(restorer.survey)?.fixed.endpoint !== settings.endpoint);
  return { ...outputsOf(settings, restored), epoch: randomUUID() };
}

function hasOldKubeconfig(inputs: ClusterInputs, old: ClusterStep["old"], world?: ClusterState): boolean {
  const hasMoved = old !== undefined && old.inputs.settings.endpoint !== inputs.settings.endpoint;
  return hasMoved || compareKubeconfig(inputs, old, world).length > 0;
}

function noticeSplitAddress({ name, virtualAddress }: ClusterSettings, { seen }: ClusterState): Notice[] {
  const holding = seen.filter(({ survey }) => survey.addresses.includes(virtualAddress?.address ?? ""));
  const found = `on ${holding.map(({ host }) => host.name).join(" and ")}`;
  const fix = "let VRRP pass between them: IP protocol 112, by multicast";
  return holding.length > 1
    ? [notice({ node: name, target: { kind: "virtualAddress" }, found, wanted: "on one", fix })]
    : [];
}

/** The cluster itself: its roster of control planes, its endpoint, its identity and its kubeconfig. */
export const cluster: ResourceType<ClusterInputs, ClusterOutputs, ClusterState> = {
  type: TYPES.cluster,
  secretOutputs: ["kubeconfig"],
  needs: ({ settings, controlPlanes, access }) => [settings.name, controlPlanes, access.controlPlanes],

  async observe({ settings, access }, look) {
    const found = await surveyAll(access.controlPlanes, look.survey);
    const views = new Map<string, ClusterView>();
    for (const { host } of found.seen) {
      const { cluster: view } = await look.run.survey(host);
      if (view) views.set(host.name, view);
    }
    const joined = joinedIn(found);
    const serving = joined.filter(({ host }) => views.has(host.name));
    return { ...found, views, keyRefusals: await guardKeys(settings, joined, serving, look.run) };
  },

  compare(inputs, world) {
    const { host, survey } = restorerIn(world) ?? {};
    const target = { kind: "backup", name: `${survey && pendingRestore(survey)?.takenAt}` } as const;
    const findings = [
      ...(host ? differs({ node: host.name, target, found: "waiting", wanted: "restored", essential: true }) : []),
      ...joinedIn(world).flatMap((member) => compareCredentials(inputs, member, world)),
    ];
    return { findings, notices: noticeSplitAddress(inputs.settings, world) };
  },

  refusals: CLUSTER_REFUSALS,
  diff: [...CLUSTER_CHANGE_RULES, (inputs, old, world) => ({ renewals: compareKubeconfig(inputs, old, world) })],

  predict: (inputs, old) => ({
    identity: old?.outputs.identity ?? UNKNOWN,
    kubeconfig: (!hasOldKubeconfig(inputs, old) && old?.outputs.kubeconfig) || UNKNOWN,
    epoch: old?.outputs.epoch ?? "",
  }),

  // Except in a restore, it never needs the API: the members that would repair a broken one come after it.
  async converge(inputs, world, given) {
    const step = { ...given, startTimeout: inputs.settings.startTimeout };
    const restorer = restorerIn(world);
    if (restorer) return restore(inputs, world, restorer, step);
    const joined = joinedIn(world);
    const isStale = hasOldKubeconfig(inputs, step.old, world);
    // All at once, since a control plane whose certificates have expired needs the others for its quorum.
    const renewed = await Promise.all(
      joined.map((member, index) => renewCredentials(inputs, member, world, isStale && index === 0, step)),
    );
    const { identity, kubeconfig, epoch = "" } = step.old?.outputs ?? {};
    const source = renewed.find(Boolean);
    if (identity && kubeconfig && !source) return { identity, kubeconfig, epoch };
    return { ...outputsOf(inputs.settings, source ?? joined[0] ?? (await initFirst(inputs, world, step))), epoch };
  },

  // A member resource takes each node over. Only a node whose init no member followed still has this stamp.
  async remove({ access }, step) {
    for (const host of access.controlPlanes) {
      const leaving = await findLeaving("member", host, step);
      if (leaving.state === "ours") await resetMember(leaving.connection, step);
    }
  },
};
