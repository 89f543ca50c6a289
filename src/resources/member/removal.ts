import { Failure, failIfAny, hostIn, waitUntilClear } from "../../base";
import { isJoined, membershipOf } from "../../host/membership";
import { hasEtcd, identityOf, nodeNameOn } from "../../host/survey/kubeadm-files";
import type { Survey } from "../../host/survey/survey";
import type { KubeClient } from "../../kube/client";
import type { DirectApi } from "../../kube/direct-api";
import { drain } from "../../kube/drain";
import { Api } from "../../kube/kubectl-api";
import { readLocalData, refuseLoss } from "../../kube/local-data";
import { internalAddress, isReady, NODES, type NodeObject } from "../../kube/objects";
import { takeBackup } from "../../kubeadm/etcd/backup";
import { describeBackup } from "../../kubeadm/etcd/backup-format";
import { etcdHealth, removeEtcdMember } from "../../kubeadm/etcd/members";
import { refuseReset, releaseAddress, resetMember } from "../../kubeadm/reset";
import { staticPodsOf } from "../../render/cluster-settings";
import type { Turn } from "../../run/disruption";
import { failedOnHost } from "../../ssh/host";
import { isDecommissioning } from "../decommission";
import { findLeaving, isSameMachine, type Leaving } from "../machine";
import { type MemberInputs, type MemberStep, turnOf } from "./inputs";

const GONE_SECONDS = 30;

type Ours = Extract<Leaving, { state: "ours" }>;

async function nodeObject(api: KubeClient, { node }: MemberInputs): Promise<NodeObject | undefined> {
  const found = await api.get<NodeObject>(`node/${node.name}`);
  // The name may have passed to another machine already.
  return found && (internalAddress(found) ?? node.address) === node.address ? found : undefined;
}

async function drainForRemoval(
  api: KubeClient,
  inputs: MemberInputs,
  leaving: Leaving,
  step: MemberStep,
): Promise<void> {
  const { node, settings, access } = inputs;
  const { discardVolumesOn, drainTimeout } = step.run.roster.maintenanceOf(settings.name) ?? access.care;
  const object = await nodeObject(api, inputs);
  if (!object) return;
  const staying = (await api.nodes()).filter(({ metadata }) => metadata.name !== node.name);
  failIfAny((await readLocalData(api, [object], staying)).flatMap((each) => refuseLoss(each, discardVolumesOn)));
  if (leaving.state === "ours" && isReady(object)) await drain(api, node.name, "removal", drainTimeout, step);
}

async function leave(api: Api | DirectApi, inputs: MemberInputs, leaving: Leaving, step: MemberStep): Promise<void> {
  const { node, settings } = inputs;
  if (api instanceof Api && staticPodsOf(settings).includes("etcd"))
    await removeEtcdMember(api.connection, node.address, step);
  if (leaving.state === "ours") await releaseAddress(leaving.connection);
  // The member that left may have been etcd's leader.
  const after = await Api.await([api instanceof Api ? api.connection : api], step);
  if (await nodeObject(after, inputs)) await after.remove(`${NODES}/${node.name}`);
}

/** The data of an etcd that is broken is only set aside. One that works is not reset until its snapshot is sound. */
async function leaveSnapshot({ connection, survey }: Ours, isWorking: boolean, step: MemberStep): Promise<void> {
  try {
    const options = { occasion: "destroy", mayBeUnverified: !isWorking } as const;
    const { folder, manifest } = await takeBackup(connection, survey, options, step);
    const what = hasEtcd(survey) ? "etcd and the cluster's keys" : "the cluster's keys";
    step.info(
      `A last snapshot of ${what} is in ${connection.name}:${folder}. \`airlock restore --from\` can restore it. ${describeBackup(manifest)}`,
    );
  } catch (error) {
    if (!failedOnHost(error)) throw error;
    if (isWorking) throw new Failure(`${error.what}, so it is not reset`, error.reason, error.fix);
    step.warn(`No last snapshot was taken, so keep what is set aside on the machine. ${error.summary}`);
  }
}

