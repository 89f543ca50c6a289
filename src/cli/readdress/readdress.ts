import { dirname } from "node:path";
import { Failure, failIfAny, onFailure, type Progress, sh, sortedBy } from "../../base";
import { READDRESS_RECORD } from "../../files/places";
import type { SeenHost } from "../../host/checks/site";
import { type ReaddressRecord, readdressOn } from "../../host/readdress-record";
import { writeRecord } from "../../host/records";
import { takeSurvey } from "../../host/survey/take";
import { restartDaemons } from "../../kube/drain";
import type { Api } from "../../kube/kubectl-api";
import { type BackupManifest, describeBackup, takeBackup } from "../../kubeadm/etcd/backup";
import { confirmData } from "../../kubeadm/etcd/restore";
import { awaitHealthy, nodeProbe, ownApiProbe } from "../../kubeadm/health/probes";
import { addressProbe, pointAtEndpoint } from "../../kubeadm/readdress/cluster";
import {
  asideOf,
  finishRewrite,
  rebuildEtcd,
  rewriteFiles,
  startKubelet,
  stopEtcd,
  stopKubelet,
} from "../../kubeadm/readdress/machine";
import { Run } from "../../run/run";
import type { LocatedSpec } from "../../spec/file/cluster-file";
import { projectFileIn } from "../../spec/file/project-file";
import { sendEtcdPrograms, supplyUnlessServing } from "../backup/etcd-programs";
import { fromHost } from "../backup/source";
import { readStack } from "../backup/stack-machines";
import { interruptible } from "../interruptible";
import { loadWithLogins, pulumiUp } from "../pulumi";
import { note, print } from "../terminal";
import { describePlan, differs, isAffected, isControlPlane, movesControlPlane, type Plan, planReaddress } from "./plan";

interface ReaddressFlags {
  yes?: boolean;
  up: boolean;
  stack?: string;
  cwd?: string;
}

interface Task extends Plan {
  spec: LocatedSpec;
  run: Run;
  progress: Progress;
}

interface Taken {
  machine: SeenHost;
  folder: string;
  manifest: BackupManifest;
}

const AGAIN = "run this command again, which goes on where it stopped";

/** Waits for all, so that none is still being changed when a failure is reported. */
async function onEach(machines: SeenHost[], work: (machine: SeenHost) => Promise<unknown>): Promise<void> {
  const failed = machines.map((each) =>
    work(each).then(
      () => [],
      onFailure((failure) => [failure]),
    ),
  );
  failIfAny((await Promise.all(failed)).flat());
}

async function backUp(machine: SeenHost, { spec, run, progress }: Task): Promise<Taken> {
  const connection = run.connect(machine.host);
  const now = { host: machine.host, survey: await takeSurvey(connection) };
  const options = { occasion: "readdress", supply: supplyUnlessServing(spec, now, connection) } as const;
  const { folder, manifest } = await takeBackup(connection, now.survey, options, progress);
  if (manifest.hasEtcd && !manifest.contents)
    throw new Failure(`${machine.host.name}: its backup cannot be verified`, describeBackup(manifest));
  return { machine, folder, manifest };
}

/** Machines that were switched off one by one have stopped at different writes. Any majority has the last of them. */
async function backUpNewest(planes: SeenHost[], task: Task): Promise<Taken> {
  const results = await Promise.all(planes.map((each) => backUp(each, task).catch(onFailure((failure) => failure))));
  const failures = results.filter((each) => each instanceof Failure);
  if (failures.length * 2 >= planes.length) failIfAny(failures);
  for (const { summary } of failures) note(`That member's data is passed over. ${summary}`);
  const revisionOf = ({ manifest }: Taken): number => manifest.contents?.revision ?? 0;
  return results
    .filter((each): each is Taken => !(each instanceof Failure))
    .sort((a, b) => revisionOf(b) - revisionOf(a))[0] as Taken;
}

function placeOf({ machine: { host }, folder, manifest }: Taken): ReaddressRecord["backup"] {
  note(`The backup is in ${host.name}:${folder}. ${describeBackup(manifest)}`.trim());
  return { node: host.name, folder, uid: manifest.contents?.uid };
}

