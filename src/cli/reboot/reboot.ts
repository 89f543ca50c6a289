import { readFileSync } from "node:fs";
import { Failure, failIfAny, inParallel, listed, memo, orUndefined } from "../../base";
import { rebootReasons } from "../../host/os/reboot";
import { cordonedFor } from "../../kube/drain";
import { Api } from "../../kube/kubectl-api";
import { isReady, type NodeObject } from "../../kube/objects";
import { Run } from "../../run/run";
import { surveyAll } from "../../run/surveys";
import type { Host } from "../../ssh/host";
import { interruptible } from "../interruptible";
import { loadWithLogins } from "../logins";
import { note, print, table } from "../terminal";
import { chooseMachines, type Machine, machinesOf, refuseReboot } from "./machines";
import { batchesOf, hasTurn, openRounds, type Planned, planReboots, type SeenMachine, type Selection } from "./plan";
import { Rebootable } from "./power";
import { BOOT_ID, dropRecord, readBootState, saveRecord } from "./record";
import { type Rollout, takeTurn, turnOf } from "./turn";

interface Flags extends Selection {
  file: string;
  dryRun?: boolean;
  timeout: string;
}

const HOSTS_AT_ONCE = 16;
const STOPPED = new Failure(
  "the rolling reboot was interrupted",
  "a node that was being drained or rebooted stays cordoned",
  "run this command again; it goes on from here, and reboots no machine twice",
);

function secondsIn(timeout: string): number {
  if (/^[1-9]\d{0,5}$/.test(timeout)) return Number(timeout);
  throw new Failure(`--timeout ${timeout} is not a number of seconds`, undefined, "write it as --timeout 1800");
}

/** With the nodes on the roster, this run asks first for the same host's lock as a `pulumi up` does. */
function announce(run: Run, machines: Machine[]): void {
  const hosts = machines.flatMap(({ host, role }) => (role ? host : []));
  for (const host of hosts) run.roster.announceHost(host);
  run.roster.announce({ hostRole: "runtime", machines: hosts.map(({ name, address }) => ({ name, address })) });
}

/** Every check that can be made before the first node is drained. Unless it is a dry run, it takes the hosts' locks. */
async function inspect(
  chosen: Machine[],
  run: Run,
  rollout: Rollout,
  isDry: boolean,
): Promise<{ machines: SeenMachine[]; nodes: NodeObject[] }> {
  const observer = isDry ? run.firstObserver() : run.freshObserver(rollout, true);
  const hosts = chosen.map(({ host }) => host);
  const { seen, unseen } = await surveyAll(hosts, observer.survey);
  const orElse = "; to leave this machine out, name the others";
  failIfAny(unseen.map(({ what, reason, fix = "try again" }) => new Failure(what, reason, fix + orElse)));
  const surveys = new Map(seen.map(({ host, survey }) => [host, survey]));
  const refusals = (nodes: NodeObject[]): Failure[] =>
    chosen.flatMap((machine) => {
      const survey = surveys.get(machine.host);
      return survey ? refuseReboot(rollout.spec.name, machine, survey, nodeOf(machine.host, nodes)) : [];
    });
  // First without the API, which a cluster that is not built would keep us waiting for.
  failIfAny(refusals([]));
  const nodes = await (await Api.await(rollout.controlPlanes, rollout)).nodes();
  failIfAny(refusals(nodes));

  const ownBoot = orUndefined(() => readFileSync(BOOT_ID, "utf8").trim());
  const look = async (machine: Machine): Promise<SeenMachine> => {
    const state = await readBootState(rollout.shellOf(machine.host));
    const [node, survey] = [nodeOf(machine.host, nodes), surveys.get(machine.host)];
    const isOutOfService = machine.role !== undefined && (!node || !isReady(node) || cordonedFor(node) !== undefined);
    const reasons = survey ? rebootReasons(survey) : [];
    return { ...machine, ...state, reasons, isOutOfService, isLocal: state.bootId === ownBoot };
  };
  return { machines: await Promise.all(chosen.map(look)), nodes };
}

const nodeOf = ({ name }: Host, nodes: NodeObject[]): NodeObject | undefined =>
  nodes.find(({ metadata }) => metadata.name === name);

function describe({ host, role, action, reasons, mirrorPort, isLocal }: Planned, nodes: NodeObject[]): string[] {
  const node = role && nodeOf(host, nodes);
  if (action === "done") return [host.name, "skip", "it has been rebooted already"];
  if (action === "unneeded") return [host.name, "skip", "it needs no reboot"];
  const remarks = [
    ...(action === "finish" ? ["it has been rebooted already"] : reasons),
    node?.spec.unschedulable && !cordonedFor(node) && "someone has cordoned it, and it stays so",
    action === "reboot" && mirrorPort && "no image can be pulled from it while it is down",
    action === "reboot" && isLocal && "this command runs on it, so run the command again after the boot",
  ];
  return [host.name, action === "finish" ? "check" : "reboot", remarks.filter(Boolean).join("; ")];
}