/** No other control plane serves the API, though their etcd may still count on this one's vote. */
async function leaveAlone(leaving: Ours, step: MemberStep): Promise<void> {
  const { connection, survey } = leaving;
  const members = hasEtcd(survey) ? await etcdHealth([connection]) : undefined;
  if (isDecommissioning(step))
    step.warn(
      `${connection.name}: no last snapshot is taken, and the earlier ones are deleted with the cluster's keys.`,
    );
  else await leaveSnapshot(leaving, members !== undefined, step);
  if (members && members.length > 1) await removeEtcdMember(connection, connection.host.address, step);
}

/** A teardown may be of this one node, by `destroy --target`, so it still leaves whatever remains of the cluster properly. */
async function tearDown(inputs: MemberInputs, leaving: Leaving, step: MemberStep): Promise<void> {
  const others = inputs.access.controlPlanes.filter(({ address }) => address !== inputs.node.address);
  const api = await Api.find(others.map(step.run.connect)).catch(() => undefined);
  const holdsData = leaving.state === "ours" && inputs.node.role === "control-plane" && isJoined(leaving.survey);
  const through =
    api?.connection ?? (holdsData && (await etcdHealth([leaving.connection])) ? leaving.connection : undefined);
  // With their votes gone, etcd can let a living member go.
  for (const other of staticPodsOf(inputs.settings).includes("etcd") ? others : [])
    if (through && step.run.isForgotten(other)) await removeEtcdMember(through, other.address, step);
  if (api) await leave(api, inputs, leaving, step);
  else if (holdsData) await leaveAlone(leaving, step);
}

/** Its CA and its kubelet's certificate say which node of which cluster a machine is. */
function isThisNode({ node, identity }: MemberInputs, survey: Survey, step: MemberStep): boolean {
  if (membershipOf(survey) === "empty") return false;
  const isOurs =
    (identityOf(survey) ?? identity) === identity && (nodeNameOn(survey) === node.name || isSameMachine(survey, step));
  if (!isOurs) step.warn(`${node.name}: the machine at ${node.address} is not reset, since it holds another node now`);
  return isOurs;
}

/** A cluster that is still in the program drains and removes the node. One that is not is torn down. */
export async function removeMember(inputs: MemberInputs, step: MemberStep): Promise<void> {
  const { settings, access } = inputs;
  const isWiped = isDecommissioning(step);
  const leaving = await findLeaving("member", access.host, step, (survey) => isThisNode(inputs, survey, step));
  if (leaving.state === "kept") return;
  if (leaving.state === "ours") failIfAny(refuseReset(inputs.node.name, leaving.survey));
  const reset = async (): Promise<void> =>
    leaving.state === "ours" ? resetMember(leaving.connection, step, isWiped) : undefined;
  const staying = step.run.roster.controlPlanes(settings.name);
  const gate = step.run.gate(settings.name);
  const destroy = (): Promise<void> => tearDown(inputs, leaving, step).then(reset);
  // A pool of another stack leaves a cluster that lives on, unless the user has said that it is gone.
  const livesOn = access.pool ? !step.run.isForgotten({ address: hostIn(access.pool.endpoint) }) : staying.length > 0;
  if (!livesOn) return inputs.node.role === "worker" ? destroy() : gate.alone(destroy);

  const turn: Turn = { ...turnOf(inputs, step, staying), needsApi: true, etcd: "leaves" };
  await gate.pass(turn, step, async () => {
    const api = await Api.await(turn.controlPlanes, step);
    await drainForRemoval(api, inputs, leaving, step);
    await leave(api, inputs, leaving, step);
    await reset();
    const left = await waitUntilClear(step, GONE_SECONDS, async () =>
      (await nodeObject(await Api.await(turn.controlPlanes, step), inputs)) ? "its Node is still there" : undefined,
    );
    if (left)
      throw new Failure(
        `${inputs.node.name}: not removed`,
        left,
        "see whether a finalizer holds it, or its kubelet still runs",
      );
  });
}
