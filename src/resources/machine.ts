import { Failure, UNKNOWN } from "../base";
import { type HostRole, readStamp, type Stamp, writeStamp } from "../host/stamp";
import type { Survey } from "../host/survey/survey";
import { FORGET_HOSTS } from "../run/environment";
import type { Connection } from "../ssh/connection";
import { type Host, Unreachable, wayTo } from "../ssh/host";
import type { Diff, MachineOutputs, Old, Step } from "./resource-type";

// What the resources that live on machines have in common.

type OnMachine = { access: { host: Host } };

export interface Machine {
  survey: Survey;
}

type MachineDiff = (inputs: OnMachine, old: Old<OnMachine, object & Partial<MachineOutputs>>, world?: Machine) => Diff;

/** A stamp is proof of the same machine. Without one, another address or machine id is proof of another. */
export const replaceOnOtherMachine =
  (hostRole: HostRole): MachineDiff =>
  ({ access }, old, world) => {
    const [{ address }, { machineId }] = [old.inputs.access.host, old.outputs];
    const found = world && readStamp(world.survey, hostRole);
    const isReaddressed = found?.id === old.id && found.address === access.host.address;
    if (!world || found?.address === address || isReaddressed) return {};
    const isOtherId = machineId !== undefined && machineId !== world.survey.machineId;
    return { replace: access.host.address !== address || isOtherId };
  };

export function predictMachine(_inputs: unknown, old?: Old<unknown, MachineOutputs>): MachineOutputs {
  return { machineId: old?.outputs.machineId ?? UNKNOWN };
}

export async function stamp(
  connection: Connection,
  hostRole: HostRole,
  step: Step,
  more: Pick<Stamp, "cluster" | "role" | "fixed" | "runtime"> = {},
): Promise<void> {
  const { name, address } = connection.host;
  await connection.run(
    "stamp it",
    writeStamp(hostRole, { stack: step.stack, id: step.id, node: name, address, ...more }),
  );
  step.touched();
}

export const forgetFix = (address: string): string =>
  `If it is gone for good, add its address to forgetHosts, or run again with ${FORGET_HOSTS}=${address}`;

const machineIdOf = ({ old }: Step): string | undefined => (old?.outputs as Partial<MachineOutputs>)?.machineId;

/** Whether this is the machine that the resource last changed. */
export const isSameMachine = ({ machineId }: Survey, step: Step): boolean =>
  machineId !== "" && machineId === machineIdOf(step);

/** Whether one of `hosts`, which have its address, is the machine `old`. In doubt, it is. */
async function isAmong(hosts: (Host | undefined)[], old: Host, step: Step): Promise<boolean> {
  const idOf = (host: Host): Promise<string | undefined> =>
    step.run.survey(host).then(
      ({ machineId }) => machineId,
      () => undefined,
    );
  for (const host of hosts) {
    if (!host || wayTo(host.ssh) === wayTo(old.ssh)) return true;
    const [was, is] = [machineIdOf(step) ?? (await idOf(old)), await idOf(host)];
    if (!was || !is || was === is) return true;
  }
  return false;
}

/** `kept` is a machine that is not this resource's to reset. `gone` has nothing of it left, or is forgotten. */
export type Leaving = { state: "kept" } | { state: "gone" } | { state: "ours"; connection: Connection; survey: Survey };

/** Decides whether a Delete may touch a machine. A missing stamp proves nothing, so `isOurs` then looks at what it holds. */
export async function findLeaving(
  hostRole: HostRole,
  old: Host,
  step: Step,
  isOurs: (survey: Survey) => boolean = () => false,
): Promise<Leaving> {
  const { run } = step;
  if (await isAmong(run.roster.claimedAt(hostRole, old.address), old, step)) return { state: "kept" };
  if (await isAmong(run.roster.listedAt(hostRole, old.address), old, step)) {
    throw new Failure(
      `${old.name}: not removed`,
      "the machine is still in the program, and no resource of this run takes it over",
      "run the command with no --target and no --run-program",
    );
  }
  let failure: Unreachable | undefined;
  for (const host of run.roster.loginsFor(old)) {
    try {
      await run.survey(host);
      if (!(await isAmong([host], old, step))) continue;
      const survey = await run.freshObserver(step, false).survey(host);
      const found = readStamp(survey, hostRole);
      if (found ? found.id === step.id : isOurs(survey))
        return { state: "ours", connection: run.connect(host), survey };
      if (!found) return { state: "gone" };
      step.warn(`${old.name}: left as it is, since another state of ${found.stack} has taken it over`);
      return { state: "kept" };
    } catch (error) {
      if (!(error instanceof Unreachable)) throw error;
      failure ??= error;
    }
  }
  if (run.isForgotten(old)) {
    step.warn(`${old.name}: forgotten without being reached. Wipe ${old.address} before it is switched on again.`);
    return { state: "gone" };
  }
  throw new Failure(failure?.what ?? old.name, failure?.reason, `${failure?.fix}. ${forgetFix(old.address)}`);
}
