import { Failure, refusing } from "../../base";
import { differs, type Finding, type Notice } from "../../drift";
import { isJoined, isUnmanaged, membershipOf } from "../../host/membership";
import { noticeFirewall } from "../../host/os/firewall";
import { refuseOverrides } from "../../host/os/settings/refusals";
import { noticeKeepalived } from "../../host/os/virtual-address";
import { repairHost } from "../../host/repair";
import { compareMasks } from "../../host/reviewer/masks";
import { readGeneration } from "../../host/runtime/generation";
import { compareImages } from "../../host/runtime/images";
import { compareStalePins, unpinStale } from "../../host/runtime/pins";
import { compareStamp } from "../../host/stamp";
import { identityOf } from "../../host/survey/kubeadm-files";
import { kubeletServing } from "../../host/survey/kubelet-serving";
import type { ClusterView } from "../../kube/cluster-view";
import { cordonedFor } from "../../kube/drain";
import { applyLabelsAndTaints, compareLabelsAndTaints } from "../../kube/labels-and-taints";
import { isReady, type Pod } from "../../kube/objects";
import { compareUnmanagedNode } from "../../kubeadm/adopt/differences";
import { certificateFact, certificateFacts, noticeAuthorities } from "../../kubeadm/certs/expiry";
import { compareServingCertificate, compareServingRequests, noticeServingRequests } from "../../kubeadm/certs/serving";
import { proxyProbe } from "../../kubeadm/health/kube-proxy";
import { noticeMember, noticeProxy } from "../../kubeadm/health/notices";
import { awaitHealthy } from "../../kubeadm/health/probes";
import { recordedRelease } from "../../kubeadm/release";
import { backupFacts } from "../../kubeadm/timers/findings";
import { isControlPlaneSettings, staticPodsOf } from "../../render/cluster-settings";
import { nodeOpenings } from "../../render/firewall";
import { clusterView } from "../../run/cluster-view";
import { beforeKeyChange } from "../cluster/key-guard";
import { type Machine, predictMachine, replaceOnOtherMachine } from "../machine";
import { applyOs } from "../os/apply";
import { compareManagedOs, noticeManagedOs, type OsRequest, refuseManagedOs, surveyWithOs } from "../os/request";
import type { MachineOutputs, RefusalRule, ResourceType } from "../resource-type";
import { TYPES } from "../tokens";
import { compareRelease, compareRunning, unregistered } from "./findings";
import { type MemberInputs, turnOf } from "./inputs";
import { joinCluster } from "./join";
import { repairPermissions, withPermissions } from "./permissions";
import { compareMemberFiles, prepareMember, restartsApiServer, startsAddress } from "./preparation";
import { MEMBER_RULES } from "./refusals";
import { removeMember } from "./removal";
import { repairMember } from "./repair";
import { finishServing, servingIn } from "./serving";

interface World extends Machine {
  cluster: ClusterView | Failure;
}

const osRequestOf = ({ os, hasPoolOs }: MemberInputs): OsRequest => ({ role: "member", os, isPooled: hasPoolOs });
const digestsOf = ({ images }: MemberInputs): string[] => images.map(({ digest }) => digest);

function compareRegistration({ node }: MemberInputs, cluster: ClusterView): Finding[] {
  const object = cluster.nodes.find(({ metadata }) => metadata.name === node.name);
  if (!object) return unregistered(node.name);
  const found = cordonedFor(object) ? "cordoned by a run that did not end" : "schedulable";
  return [
    ...compareLabelsAndTaints(node, object),
    ...differs({ node: node.name, target: { kind: "scheduling" }, found, wanted: "schedulable", essential: true }),
  ];
}

function compareMember(inputs: MemberInputs, { survey, cluster }: World): Finding[] {
  const [node, found] = [inputs.node.name, membershipOf(survey)];
  const target = { kind: "membership", name: inputs.settings.name } as const;
  if (found !== "joined") return differs({ node, target, found, wanted: "joined", essential: true });
  const serving = servingIn(inputs, survey, cluster instanceof Failure ? [] : cluster.requests);
  return [
    ...compareStamp(node, survey, "member"),
    ...compareMasks(node, "member", inputs.access.masks, survey),
    ...compareManagedOs(node, osRequestOf(inputs), survey),
    ...compareMemberFiles(inputs, survey).filter((each) => !restartsApiServer(each)),
    ...compareImages(node, "member", inputs.images, survey),
    ...compareStalePins(node, "member", digestsOf(inputs), survey),
    ...compareRunning(inputs, survey, !(cluster instanceof Failure)),
    ...(serving ? [...compareServingCertificate(serving), ...compareServingRequests(serving)] : []),
    ...compareRelease(inputs, survey),
    ...(cluster instanceof Failure ? [] : compareRegistration(inputs, cluster)),
  ];
}

function noticesOn(inputs: MemberInputs, { survey, cluster }: World): Notice[] {
  const { node, settings, access } = inputs;
  const own = [
    ...noticeFirewall(node.name, nodeOpenings(node, settings), survey),
    ...noticeKeepalived(node.name, survey),
    ...noticeAuthorities(node.name, survey, access.care.renewWithinDays),
  ];
  if (cluster instanceof Failure) return own;
  const serving = servingIn(inputs, survey, cluster.requests);
  const inCluster = [
    ...(serving ? noticeServingRequests(serving) : []),
    ...noticeMember(node.name, staticPodsOf(settings).includes("etcd") && !survey.cluster, cluster),
    ...noticeProxy(node.name, cluster, survey),
  ];
  // Until the user's pod network is applied, that is how it should be.
  return [
    ...own,
    ...inCluster.filter(({ found }) => settings.network.cni === "bridge" || !found.includes("NetworkPluginNotReady")),
  ];
}

