import { type AnyApi, Api } from "../node/api";
import { hasEtcd, takeBackup } from "../node/backup";
import { drain } from "../node/drain";
import { removeEtcdMember } from "../node/etcd";
import { readHoldings, refuseLoss } from "../node/holdings";
import { internalAddress, isReady, type NodeObject } from "../node/kubectl";
import { releaseAddress, resetMember } from "../node/reset";
import { membershipOf } from "../node/stamp";
import { staticPodsOf } from "../render/cluster-settings";
import { hostIn } from "../spec/addresses";
import { Failure, raise } from "../spec/failure";
import { findLeaving, isForgotten, type Leaving } from "./machine";
import { type MemberInputs, type MemberStep, turnOf } from "./member-inputs";

async function nodeObject(api: AnyApi, { node }: MemberInputs): Promise<NodeObject | undefined> {
  const found = await api.get<NodeObject>(`node/${node.name}`);
  // The name may have passed to another machine already.
  return found && (internalAddress(found) ?? node.address) === node.address ? found : undefined;
}

async function empty(api: AnyApi, inputs: MemberInputs, leaving: Leaving, step: MemberStep): Promise<void> {
  const { node, settings, access } = inputs;
  const { discardVolumesOn, drainTimeout } = step.run.roster.careOf(settings.name) ?? access.care;
  const object = await nodeObject(api, inputs);
  if (!object) return;
  const staying = (await api.nodes()).filter(({ metadata }) => metadata.name !== node.name);
  raise((await readHoldings(api, [object], staying)).flatMap((each) => refuseLoss(each, discardVolumesOn)));
  if (leaving.state === "ours" && isReady(object)) await drain(api, node.name, "removal", drainTimeout, step);
}

async function leave(api: AnyApi, inputs: MemberInputs, leaving: Leaving, step: MemberStep): Promise<void> {
  const { node, settings } = inputs;
  if (api instanceof Api && staticPodsOf(settings).includes("etcd"))
    await removeEtcdMember(api.connection, node.address, step);
  if (leaving.state === "ours") await releaseAddress(leaving.connection);
  // The member that left may have been etcd's leader.
  const after = await Api.await([api instanceof Api ? api.connection : api], step);
  if (await nodeObject(after, inputs)) await after.remove(`/api/v1/nodes/${node.name}`);
}

/** Its etcd data is set aside in any case, so a snapshot that fails stops nothing. */
async function leaveSnapshot(leaving: Leaving, step: MemberStep): Promise<void> {
  if (leaving.state !== "ours" || membershipOf(leaving.survey) !== "joined") return;
  const { connection, survey } = leaving;
  try {
    const place = `${connection.name}:${await takeBackup(connection, survey, "destroy", step)}`;
    const what = hasEtcd(survey) ? "etcd and the cluster's keys" : "the cluster's keys";
    step.info(`A last snapshot of ${what} is in ${place}. \`airlock restore --from\` takes that.`);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    step.warn(`No last snapshot was taken, so keep what is set aside. ${error.what}: ${error.reason}`);
  }
}

/** A teardown may be of this one node, by `destroy --target`, so whatever remains of the cluster is told. */
async function tearDown(inputs: MemberInputs, leaving: Leaving, step: MemberStep): Promise<void> {
  const others = inputs.access.controlPlanes.filter(({ address }) => address !== inputs.node.address);
  const api = await Api.find(others.map((host) => step.run.connect(host))).catch(() => undefined);
  if (!api) return inputs.node.role === "control-plane" ? leaveSnapshot(leaving, step) : undefined;
  // With their votes gone, etcd can let a living member go.
  for (const { address } of staticPodsOf(inputs.settings).includes("etcd") ? others : [])
    if (isForgotten(address, step.run)) await removeEtcdMember(api.connection, address, step);
  await leave(api, inputs, leaving, step);
}

/** A cluster that is still in the program loses the node in good order. One that is not is torn down. */
export async function removeMember(inputs: MemberInputs, step: MemberStep): Promise<void> {
  const { settings, access } = inputs;
  const leaving = await findLeaving("member", access.host, step);
  if (leaving.state === "kept") return;
  const reset = async (): Promise<void> =>
    leaving.state === "ours" ? resetMember(leaving.connection, step) : undefined;
  const staying = step.run.roster.controlPlanes(settings.name);
  const gate = step.run.gate(settings.name);
  const destroy = (): Promise<void> => tearDown(inputs, leaving, step).then(reset);
  // A pool of another stack leaves a cluster that lives on, unless the user has said that it is gone.
  const livesOn = access.pool ? !isForgotten(hostIn(access.pool.endpoint), step.run) : staying.length > 0;
  if (!livesOn) return inputs.node.role === "worker" ? destroy() : gate.alone(destroy);

  const turn = turnOf(inputs, step, staying);
  await gate.pass(turn, step, async () => {
    const api = await Api.await(turn.controlPlanes, step);
    await empty(api, inputs, leaving, step);
    await leave(api, inputs, leaving, step);
    await reset();
  });
}
