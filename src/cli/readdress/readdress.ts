import { dirname } from "node:path";
import { Failure, failIfAny, onFailure, type Progress, pick, sh, sortedBy } from "../../base";
import { READDRESS_RECORD } from "../../files/places";
import type { SeenHost } from "../../host/checks/site";
import { type ReaddressRecord, readdressOn } from "../../host/readdress-record";
import { writeRecord } from "../../host/records";
import { readStamp } from "../../host/stamp";
import type { Survey } from "../../host/survey/survey";
import { takeSurvey } from "../../host/survey/take";
import { restartDaemons } from "../../kube/drain";
import type { Api } from "../../kube/kubectl-api";
import { takeBackup } from "../../kubeadm/etcd/backup";
import { type BackupManifest, CHECKSUMS, describeBackup } from "../../kubeadm/etcd/backup-format";
import { confirmData } from "../../kubeadm/etcd/restore";
import { awaitHealthy, nodeProbe, ownApiProbe } from "../../kubeadm/health/probes";
import { addressProbe, pointAtEndpoint } from "../../kubeadm/readdress/cluster";
import {
  asideOf,
  hasBackup,
  rebuildEtcd,
  restamp,
  rewriteFiles,
  startKubelet,
  stopEtcd,
  stopKubelet,
} from "../../kubeadm/readdress/machine";
import { Run } from "../../run/run";
import { projectFileIn } from "../../spec/file/project-file";
import type { LocatedSpec } from "../../spec/schema/cluster";
import { sendEtcdBinaries, supplyUnlessServing } from "../backup/etcd-binaries";
import { fromHost } from "../backup/source";
import { readStack } from "../backup/stack-machines";
import { interruptible } from "../interruptible";
import { loadWithLogins } from "../logins";
import { pulumiUp } from "../pulumi";
import { note, print } from "../terminal";
import { describePlan, isControlPlane, isIdle, moves, type Plan, planReaddress } from "./plan";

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
  checksums: string;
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
  const checksums = await connection.run("read the backup's checksums", sh`cat ${`${folder}/${CHECKSUMS}`}`);
  return { machine, folder, manifest, checksums };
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

function placeOf({ machine: { host }, folder, manifest, checksums }: Taken): ReaddressRecord["backup"] {
  note(`The backup is in ${host.name}:${folder}. ${describeBackup(manifest)}`.trim());
  return { folder, checksums, uid: manifest.contents?.uid };
}

const stoppedIn = ({ machines, record }: Task): SeenHost[] =>
  machines.filter(({ host }) => record.stopped.includes(host.name));

function leave(record: ReaddressRecord, { machines, run }: Task): Promise<void> {
  return onEach(machines, ({ host }) =>
    run.connect(host).run("note the new addresses", writeRecord(READDRESS_RECORD, record)),
  );
}

async function holderOf(record: ReaddressRecord, { machines, run }: Task): Promise<SeenHost | undefined> {
  for (const each of machines.filter(isControlPlane)) if (await hasBackup(run.connect(each.host), record)) return each;
  return undefined;
}

/** Gives the record that every machine then has, with its backup. */
async function stop(task: Task): Promise<ReaddressRecord> {
  const { machines, record, run } = task;
  const planes = machines.filter(isControlPlane);
  // A member is rebuilt only from a copy of its own, so with no copy left, none has been.
  const kept = (await holderOf(record, task)) && record.backup;
  // A cluster that still serves is not stopped until it has a backup.
  const serving = !kept && planes.find(({ survey }) => survey.cluster);
  const first = serving ? placeOf(await backUp(serving, task)) : undefined;
  await leave({ ...record, backup: kept }, task);
  note(`If this is interrupted, ${AGAIN}.`);
  await onEach(stoppedIn(task), ({ host }) => stopKubelet(run.connect(host)));
  await onEach(stoppedIn(task).filter(isControlPlane), ({ host }) => stopEtcd(run.connect(host)));
  const backup = kept ?? (first && !record.rebuildsEtcd ? first : placeOf(await backUpNewest(planes, task)));
  await leave({ ...record, backup }, task);
  return { ...record, backup };
}

async function rewrite(
  machine: SeenHost,
  holder: SeenHost | undefined,
  { spec, record, run, progress }: Task,
): Promise<void> {
  const { host } = machine;
  const connection = run.connect(host);
  const survey = await takeSurvey(connection);
  await rewriteFiles(connection, survey, record, progress);
  if (record.rebuildsEtcd && isControlPlane(machine)) {
    const folder = record.backup?.folder ?? "";
    if (holder && !(await hasBackup(connection, record)))
      await (await fromHost(folder, run.connect(holder.host), folder)).copyTo(connection, folder);
    await sendEtcdBinaries(spec, { host, survey }, connection, `${asideOf(record)}/scratch/bin`);
    await rebuildEtcd(connection, record, progress);
  }
  await restamp(connection, survey, record);
  if (record.stopped.includes(host.name)) note(`${host.name}: done; what it had is in ${asideOf(record)}`);
}

