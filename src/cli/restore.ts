import { spawn } from "node:child_process";
import { once } from "node:events";
import { dirname, posix } from "node:path";
import { text } from "node:stream/consumers";
import { openBundle } from "../bundle/bundle";
import { fromLock } from "../bundle/lock-file";
import { clusterPackages } from "../images/packages";
import { type BackupManifest, CHECKSUMS, MANIFEST } from "../node/backup";
import { identityOf } from "../node/kubeadm";
import { RESTORE, SNAPSHOTS } from "../node/places";
import { resetMember } from "../node/reset";
import { siteOf } from "../node/site";
import { membershipOf, readStamp } from "../node/stamp";
import { awaitIdle } from "../node/steps";
import { sh } from "../render/shell";
import { type Seen, surveyAll } from "../resources/machine";
import { Run } from "../resources/run";
import { isAt } from "../spec/addresses";
import type { LocatedSpec } from "../spec/cluster-file";
import { sortedBy } from "../spec/data";
import { Failure, messageOf, raise } from "../spec/failure";
import { projectFileIn } from "../spec/project-file";
import type { Connection } from "../ssh/connection";
import { readBackup } from "./backup-file";
import { loadWithLogins, OFFLINE } from "./pulumi";
import { isStranded, parseManifest, refuseBackup, refuseStranger } from "./restore-checks";
import { note, print, steps } from "./terminal";

export interface RestoreFlags {
  from: string;
  yes?: boolean;
  identity?: string;
  up: boolean;
  stack?: string;
  cwd?: string;
}

const DRAFT = `${RESTORE}.new`;

/** Where a backup comes from. `node` is the control plane that has it already. */
interface Source {
  manifest: BackupManifest;
  node?: string;
  copyTo(connection: Connection): Promise<unknown>;
}

async function fromHost(from: string, connection: Connection, folder: string): Promise<Source> {
  const { code, stdout } = await connection.attempt(sh`cat ${`${folder}/${MANIFEST}`}`);
  if (code !== 0)
    throw new Failure(
      `cannot read the backup ${from}`,
      "there is no backup in that folder",
      `name one in ${SNAPSHOTS}`,
    );
  return {
    manifest: parseManifest(stdout, from),
    node: connection.name,
    copyTo: () => connection.run("copy the backup", sh`cp -a ${folder}/. ${DRAFT}`, { seconds: 1800 }),
  };
}

async function fromFile({ from, identity }: RestoreFlags): Promise<Source> {
  let manifest = "";
  await readBackup(from, identity, async (name, content) => {
    if (name === MANIFEST) manifest = await text(content);
    return false;
  });
  const copyTo = (connection: Connection): Promise<void> =>
    readBackup(from, identity, (name, input) => {
      const path = `${DRAFT}/${name}`;
      return connection.run(`receive ${name}`, sh`mkdir -p ${posix.dirname(path)}; cat > ${path}`, { input });
    });
  return { manifest: parseManifest(manifest, from), copyTo };
}

/** The backup is on the host and checked before any machine is reset, and counts as waiting only when all are. */
async function stage(source: Source, first: Connection, planes: Connection[], resets: Connection[]): Promise<void> {
  await first.run("make room for the backup", sh`rm -rf ${DRAFT}; mkdir -p ${DRAFT}`);
  try {
    await source.copyTo(first);
    const { code } = await first.attempt(sh`cd ${DRAFT}; sha256sum --check --quiet ${CHECKSUMS}; sync -f .`, {
      seconds: 1800,
    });
    if (code !== 0)
      throw new Failure(
        "the backup is damaged, so nothing was changed",
        "a file does not match its checksum",
        "name another",
      );
  } catch (error) {
    await first.attempt(sh`rm -rf ${DRAFT}`).catch(() => {});
    throw error;
  }
  for (const each of planes) await each.run("clear an earlier restore", sh`rm -rf ${RESTORE}`);
  const results = await Promise.allSettled(
    resets.map((each) => awaitIdle(each, steps).then(() => resetMember(each, steps))),
  );
  const failed = results.flatMap((each) => (each.status === "rejected" ? messageOf(each.reason) : []));
  if (failed.length > 0)
    throw new Failure("not every machine was reset", failed.join("\n"), "correct that, and run airlock restore again");
  await first.run("put the backup in place", sh`mv -T ${DRAFT} ${RESTORE}; sync -f ${RESTORE}`);
}

/** Gives its exit code. Unless `shown`, only its errors are. */
async function pulumi(args: string[], { cwd, stack }: RestoreFlags, shown: boolean): Promise<number> {
  const child = spawn("pulumi", [...args, `--cwd=${cwd}`, ...(stack ? [`--stack=${stack}`] : [])], {
    env: { ...OFFLINE, ...process.env },
    stdio: ["inherit", shown ? "inherit" : "ignore", "inherit"],
  });
  return (await once(child, "close").catch(() => [1]))[0];
}

