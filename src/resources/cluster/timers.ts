import { Failure, failIfAny, fingerprint, lastLines, onFailure, refusing, sh, UNKNOWN, whenKnown } from "../../base";
import type { Finding } from "../../drift";
import { RUN } from "../../files/places";
import { LOCK_FILE } from "../../host/lock";
import { repairHost } from "../../host/repair";
import { readStamp } from "../../host/stamp";
import { runStep } from "../../host/steps";
import { identityOf } from "../../host/survey/kubeadm-files";
import type { Survey } from "../../host/survey/survey";
import { takeSurvey } from "../../host/survey/take";
import { compareRuns, compareTimers, lastRunOf } from "../../kubeadm/timers/findings";
import { REMOVE_TIMERS } from "../../kubeadm/timers/install";
import { STARTED_BY_RUN } from "../../kubeadm/timers/job";
import { revokeSenders, setUpReceiver } from "../../kubeadm/timers/receiver";
import { type Job, schedulesOf, serviceOf, type TimerSettings } from "../../render/timers";
import type { DriftOptions } from "../../run/options";
import { joinedIn, type SurveyedHost, surveyAll } from "../../run/surveys";
import type { Host } from "../../ssh/host";
import type { Shell } from "../../ssh/shell";
import type { ResourceType, Step } from "../resource-type";
import { needsRepair } from "../resource-type";
import { TYPES } from "../tokens";

export interface TimerInputs extends TimerSettings {
  epoch: string;
  /** `receiver` is the machine of `backups.copyTo`. `awaitsPackages` says that the bundle may bring a missing program. */
  access: DriftOptions & { controlPlanes: Host[]; receiver?: Host; awaitsPackages?: boolean };
}

type World = Awaited<ReturnType<typeof surveyAll>>;

interface TimerOutputs {
  /** A fingerprint of the keys and the destination with which a backup has succeeded. */
  proven: string;
}

type TimerStep = Step<TimerInputs, TimerOutputs>;

const provenBy = ({ backups }: TimerInputs): TimerOutputs => ({
  proven: fingerprint([backups !== undefined, backups?.recipients, backups?.copyTo]),
});

const PACKAGES: Record<string, string> = { ssh: "the OpenSSH client", "ssh-keygen": "the OpenSSH client" };

function refuseTools({ backups }: TimerInputs, { host, survey }: SurveyedHost): Failure[] {
  if (!backups) return [];
  const needed = [
    "tar",
    "gzip",
    ...(backups.recipients.length > 0 ? ["age"] : []),
    ...(backups.copyTo ? ["ssh", "ssh-keygen"] : []),
  ];
  const missing = needed.filter((tool) => !survey.tools.includes(tool));
  const packages = [...new Set(missing.map((tool) => PACKAGES[tool] ?? tool))].join(" and ");
  return missing.length === 0
    ? []
    : refusing(
        `${host.name}: it cannot take the backups that the spec asks for`,
        `it has no ${missing.join(" and no ")}`,
        `install ${packages}, or list the package's file under carry.packages`,
      );
}

async function requireSchedules(connection: Shell, inputs: TimerInputs): Promise<void> {
  for (const [job, schedule] of schedulesOf(inputs)) {
    const { code, stdout, stderr } = await connection.attempt(sh`systemd-analyze calendar ${schedule}`);
    if (code === 0 && !/Next elapse: never/.test(stdout)) continue;
    throw new Failure(
      `${job === "backup" ? "backups.schedule" : "etcd.defragment"}: systemd on ${connection.name} does not take ${schedule}`,
      lastLines(stderr, 1) || "that time never comes",
      "correct it; `man systemd.time` describes calendar events",
    );
  }
}

/** Through its own unit, so that what is proven is what the timer will start. */
async function runJob(connection: Shell, job: Job, before: Survey, step: Step): Promise<void> {
  const script = sh`mkdir -p ${RUN}; cp ${LOCK_FILE} ${STARTED_BY_RUN}; code=0; systemctl start ${serviceOf(job)} || code=$?; rm -f ${STARTED_BY_RUN}; exit "$code"`;
  const { code, log } = await runStep(connection, `running ${serviceOf(job)}`, script, step);
  const record = lastRunOf(job, await takeSurvey(connection));
  const isNew = fingerprint([record]) !== fingerprint([lastRunOf(job, before)]);
  if (code === 0 && isNew && record?.result === "succeeded")
    return step.info(`${connection.name}: ${job}: ${record.said}`);
  throw new Failure(
    `${connection.name}: ${serviceOf(job)} failed`,
    (isNew && record?.said) || lastLines(log, 2),
    `correct that, and run pulumi up again; \`journalctl -u ${serviceOf(job)}\` there says more`,
  );
}

