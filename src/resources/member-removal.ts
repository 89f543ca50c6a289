import { Api } from "../node/api";
import { removeEtcdMember } from "../node/etcd";
import { internalAddress, isReady, kubectl, type NodeObject } from "../node/kubectl";
import { resetMember } from "../node/reset";
import { sh } from "../render/shell";
import { Failure } from "../spec/failure";
import { lastLines } from "../ssh/connection";
import { findLeaving } from "./machine";
import { type MemberInputs, type MemberStep, turnOf } from "./member-inputs";

const DRAIN_SECONDS = 300;

async function drain(api: Api, name: string, step: MemberStep): Promise<void> {
  step.status(`draining ${name}`);
  const script = sh`${kubectl(api.connection.host.address, 0)} drain ${name} --ignore-daemonsets --delete-emptydir-data --force --timeout ${`${DRAIN_SECONDS}s`}`;
  const { code, stderr } = await api.connection.attempt(script, { seconds: DRAIN_SECONDS + 30 });
  if (code === 0) return;
  throw new Failure(
    `${name}: cannot be drained, and stays cordoned`,
    lastLines(stderr, 4),
    "make room for its pods or loosen their disruption budget, then run pulumi up again",
  );
}

async function leave(api: Api, { node }: MemberInputs, step: MemberStep, withDrain: boolean): Promise<void> {
  const found = await api.get<NodeObject>(`node/${node.name}`);
  // The name may have passed to another machine already.
  const object = found && (internalAddress(found) ?? node.address) === node.address ? found : undefined;
  if (object && isReady(object) && withDrain) await drain(api, node.name, step);
  if (node.role === "control-plane") await removeEtcdMember(api, node.address);
  if (object) await api.run(`remove the Node ${node.name}`, ["delete", `node/${node.name}`, "--ignore-not-found"]);
}

/** A teardown may be of this one node, by `destroy --target`, so whatever remains of the cluster is told. */
async function leaveIfAnyoneListens(inputs: MemberInputs, step: MemberStep): Promise<void> {
  const others = inputs.access.controlPlanes.filter(({ address }) => address !== inputs.node.address);
  try {
    await leave(await Api.find(others.map((host) => step.run.connect(host))), inputs, step, false);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
  }
}

/** A cluster that is still in the program loses the node in good order. One that is not is torn down. */
export async function removeMember(inputs: MemberInputs, step: MemberStep): Promise<void> {
  const { settings, access } = inputs;
  const leaving = await findLeaving("member", access.host, step);
  if (leaving.state === "kept") return;
  const reset = async (): Promise<void> =>
    leaving.state === "ours" ? resetMember(leaving.connection, step) : undefined;
  const staying = step.run.roster.controlPlanes(settings.name);
  if (staying.length === 0) return leaveIfAnyoneListens(inputs, step).then(reset);

  const turn = turnOf(inputs, step, staying);
  await step.run.gate(settings.name).pass(turn, step, async () => {
    await leave(await Api.find(turn.controlPlanes), inputs, step, leaving.state === "ours");
    await reset();
  });
}