function show(plan: Planned[], nodes: NodeObject[], { again }: Selection, { controlPlanes }: Rollout): void {
  const [round] = openRounds(plan);
  if (round && !again) print(`Resuming the rolling reboot of ${round}. To start over instead, add --again.`);
  print(table([["MACHINE", "ACTION", "NOTES"], ...plan.map((each) => describe(each, nodes))]));
  if (controlPlanes.length < 3 && plan.some(({ role, action }) => role === "control-plane" && action === "reboot"))
    note("With fewer than three control planes, the API is down while one reboots. Pods on other nodes keep running.");
  const left = nodes
    .filter((node) => cordonedFor(node) === "reboot")
    .map(({ metadata }) => metadata.name)
    .filter((name) => !plan.some(({ host }) => host.name === name));
  if (left.length > 0)
    note(`An earlier run left ${listed(left)} cordoned. Finish it with \`airlock reboot ${left.join(" ")}\`.`);
}

async function roll(plan: Planned[], { again }: Selection, rollout: Rollout): Promise<void> {
  const [resumed] = again ? [] : openRounds(plan);
  const round = resumed ?? new Date().toISOString().replace(/\.\d+/, "");
  // All are marked before the first goes, so that any of them tells a later run that this one did not end.
  await inParallel(
    plan.filter(({ action }) => action === "reboot"),
    HOSTS_AT_ONCE,
    ({ host, bootId }) => saveRecord(rollout.shellOf(host), { round, bootId }),
  );
  for (const batch of batchesOf(plan))
    await inParallel(batch, rollout.spec.maxUnavailable, (machine) => takeTurn(machine, rollout));
  // A machine that was not named this time may still wait for a resumed round, whose records must then stay.
  const { controlPlanes, workers } = rollout.spec;
  const hasAll = plan.filter(({ role }) => role).length === controlPlanes.length + workers.length;
  if (!resumed || hasAll) await inParallel(plan, HOSTS_AT_ONCE, ({ host }) => dropRecord(rollout.shellOf(host)));
}

function summarize(plan: Planned[]): void {
  const [rebooted = [], checked = []] = ["reboot", "finish"].map((wanted) =>
    plan.flatMap(({ host, action }) => (action === wanted ? host.name : [])),
  );
  if (checked.length > 0) print(`Healthy after an earlier reboot: ${listed(checked)}.`);
  if (rebooted.length > 0) print(`Rebooted and healthy: ${listed(rebooted)}.`);
  if (!plan.some(hasTurn)) print("None of these machines needs a reboot.");
}

export async function reboot(names: string[], flags: Flags): Promise<void> {
  const bootSeconds = secondsIn(flags.timeout);
  const spec = loadWithLogins(flags.file);
  const all = machinesOf(spec);
  const chosen = chooseMachines(all, names, flags.file);
  await Run.during({ command: "airlock reboot", withoutApi: true }, (run) =>
    interruptible(run.halted, STOPPED, async (progress) => {
      announce(run, all);
      const shells = new Map<Host, Rebootable>();
      const shellOf = (host: Host): Rebootable => memo(shells, host, () => new Rebootable(run.connect(host)));
      const controlPlanes = all.flatMap(({ host, role }) => (role === "control-plane" ? shellOf(host) : []));
      const [gate, { startTimeout }] = [run.gate(spec.name), spec];
      const rollout = { ...progress, startTimeout, spec, gate, shellOf, controlPlanes, bootSeconds };

      const { machines, nodes } = await inspect(chosen, run, rollout, flags.dryRun === true);
      const plan = planReboots(machines, flags);
      show(plan, nodes, flags, rollout);
      const unlisted = nodes
        .map(({ metadata }) => metadata.name)
        .filter((name) => !all.some(({ host }) => host.name === name));
      if (names.length === 0 && unlisted.length > 0)
        note(`Left out, since ${flags.file} does not list them as nodes: ${listed(unlisted)}.`);
      const due = plan.filter(hasTurn);
      if (flags.dryRun) {
        await gate.rehearse(
          due.map((each) => turnOf(each, rollout)),
          { ...rollout, stack: "" },
        );
        return print("This was a dry run, so nothing was changed.");
      }
      await roll(plan, flags, rollout);
      summarize(plan);
    }),
  );
}
