import { dirname } from "node:path";
import { Failure, messageOf, quote, sh, sortedBy } from "../../base";
import { pkiFiles, RESTORE } from "../../files/places";
import { membershipOf } from "../../host/membership";
import { writeRecord } from "../../host/records";
import { identityOf } from "../../host/survey/kubeadm-files";
import type { Survey } from "../../host/survey/survey";
import { Api } from "../../kube/kubectl-api";
import { takeBackup } from "../../kubeadm/etcd/backup";
import {
  BEGUN_RESTORE,
  type BegunRestore,
  begunRestore,
  CHECKSUMS,
  describeBackup,
  ETCD_SNAPSHOT,
  PROVEN,
  pendingRestore,
} from "../../kubeadm/etcd/backup-format";
import { confirmData } from "../../kubeadm/etcd/restore";
import { tryBackup } from "../../kubeadm/etcd/restore-trial";
import { type Contents, METHODS } from "../../kubeadm/etcd/snapshot";
import { releaseOn } from "../../kubeadm/release";
import { requireRoomForReset, resetMember } from "../../kubeadm/reset";
import { optionsIn } from "../../run/environment";
import { Run } from "../../run/run";
import type { SurveyedHost } from "../../run/surveys";
import { projectFileIn } from "../../spec/file/project-file";
import type { LocatedSpec } from "../../spec/schema/cluster";
import type { Connection } from "../../ssh/connection";
import { failedOnHost, type Host } from "../../ssh/host";
import { failingAsCommand } from "../interruptible";
import { loadWithLogins } from "../logins";
import { pulumiUp } from "../pulumi";
import { note, print, steps } from "../terminal";
import { sendEtcdBinaries, supplyUnlessServing } from "./etcd-binaries";
import { undoCommand } from "./restore-checks";
import { describePlan, planRestore, type RestoreFlags, type RestorePlan } from "./restore-plan";
import { fromHost } from "./source";

const DRAFT = `${RESTORE}.new`;

/** Copies the backup to the host and restores it into a scratch folder. Returns a report for the user. */
async function testRestore(
  spec: LocatedSpec,
  { source, first }: RestorePlan,
  connection: Connection,
): Promise<[string, Contents?]> {
  await connection.run("make room for the backup", sh`rm -rf ${DRAFT}; mkdir -p ${DRAFT}`);
  await source.copyTo(connection, DRAFT);
  const { hasEtcd, method, contents: recorded } = source.manifest;
  const needed = [...pkiFiles(hasEtcd).map((name) => `pki/${name}`), ...(hasEtcd ? [ETCD_SNAPSHOT] : [])];
  const check = sh`cd ${DRAFT}; ls ${needed} > /dev/null; sha256sum --check --quiet ${CHECKSUMS}; sync -f .`;
  const damaged = (cause: string): Failure =>
    new Failure("the backup is damaged, so nothing was changed", cause, "use another backup");
  if ((await connection.attempt(check, { seconds: 1800 })).code !== 0)
    throw damaged("a file is missing, or does not match its checksum");
  if (!hasEtcd) return ["It was read in full, and matches its checksums."];

  const scratch = `${DRAFT}/scratch`;
  await sendEtcdBinaries(spec, first, connection, `${scratch}/bin`);
  const contents = await tryBackup(connection, DRAFT, scratch, spec, steps);
  if (recorded && recorded.keys !== contents.keys)
    throw damaged(`it has ${contents.keys} keys, and had ${recorded.keys} when it was made`);
  await connection.run("note what the backup holds", writeRecord(`${DRAFT}/${PROVEN}`, contents));
  const size = Number(await connection.run("measure the backup", sh`stat -c %s ${`${DRAFT}/${ETCD_SNAPSHOT}`}`));
  await requireRoomForReset(connection, size);
  const doubt =
    "WARNING: it is a copy of etcd's file, and does not say whether etcd was writing. Objects may be missing from it, so prefer a snapshot.";
  const made = method ? `${METHODS[method]}.` : size % 512 === 0 ? doubt : "";
  return [
    `It was read in full, and restored into a scratch folder, where it had ${contents.keys} etcd keys.\n${made}`.trim(),
    contents,
  ];
}

/** Returns the command that undoes the restore. The data of a cluster that is down is set aside in any case. */
async function saveReplaced(
  spec: LocatedSpec,
  replaced: SurveyedHost,
  first: Host,
  run: Run,
  command: string,
): Promise<string | undefined> {
  const { host, survey } = replaced;
  const connection = run.connect(host);
  try {
    const options = { occasion: "restore", supply: supplyUnlessServing(spec, replaced, connection) } as const;
    const { folder, manifest } = await takeBackup(connection, survey, options, steps);
    const isListed = spec.controlPlanes.some(({ address }) => address === host.address);
    // A machine that has left the spec cannot be named once the stack has removed it.
    if (!isListed) await (await fromHost(folder, connection, folder)).copyTo(run.connect(first), folder);
    const from = `${(isListed ? host : first).name}:${folder}`;
    note(`The cluster as it was is in ${from}. ${describeBackup(manifest)}`.trim());
    return undoCommand(`${command} --from ${from} --yes`, manifest.kubernetesVersion, spec.kubernetesVersion);
  } catch (error) {
    if (!failedOnHost(error)) throw error;
    if (survey.cluster)
      throw new Failure(
        `${error.what}, so nothing was changed`,
        error.reason,
        `${error.fix}; or add --no-snapshot, in which case the restore cannot be undone`,
      );
    note(
      `No snapshot of the current cluster could be taken, so keep the data that the reset sets aside. ${error.summary}`,
    );
    return undefined;
  }
}