/** Every API server is ready and has the cluster's data, and every kubelet answers at its new address. */
async function awaitCluster({ machines, record, run, progress }: Task, mustBeReady: boolean): Promise<Api> {
  const planes = machines.filter(isControlPlane).map(({ host }) => run.connect(host));
  let api: Api | undefined;
  for (const each of planes) api = await awaitHealthy(each, planes, [ownApiProbe(each)], progress);
  await confirmData(api as Api, (api as Api).connection.name, record.backup);
  for (const { host } of machines.filter(({ role }) => role !== "mirror"))
    api = await awaitHealthy(
      run.connect(host),
      planes,
      [addressProbe(host), nodeProbe(host.name, mustBeReady)],
      progress,
    );
  return api as Api;
}

async function start(task: Task): Promise<void> {
  const { record, run } = task;
  await leave({ ...record, isStarted: true }, task);
  note("Starting the cluster at its new addresses.");
  await onEach(stoppedIn(task), ({ host }) => startKubelet(run.connect(host)));
  const api = await awaitCluster(task, false);
  await pointAtEndpoint(api, record.changes.find(({ kind }) => kind === "endpoint")?.to ?? "");
  // kube-proxy and a pod network read the endpoint and their node's address only as they start.
  for (const { host } of stoppedIn(task)) await restartDaemons(api, host.name);
}

/** The plan was made before the locks were held. */
async function lockAsPlanned({ machines, run, progress }: Task): Promise<void> {
  const stateOf = (survey: Survey): string => JSON.stringify([readdressOn(survey), readStamp(survey, "member")]);
  for (const { host, survey } of sortedBy(machines, (each) => each.host.address))
    if (stateOf(await run.freshObserver(progress, false).survey(host)) !== stateOf(survey))
      throw new Failure(`${host.name}: another run has changed it meanwhile`, undefined, "run this command again");
}

async function move(planned: Task): Promise<Plan> {
  await lockAsPlanned(planned);
  const task = planned.record.isStarted ? planned : { ...planned, record: await stop(planned) };
  if (!task.record.isStarted) {
    const holder = await holderOf(task.record, task);
    await onEach(task.machines, (each) => rewrite(each, holder, task));
  }
  await start(task);
  return pick(task, "machines", "record", "isResumed");
}

function clearRecords(machines: SeenHost[], run: Run): Promise<void> {
  return onEach(machines, ({ host }) => run.connect(host).run("clear its record", sh`rm -f ${READDRESS_RECORD}`));
}

export async function readdress(file: string, { cwd = dirname(file), ...given }: ReaddressFlags): Promise<void> {
  const flags = { ...given, cwd, up: given.up && projectFileIn(cwd) !== undefined };
  const spec = loadWithLogins(file, flags);
  const state = readStack(flags);
  const during = <T>(work: (task: Omit<Task, keyof Plan>) => Promise<T>): Promise<T> =>
    Run.during({ command: "airlock readdress" }, (run) => {
      const stopped = new Failure("stopped", undefined, AGAIN);
      return interruptible(run.halted, stopped, (progress) =>
        work({ spec, run, progress: { ...progress, startTimeout: spec.startTimeout } }),
      );
    });
  const moved = await during(async (task) => {
    const plan = await planReaddress(spec, state, task.run);
    if (isIdle(plan) && flags.yes) await clearRecords(plan.machines, task.run);
    if (isIdle(plan)) return undefined;
    if (!flags.yes) throw new Failure(`${describePlan(spec, plan)}\nNothing was changed. Add --yes to go ahead.`);
    note(describePlan(spec, plan));
    return move({ ...task, ...plan });
  });
  if (!moved) return print(`${spec.name} has the spec's addresses already.`);
  if (flags.up && !(await pulumiUp(flags)))
    throw new Failure(
      `${spec.name} runs at its new addresses, and pulumi up failed`,
      "its output is above",
      `correct that, and ${AGAIN}`,
    );
  await during(async (task) => {
    if (flags.up) await awaitCluster({ ...task, ...moved }, spec.network.cni === "bridge");
    await clearRecords(moved.machines, task.run);
  });
  const handOut = moves(moved.record.changes, "endpoint")
    ? "Give the new endpoint to every kubeconfig that you have handed out. "
    : "";
  const next = flags.up
    ? `${handOut}If you use a baseline, write a new one.`
    : "Run pulumi up to finish: until then, the mirror and the pod network may not work.";
  print(`${spec.name} serves its data at its new addresses, and every node has reported there.\n${next}`);
}