/** Gives the record that every machine then has, with the backup from which etcd starts again. */
async function stop(task: Task): Promise<ReaddressRecord> {
  const { spec, machines, changes, run } = task;
  const [planes, stopping] = [machines.filter(isControlPlane), machines.filter((each) => isAffected(each, changes))];
  const rebuilds = movesControlPlane(changes) && !spec.externalEtcd;
  const serving = planes.find(({ survey }) => survey.cluster);
  const record = task.record ?? { id: new Date().toISOString().replace(/[-:]/g, ""), changes };
  const leave = (each: ReaddressRecord): Promise<void> =>
    onEach(machines, ({ host }) =>
      run.connect(host).run("note the new addresses", writeRecord(READDRESS_RECORD, each)),
    );
  // A cluster that still serves is not stopped until it has a backup.
  const first = serving && placeOf(await backUp(serving, task));
  await leave(record);
  note(`If this is interrupted, ${AGAIN}.`);
  await onEach(stopping, ({ host }) => stopKubelet(run.connect(host)));
  await onEach(stopping.filter(isControlPlane), ({ host }) => stopEtcd(run.connect(host)));
  const backup = first && !rebuilds ? first : placeOf(await backUpNewest(planes, task));
  await leave({ ...record, backup });
  return { ...record, backup };
}

async function rewrite(
  machine: SeenHost,
  record: ReaddressRecord,
  { spec, machines, changes, run, progress }: Task,
): Promise<void> {
  const { host } = machine;
  const connection = run.connect(host);
  const survey = await takeSurvey(connection);
  // An interrupted run may have left this machine without the backup's place, or someone may have started it since.
  await connection.run("note the new addresses", writeRecord(READDRESS_RECORD, record));
  if (isAffected(machine, changes)) await stopKubelet(connection).then(() => stopEtcd(connection));
  await rewriteFiles(connection, survey, record, isAffected(machine, changes), progress);
  if (isControlPlane(machine) && movesControlPlane(changes) && !spec.externalEtcd) {
    const { node, folder = "" } = record.backup ?? {};
    const holder = machines.find((each) => each.host.name === node)?.host;
    const hasCopy = (await connection.attempt(sh`cd ${folder} && sha256sum --check --quiet SHA256SUMS`)).code === 0;
    if (!hasCopy && !holder)
      throw new Failure(`${node} has the backup, and is not in the spec`, undefined, "put it back");
    if (!hasCopy && holder) await (await fromHost(folder, run.connect(holder), folder)).copyTo(connection, folder);
    await sendEtcdPrograms(
      spec,
      { host, survey: { ...survey, cluster: undefined } },
      connection,
      `${asideOf(record)}/scratch/bin`,
    );
    await rebuildEtcd(connection, record, progress);
  }
  await finishRewrite(connection, survey, record);
  note(`${host.name}: done; what it had is in ${asideOf(record)}`);
}

/** Every API server is ready and has the cluster's data, and every kubelet answers at its new address. */
async function awaitCluster(
  { machines, run, progress }: Task,
  { backup }: ReaddressRecord,
  mustBeReady: boolean,
): Promise<Api> {
  const planes = machines.filter(isControlPlane).map(({ host }) => run.connect(host));
  let api: Api | undefined;
  for (const each of planes) api = await awaitHealthy(each, planes, [ownApiProbe(each)], progress);
  await confirmData(api as Api, (api as Api).connection.name, backup);
  for (const { host } of machines.filter(({ role }) => role !== "mirror"))
    api = await awaitHealthy(
      run.connect(host),
      planes,
      [addressProbe(host), nodeProbe(host.name, mustBeReady)],
      progress,
    );
  return api as Api;
}