/** The backup is put in place for `pulumi up` only after every machine is reset. */
async function resetAll({ first, controlPlanes, resets }: RestorePlan, begun: BegunRestore, run: Run): Promise<void> {
  for (const { host } of controlPlanes) await run.connect(host).run("clear an earlier restore", sh`rm -rf ${RESTORE}`);
  await run.connect(first.host).run("note that a restore has begun", writeRecord(BEGUN_RESTORE, begun));
  note(`If this is interrupted before pulumi up starts, run it again: ${begun.again}`);
  const results = await Promise.allSettled(resets.map(({ host }) => resetMember(run.connect(host), steps)));
  const failed = results.flatMap((each) => (each.status === "rejected" ? messageOf(each.reason) : []));
  if (failed.length > 0)
    throw new Failure("not every machine was reset", failed.join("\n"), "correct that, and run airlock restore again");
  await run
    .connect(first.host)
    .run("put the backup in place", sh`rm -rf ${RESTORE}; mv -T ${DRAFT} ${RESTORE}; sync -f ${RESTORE}`);
}

/** The plan was made before the locks were held, so another run may have changed a machine since. */
async function lockAsPlanned(machines: SurveyedHost[], run: Run): Promise<void> {
  const stateOf = (survey: Survey): string => `${membershipOf(survey)} ${identityOf(survey)} ${releaseOn(survey)}`;
  for (const { host, survey } of sortedBy(machines, (each) => each.host.address))
    if (stateOf(await run.freshObserver(steps, false).survey(host)) !== stateOf(survey))
      throw new Failure(
        `${host.name}: it changed while the restore was being planned, so nothing was restored`,
        "another run has joined, upgraded or reset it",
        "run airlock restore again",
      );
}

interface Prepared {
  host: Host;
  contents?: Contents;
  undo?: string;
}

async function prepare(spec: LocatedSpec, flags: RestoreFlags, command: string, run: Run): Promise<Prepared> {
  const plan = await planRestore(spec, flags, run);
  const { host } = plan.first;
  const connection = run.connect(host);
  await lockAsPlanned(flags.yes ? [...plan.controlPlanes, ...plan.resets] : [plan.first], run);
  try {
    for (const each of plan.resets) await requireRoomForReset(run.connect(each.host));
    const [proof, contents] = await testRestore(spec, plan, connection);
    if (!flags.yes) throw new Failure(`${describePlan(plan, proof)}\nNothing was changed. Add --yes to go ahead.`);
    note(describePlan(plan, proof));
    // What an interrupted restore has reset is only in the snapshot that it took.
    const back = plan.replaced
      ? await saveReplaced(spec, plan.replaced, host, run, command)
      : plan.controlPlanes.map(({ survey }) => begunRestore(survey)?.undo).find(Boolean);
    const undo = back && `To undo this restore, run: ${back}`;
    if (undo) note(undo);
    const source = ["--from", flags.from, ...(flags.identity ? ["--identity", flags.identity] : [])];
    const without = `${flags.up ? "" : " --no-up"}${flags.snapshot ? "" : " --no-snapshot"}`;
    await resetAll(plan, { again: `${command} ${source.map(quote).join(" ")}${without} --yes`, undo: back }, run);
    return { host, contents, undo };
  } catch (error) {
    await connection.attempt(sh`rm -rf ${DRAFT}`).catch(() => {});
    throw error;
  }
}

/** `pulumi up` also succeeds in a stack that has other machines. */
async function confirm({ host, contents }: Prepared, run: Run): Promise<void> {
  if (pendingRestore(await run.survey(host)))
    throw new Failure(
      "the restore is not finished",
      `pulumi up left the backup waiting on ${host.name}`,
      "run pulumi up in the stack that has this cluster",
    );
  await confirmData(await Api.await([run.connect(host)], steps), host.name, contents);
}

export async function restore(file: string, given: Omit<RestoreFlags, "cwd"> & { cwd?: string }): Promise<void> {
  const spec = loadWithLogins(file, given);
  const { cwd = dirname(file), stack } = given;
  const flags = { ...given, cwd, up: given.up && projectFileIn(cwd) !== undefined };
  const place = [file === "cluster.yaml" ? [] : file, stack ? ["--stack", stack] : [], given.cwd ? ["--cwd", cwd] : []];
  const command = ["airlock", "restore", ...place.flat()].map(quote).join(" ");
  const options = { command: "airlock restore", forgotten: optionsIn(process.env).forgotten };
  const prepared = await failingAsCommand(Run.during(options, (run) => prepare(spec, flags, command, run)));
  const { contents, undo } = prepared;
  if (!flags.up) return print("The backup is in place. Run pulumi up to build the cluster from it.");
  if (!(await pulumiUp(flags)))
    throw new Failure(
      "the restore is not finished",
      "pulumi up failed",
      `run pulumi up; the backup is in place\n${undo ?? ""}`,
    );
  await Run.during(options, (run) => confirm(prepared, run));
  const checked =
    contents && `Its etcd started with the backup's ${contents.keys} keys, and its API server serves that data.`;
  print([`${spec.name} is restored.`, checked, undo].filter(Boolean).join("\n"));
}