/** What would stop the `pulumi up` must show while the cluster still runs. */
async function checkMeans(spec: LocatedSpec, flags: RestoreFlags, hosts: Seen[]): Promise<void> {
  fromLock(spec.lock, (lock) => clusterPackages(spec).map((each) => lock.programs(each)), spec.publicKeyFile);
  if (hosts.some(({ survey }) => !readStamp(survey, "runtime"))) await openBundle(spec.bundle);
  if (flags.up && (await pulumi(["stack", "export", "--show-secrets"], flags, false)) !== 0)
    throw new Failure(
      "cannot open the stack, so nothing was changed",
      "pulumi failed, or is not on PATH",
      "correct that, or add --no-up",
    );
}

async function prepare(spec: LocatedSpec, flags: RestoreFlags, run: Run): Promise<void> {
  const { hosts, endpoint } = siteOf(spec, () => []);
  const look = (role: string): ReturnType<typeof surveyAll> =>
    surveyAll(
      sortedBy(
        hosts.flatMap((each) => (each.role === role ? each.host : [])),
        ({ name }) => name,
      ),
      run.firstLook().survey,
    );
  const [, name, folder = ""] = /^([a-z0-9.-]+):(\/.*)$/s.exec(flags.from) ?? [];
  const holder = hosts.find(({ role, host }) => role === "control-plane" && host.name === name)?.host;
  const source = await (holder ? fromHost(flags.from, run.connect(holder), folder) : fromFile(flags));
  const { manifest } = source;
  raise(refuseBackup(spec, manifest));

  const [planes, workers] = await Promise.all([look("control-plane"), look("worker")]);
  // One that cannot be seen may still run the cluster that is to be replaced.
  raise(
    planes.unseen.map(
      ({ what, reason }) =>
        new Failure(what, reason, "bring it back, or switch it off for good and take it out of the spec"),
    ),
  );
  const stranded = workers.seen.filter((each) => isStranded(endpoint, manifest, each));
  const resets = [...planes.seen.filter(({ survey }) => membershipOf(survey) !== "empty"), ...stranded];
  raise(resets.flatMap((each) => refuseStranger(spec.name, manifest, each)));
  const serving = planes.seen.find(({ host }) => isAt(endpoint, host.address));
  const first = serving ?? planes.seen.find(({ host }) => host.name === source.node) ?? (planes.seen[0] as Seen);
  if (source.node && source.node !== first.host.name)
    throw new Failure(
      `${flags.from} cannot be restored from there`,
      `${first.host.name} is the endpoint, and must come first`,
      `copy that folder to ${first.host.name}`,
    );

  await checkMeans(spec, flags, planes.seen);
  const isOther = resets.some(({ survey }) => (identityOf(survey) ?? manifest.identity) !== manifest.identity);
  const names = resets.map(({ host }) => host.name).join(", ");
  const plan = [
    `The backup is of ${manifest.takenAt}.${manifest.hasEtcd ? " All that was written to the cluster since then is lost." : ""}`,
    isOther && "It is of ANOTHER cluster than the one that runs here: their CAs differ.",
    names && `These are reset, and what they hold is set aside: ${names}.`,
    `pulumi up then builds ${first.host.name} from the backup, and joins the others.`,
  ]
    .filter(Boolean)
    .join("\n");
  if (!flags.yes) throw new Failure(`${plan}\nNothing was changed. Add --yes to go ahead.`);
  note(plan);
  for (const { what } of workers.unseen) note(`${what}. Restart its kubelet when it is back.`);
  const connect = (some: Seen[]): Connection[] => some.map(({ host }) => run.connect(host));
  await stage(source, run.connect(first.host), connect(planes.seen), connect(resets));
}

export async function restore(file: string, given: RestoreFlags): Promise<void> {
  const spec = loadWithLogins(file, given);
  const { cwd = dirname(file) } = given;
  const isProject = projectFileIn(cwd) !== undefined;
  const flags = { ...given, cwd, up: given.up && isProject };
  const run = new Run(undefined, false);
  await prepare(spec, flags, run).finally(() => run.close());
  if (!flags.up) return print("The backup is in place. Run pulumi up to build the cluster from it.");
  if ((await pulumi(["up", "--yes", "--skip-preview"], flags, true)) !== 0)
    throw new Failure("the restore is not finished", "pulumi up failed", "run pulumi up; the backup is in place");
  print(`${spec.name} is restored.`);
}
