import { Failure } from "../../base/failure";
import { hasUnknown, isUnknown } from "../../base/unknown";
import { differs, type Finding } from "../../drift/finding";
import { isUnmanaged, membershipOf } from "../../host/membership";
import { noticeFirewall } from "../../host/os/firewall";
import { noticeKeepalived } from "../../host/os/virtual-address";
import { repairHost } from "../../host/repair";
import { compareImages } from "../../host/runtime/images";
import { compareStalePins, unpinStale } from "../../host/runtime/pins";
import { compareStamp, readStamp } from "../../host/stamp";
import type { Survey } from "../../host/survey/survey";
import type { ClusterView } from "../../kube/cluster-view";
import { cordonedFor } from "../../kube/drain";
import { applyLabelsAndTaints, compareLabelsAndTaints } from "../../kube/labels-and-taints";
import { isReady, type Pod } from "../../kube/objects";
import { compareUnmanagedNode } from "../../kubeadm/adopt/differences";
import { noticeAuthorities } from "../../kubeadm/certs/expiry";
import { identityOf } from "../../kubeadm/commands";
import { proxyProbe } from "../../kubeadm/health/kube-proxy";
import { noticeMember, noticeProxy } from "../../kubeadm/health/notices";
import { awaitHealthy } from "../../kubeadm/health/probes";
import { isControlPlaneSettings, staticPodsOf } from "../../render/cluster-settings";
import { nodeOpenings } from "../../render/firewall";
import { clusterView } from "../../run/surveys";
import { beforeKeyChange } from "../cluster/key-guard";
import { isOtherMachine, predictMachine } from "../machine";
import type { MachineOutputs, ResourceType } from "../resource-type";
import { TYPES } from "../tokens";
import { compareRelease, compareRunning, unregistered } from "./findings";
import { type MemberInputs, turnOf } from "./inputs";
import { joinCluster } from "./join";
import { compareMemberFiles, prepareMember, refuseMember, startsAddress } from "./preparation";
import { removeMember } from "./removal";
import { repairMember } from "./repair";

interface World {
  survey: Survey;
  cluster: ClusterView | Failure;
}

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

/** kube-proxy is repaired after the control planes, so one of those waits for it only if it works elsewhere as it is. */
function expectsProxy({ settings }: MemberInputs): (others: Pod[]) => boolean {
  if (!isControlPlaneSettings(settings)) return () => true;
  const works = (pod: Pod): boolean =>
    isReady(pod) &&
    !pod.metadata.deletionTimestamp &&
    pod.spec.containers[0]?.image === settings.images.targets["kube-proxy"];
  return (others) => others.some(works);
}

/** One machine's place in a cluster. Control planes and workers differ in their inputs alone. */
function member(type: string): ResourceType<MemberInputs, MachineOutputs, World> {
  return {
    type,
    claim: ({ access }) => ({ hostRole: "member", host: access.host }),
    needs: ({ settings, access }) => [settings.name, access.host, access.controlPlanes, access.pool],

    covers: ({ node }) => ({ node: node.name }),

    async observe({ settings, access }, look) {
      const [survey, cluster] = await Promise.all([look.survey(access.host), clusterView(settings.name, access, look)]);
      return { survey, cluster };
    },

    stampIn: ({ survey }) => readStamp(survey, "member"),
    unseen: ({ survey, cluster }) => (cluster instanceof Failure && membershipOf(survey) === "joined" ? [cluster] : []),

    compare(inputs, { survey, cluster }) {
      const node = inputs.node.name;
      const membership = membershipOf(survey);
      if (membership !== "joined")
        return differs({
          node,
          target: { kind: "membership", name: inputs.settings.name },
          found: membership,
          wanted: "joined",
          essential: true,
        });
      return [
        ...compareStamp(node, survey, "member"),
        ...compareMemberFiles(inputs, survey),
        ...compareImages(node, "member", inputs.images, survey),
        ...compareStalePins(node, "member", digestsOf(inputs), survey),
        ...compareRunning(inputs, survey, !(cluster instanceof Failure)),
        ...compareRelease(inputs, survey),
        ...(cluster instanceof Failure ? [] : compareRegistration(inputs, cluster)),
      ];
    },

    takeover: ({ node, settings }, { survey }) =>
      isUnmanaged(survey) && !hasUnknown([node, settings]) ? compareUnmanagedNode(node, settings, survey) : [],

    turn({ node, access: { after, maxUnavailable } }) {
      if (node.role === "worker")
        return `after the control planes, ${maxUnavailable} worker${maxUnavailable === 1 ? "" : "s"} at a time`;
      return after ? `alone, after ${after}` : "alone, before the other nodes";
    },

    notice: ({ node, settings, access }, { survey, cluster }) => [
      ...noticeFirewall(node.name, nodeOpenings(node, settings), survey),
      ...noticeKeepalived(node.name, survey),
      ...noticeAuthorities(node.name, survey, access.care.renewWithinDays),
      ...(cluster instanceof Failure
        ? []
        : [
            ...noticeMember(node.name, staticPodsOf(settings).includes("etcd") && !survey.cluster, cluster),
            ...noticeProxy(node.name, cluster, survey),
          ]
      ).filter(
        // Until the user's pod network is applied, that is how it should be.
        ({ found }) => settings.network.cni === "bridge" || !found.includes("NetworkPluginNotReady"),
      ),
    ],

    refuse(inputs, { survey }, stack, old) {
      const { node, settings, identity, access } = inputs;
      const foreign =
        membershipOf(survey) === "joined" && !isUnknown(identity) && (identityOf(survey) ?? identity) !== identity;
      return [
        ...refuseMember(inputs, survey, stack, access.adopt, old !== undefined),
        ...(foreign
          ? [
              new Failure(
                `${node.name}: it is in another cluster than ${settings.name}`,
                `its CA is not ${identity}`,
                "check the address",
              ),
            ]
          : []),
      ];
    },

    isOtherMachine: (inputs, { survey }, old) => isOtherMachine("member", inputs, survey, old),
    // Two machines cannot be one Node.
    deleteBeforeReplace: true,
    predict: predictMachine,

    async converge(inputs, { survey }, given) {
      const step = { ...given, startTimeout: inputs.settings.startTimeout };
      const connection = step.run.connect(inputs.access.host);
      const isJoining = membershipOf(survey) !== "joined";
      const { node, settings, access } = inputs;
      if (!isJoining && isControlPlaneSettings(settings))
        await beforeKeyChange(settings, { host: access.host, survey }, access.controlPlanes, step.run);
      await prepareMember(connection, inputs, inputs.access, survey, step, isJoining);
      const api = await (isJoining ? joinCluster : repairMember)(connection, inputs, survey, step);
      if (isJoining) await repairHost(connection, compareMemberFiles(inputs, survey).filter(startsAddress), "member");
      await applyLabelsAndTaints(api, { ...inputs, old: step.old?.inputs.node, stack: step.stack }, step);
      // A Create that failed has left no outputs.
      if (isJoining || (step.old && !step.old.outputs.machineId))
        await awaitHealthy(
          connection,
          turnOf(inputs, step).controlPlanes,
          [proxyProbe(node.name, expectsProxy(inputs))],
          step,
        );
      await connection.run("unpin its old images", unpinStale("member", digestsOf(inputs), survey));
      return { machineId: survey.machineId };
    },

    remove: removeMember,
  };
}

export const controlPlaneNode = member(TYPES.controlPlaneNode);
export const workerNode = member(TYPES.workerNode);