async function start(task: Task, record: ReaddressRecord): Promise<void> {
  const { machines, changes, run } = task;
  const stopped = machines.filter((each) => isAffected(each, changes));
  note("Starting the cluster at its new addresses.");
  await onEach(stopped, ({ host }) => startKubelet(run.connect(host)));
  const api = await awaitCluster(task, record, false);
  await pointAtEndpoint(api, changes.find(({ kind }) => kind === "endpoint")?.to ?? "");
  // kube-proxy and a pod network read the endpoint and their node's address only as they start.
  for (const { host } of stopped) await restartDaemons(api, host.name);
}

async function move(task: Task): Promise<ReaddressRecord> {
  const { machines, run, progress } = task;
  const recordsOf = (all: SeenHost[]): string => JSON.stringify(all.map(({ survey }) => readdressOn(survey)));
  for (const planned of sortedBy(machines, ({ host }) => host.address)) {
    const survey = await run.freshObserver(progress, false).survey(planned.host);
    if (recordsOf([{ ...planned, survey }]) !== recordsOf([planned]))
      throw new Failure(
        `${planned.host.name}: another run has changed it meanwhile`,
        undefined,
        "run this command again",
      );
  }
  const own = machines.map(({ survey }) => readdressOn(survey)).filter((each) => each?.id === task.record?.id);
  // Once any machine has named the backup, another may have been rebuilt from it.
  const { isRewritten: _, ...record } = own.find((each) => each?.backup) ?? (await stop(task));
  const isPending = ({ survey }: SeenHost): boolean => {
    const found = readdressOn(survey);
    return !task.record?.isRewritten && !(found?.id === record.id && found.isRewritten);
  };
  const pending = machines.filter(isPending);
  const revived = pending.find((each) => each.survey.cluster && own.some((found) => found?.backup));
  if (revived && movesControlPlane(task.changes))
    throw new Failure(
      `${revived.host.name}: it serves the cluster again, so nothing more was changed`,
      "it was started after the backup was taken, and what it has stored since would be lost",
      `to start anew, remove ${READDRESS_RECORD} on every machine, and run this command again`,
    );
  await onEach(pending, (each) => rewrite(each, record, task));
  await start(task, record);
  return record;
}

export async function readdress(file: string, { cwd = dirname(file), ...given }: ReaddressFlags): Promise<void> {
  const flags = { ...given, cwd, up: given.up && projectFileIn(cwd) !== undefined };
  const spec = loadWithLogins(file, flags);
  const state = readStack(flags);
  const during = <T>(work: (task: Omit<Task, keyof Plan>) => Promise<T>): Promise<T> =>
    Run.during({}, (run) => {
      run.stack = "airlock readdress";
      const stopped = new Failure("stopped", undefined, AGAIN);
      return interruptible(run.halted, stopped, (progress) =>
        work({ spec, run, progress: { ...progress, startTimeout: spec.startTimeout } }),
      );
    });
  const moved = await during(async (task) => {
    const plan = await planReaddress(spec, state, task.run);
    if (!plan.changes.some(differs)) return undefined;
    if (!flags.yes) throw new Failure(`${describePlan(spec, plan)}\nNothing was changed. Add --yes to go ahead.`);
    note(describePlan(spec, plan));
    return { plan, record: await move({ ...task, ...plan }) };
  });
  if (!moved) return print(`${spec.name} has the spec's addresses already.`);
  if (flags.up && !(await pulumiUp(flags)))
    throw new Failure(
      `${spec.name} runs at its new addresses, and pulumi up failed`,
      "its output is above",
      `correct that, and ${AGAIN}`,
    );
  await during(async (task) => {
    if (flags.up) await awaitCluster({ ...task, ...moved.plan }, moved.record, spec.network.cni === "bridge");
    await onEach(moved.plan.machines, ({ host }) =>
      task.run.connect(host).run("clear its record", sh`rm -f ${READDRESS_RECORD}`),
    );
  });
  const next = flags.up
    ? "Give the new endpoint to every kubeconfig that you have handed out, and write a new baseline if you use one."
    : "Run pulumi up to finish: until then, the mirror and the pod network do not work.";
  print(`${spec.name} serves its data at its new addresses, and every node has reported there.\n${next}`);
}