function timersOn(inputs: TimerInputs, { host, survey }: SurveyedHost): Finding[] {
  return compareTimers(host, inputs, survey);
}

async function revoke(inputs: TimerInputs, step: Step): Promise<void> {
  const { receiver } = inputs.access;
  if (!receiver) return;
  await step.run
    .connect(receiver)
    .run("revoke the keys for backups", revokeSenders(inputs))
    .catch(
      onFailure((failure) =>
        step.warn(`The control planes may still send backups to ${receiver.address}. ${failure.message}`),
      ),
    );
}

async function convergeTimers(inputs: TimerInputs, world: World, step: TimerStep): Promise<TimerOutputs> {
  const { backups, access } = inputs;
  const members = joinedIn(world).map((each) => ({ ...each, connection: step.run.connect(each.host) }));
  const [first] = members;
  if (!first) throw world.unseen[0] ?? new Failure(`${inputs.cluster}: no control plane has joined`);
  const [lacking] = members.flatMap((each) => refuseTools(inputs, each));
  if (lacking) throw lacking;
  await requireSchedules(first.connection, inputs);
  for (const failure of world.unseen) step.warn(`${failure.what}, so its timers were not set`);
  step.touched();
  // First, so that a control plane keeps backups of its own while the other machine is out of reach.
  for (const each of members) await repairHost(each.connection, step.applyPolicy(timersOn(inputs, each)), "member");
  const old = step.old?.inputs;
  if (old && old.backups?.copyTo?.address !== backups?.copyTo?.address) await revoke(old, step);
  const failures: Failure[] = [];
  const noting = onFailure((failure) => void failures.push(failure));
  if (backups && access.receiver) {
    const senders = members.map(({ connection }) => connection);
    await setUpReceiver(step.run.connect(access.receiver), senders, inputs, backups).catch(noting);
  }
  // New settings are tried at once, and not first in a night when nobody is there.
  const isNew = step.old?.outputs.proven !== provenBy(inputs).proven;
  for (const { host, survey, connection } of members) {
    const due = compareRuns(host.name, inputs, survey).filter(([, each]) => needsRepair(step, [each]));
    const isUntried = backups && (isNew || !lastRunOf("backup", survey));
    for (const job of new Set<Job>([...(isUntried ? (["backup"] as const) : []), ...due.map(([each]) => each)]))
      await runJob(connection, job, survey, step).catch(noting);
  }
  if (isNew) failIfAny(failures);
  // Pulumi stops at a failure, and a job that keeps failing must not stand in the way of every other repair.
  for (const failure of failures) step.warn(`Not repaired. ${failure.message}`);
  return provenBy(inputs);
}

/** The systemd timers on the control planes. */
export const timers: ResourceType<TimerInputs, TimerOutputs, World> = {
  type: TYPES.timers,
  scope: ({ cluster }) => ({ rows: { cluster }, names: [["timers", cluster]] }),
  needs: ({ access }) => access.controlPlanes,
  observe: ({ access }, look) => surveyAll(access.controlPlanes, look.survey),

  compare: (inputs, world) => ({
    findings: joinedIn(world).flatMap((each) => [
      ...timersOn(inputs, each),
      ...compareRuns(each.host.name, inputs, each.survey).map(([, found]) => found),
    ]),
  }),
  refusals: [
    (inputs, { seen }) => (inputs.access.awaitsPackages ? [] : seen.flatMap((each) => refuseTools(inputs, each))),
  ],
  predict: (inputs) => ({ proven: whenKnown(inputs, provenBy)?.proven ?? UNKNOWN }),
  converge: convergeTimers,

  // A control plane that is reset loses its timers with that.
  async remove(inputs, step) {
    if (step.run.roster.has("timers", inputs.cluster)) return;
    const hosts = inputs.access.controlPlanes.map((old) => step.run.roster.loginsFor(old)[0] ?? old);
    const { seen, unseen } = await surveyAll(hosts, step.run.freshObserver(step, false).survey);
    for (const failure of unseen) step.warn(`${failure.what}, so its timers stay`);
    const own = seen.filter(
      ({ survey }) => identityOf(survey) === inputs.identity && readStamp(survey, "member")?.stack === step.stack,
    );
    for (const { host } of own) await step.run.connect(host).run("remove its timers", REMOVE_TIMERS);
    if (own.length > 0) await revoke(inputs, step);
  },
};