function describeTurn({ node, access: { after, maxUnavailable } }: MemberInputs): string {
  if (node.role === "worker")
    return `after the control planes, ${maxUnavailable} worker${maxUnavailable === 1 ? "" : "s"} at a time`;
  return after ? `alone, after ${after}` : "alone, before the other nodes";
}

function refuseOtherIdentity({ node, settings, identity }: MemberInputs, { survey }: World): Failure[] {
  if (!isJoined(survey) || (identityOf(survey) ?? identity) === identity) return [];
  return refusing(
    `${node.name}: it belongs to a different cluster, not ${settings.name}`,
    `its CA is not ${identity}`,
    "check the address",
  );
}

/** kube-proxy is repaired after the control planes, so a control plane waits for it only if it already works on another node. */
function expectsProxy({ settings }: MemberInputs): (others: Pod[]) => boolean {
  if (!isControlPlaneSettings(settings)) return () => true;
  const works = (pod: Pod): boolean =>
    isReady(pod) &&
    !pod.metadata.deletionTimestamp &&
    pod.spec.containers[0]?.image === settings.images.targets["kube-proxy"];
  return (others) => others.some(works);
}

/** One machine's place in a cluster. Control planes and workers differ in their inputs alone. */
const member: Omit<ResourceType<MemberInputs, MachineOutputs, World>, "type"> = {
  scope: (inputs) => ({
    rows: { node: inputs.node.name },
    // Two machines cannot be one Node.
    machine: { hostRole: "member", host: inputs.access.host, deleteBeforeReplace: true },
    turn: describeTurn(inputs),
  }),
  needs: ({ settings, access }) => [settings.name, access.host, access.controlPlanes, access.pool],

  async observe(inputs, look) {
    const { settings, access } = inputs;
    const [survey, cluster] = await Promise.all([
      surveyWithOs(access.host, osRequestOf(inputs), look),
      clusterView(settings.name, access, look),
    ]);
    return { survey, cluster, unseen: cluster instanceof Failure && isJoined(survey) ? [cluster] : [] };
  },

  compare: (inputs, world) => ({
    findings: isJoined(world.survey)
      ? withPermissions(compareMember(inputs, world), inputs, world.survey)
      : compareMember(inputs, world),
    notices: [...noticesOn(inputs, world), ...noticeManagedOs(inputs.node.name, osRequestOf(inputs), world.survey)],
  }),
  facts: ({ node }, { survey }) => [
    ...[recordedRelease(survey) ?? []].flat().map((version) => ({ kind: "version", version }) as const),
    ...certificateFacts(node.name, survey),
    ...certificateFact(node.name, "its kubelet's serving certificate", kubeletServing.of(survey)?.stored),
    ...backupFacts(node.name, survey),
  ],
  takeover: ({ node, settings }, { survey }) =>
    isUnmanaged(survey) ? compareUnmanagedNode(node, settings, survey) : [],
  refusals: [
    ...MEMBER_RULES.map(
      (rule): RefusalRule<MemberInputs, MachineOutputs, World> =>
        (inputs, { survey }, { stack, old }) =>
          rule(inputs, survey, { stack, adopt: inputs.access.adopt, isKnown: old !== undefined }),
    ),
    refuseOtherIdentity,
    ({ node, os }, { survey }) =>
      os ? refuseOverrides(node.name, os, readGeneration(survey, "active")?.files ?? []) : [],
    // The packages of a new machine come later.
    (inputs, { survey }) => refuseManagedOs(inputs.node.name, osRequestOf(inputs), survey, !isJoined(survey)),
  ],
  diff: replaceOnOtherMachine("member"),
  predict: predictMachine,

  async converge(inputs, { survey }, given) {
    const step = { ...given, startTimeout: inputs.settings.startTimeout };
    const { node, settings, access } = inputs;
    const connection = step.run.connect(access.host);
    const isJoining = !isJoined(survey);
    if (!isJoining && isControlPlaneSettings(settings))
      await beforeKeyChange(settings, { host: access.host, survey }, access.controlPlanes, step.run);
    await prepareMember(connection, inputs, access, survey, step, isJoining);
    await applyOs(connection, osRequestOf(inputs), survey, step);
    const api = await (isJoining ? joinCluster : repairMember)(survey, { ...step, inputs, connection });
    if (isJoining) await repairHost(connection, compareMemberFiles(inputs, survey).filter(startsAddress), "member");
    await finishServing(api, survey, { ...step, inputs, connection });
    await applyLabelsAndTaints(api, { ...inputs, old: step.old?.inputs.node, stack: step.stack }, step);
    // A Create that failed has left no outputs.
    if (isJoining || (step.old && !step.old.outputs.machineId)) {
      const { controlPlanes } = turnOf(inputs, step);
      await awaitHealthy(connection, controlPlanes, [proxyProbe(node.name, expectsProxy(inputs))], step);
    }
    await repairPermissions({ ...step, inputs, connection });
    await connection.run("unpin its old images", unpinStale("member", digestsOf(inputs), survey));
    return { machineId: survey.machineId };
  },

  remove: removeMember,
};

export const controlPlaneNode = { ...member, type: TYPES.controlPlaneNode };
export const workerNode = { ...member, type: TYPES.workerNode };
