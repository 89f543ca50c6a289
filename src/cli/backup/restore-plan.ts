import { Failure, failIfAny, isAt, pathExists, refusing, sortedBy } from "../../base";
import { fromLock } from "../../bundle/lock-file";
import type { Site } from "../../host/checks/site";
import { membershipOf } from "../../host/membership";
import { readStamp } from "../../host/stamp";
import { identityOf } from "../../host/survey/kubeadm-files";
import { siteOf } from "../../preflight/site";
import { forgetFix } from "../../resources/machine";
import type { Run } from "../../run/run";
import { joinedIn, type SurveyedHost, surveyAll } from "../../run/surveys";
import type { LocatedSpec } from "../../spec/schema/cluster";
import { type Host, hostOf } from "../../ssh/host";
import { bestOf } from "./backup";
import { isStranded, refuseBackup, refuseOtherCluster, untriedFlags } from "./restore-checks";
import type { Outage } from "./restore-mirror";
import { checkPrerequisites } from "./restore-prerequisites";
import { type BackupSource, fromFile, fromHost } from "./source";
import { readStack, type StackMachines } from "./stack-machines";

// All that a restore finds out before it sends the backup anywhere.

const LOST_FOR_GOOD =
  "if the machine is lost for good, switch it off, take it out of controlPlanes and add its address to forgetHosts";

export interface RestoreFlags {
  from: string;
  yes?: boolean;
  identity?: string;
  up: boolean;
  snapshot: boolean;
  stack?: string;
  cwd: string;
}

export interface RestorePlan {
  source: BackupSource;
  /** The control plane that is built from the backup. */
  first: SurveyedHost;
  controlPlanes: SurveyedHost[];
  resets: SurveyedHost[];
  /** The control plane whose data is saved before it is replaced. */
  replaced?: SurveyedHost;
  absentWorkers: Failure[];
  /** What the spec gives the control plane, and the running cluster does not have. */
  untried: string[];
  /** The mirror is down, and the restore can do without it. */
  outage?: Outage;
}

/** The control planes that have left the spec and still answer. */
async function findFormer(
  spec: LocatedSpec,
  site: Site,
  { machines }: StackMachines,
  run: Run,
): Promise<SurveyedHost[]> {
  const former = machines.filter(({ host }) => !site.hosts.some((each) => each.host.address === host.address));
  run.roster.announce({ hostRole: "runtime", machines: [], ssh: spec.ssh, forgotten: spec.forgetHosts });
  const refusals: Failure[] = [];
  const found = await Promise.all(
    former.map(async ({ host: old, isControlPlane }) => {
      const { seen, unseen } = await surveyAll(run.roster.loginsFor(old), run.firstObserver().survey);
      const what = `${old.name}: the stack has it at ${old.address}, where it cannot be reached, so nothing was changed`;
      if (seen.length === 0 && !run.isForgotten(old))
        refusals.push(
          new Failure(what, unseen[0]?.reason, `pulumi up must remove it, so bring it back. ${forgetFix(old.address)}`),
        );
      return isControlPlane ? seen.slice(0, 1) : [];
    }),
  );
  failIfAny(refusals);
  return found.flat().filter(({ survey }) => readStamp(survey, "member")?.cluster === spec.name);
}

export async function planRestore(spec: LocatedSpec, flags: RestoreFlags, run: Run): Promise<RestorePlan> {
  const site = fromLock(spec.lock, (lock) => siteOf(spec, (architecture) => lock.systemPackages(architecture)));
  const hostsOf = (role: string): Host[] =>
    sortedBy(
      site.hosts.flatMap((each) => (each.role === role ? each.host : [])),
      ({ name }) => name,
    );
  const controlPlanes = hostsOf("control-plane");
  const { survey: firstSurvey } = run.firstObserver();
  const state = readStack(flags);
  const [, name, folder = ""] = /^([a-z0-9.-]+):(\/.*)$/s.exec(flags.from) ?? [];
  const known = [...site.hosts, ...state.machines].map(({ host }) => host);
  const { copyTo } = spec.backups ?? {};
  const receiver = copyTo && hostOf(copyTo.address, copyTo.address, spec.ssh, copyTo.ssh);
  const holder = [...known, ...(receiver ? [receiver] : [])].find((host) => host.name === name);
  if (name && !holder && !pathExists(flags.from))
    throw new Failure(
      `cannot read the backup ${flags.from}`,
      `neither the spec nor the stack has a machine ${name}, and there is no such file`,
      `name one of the control planes: ${controlPlanes.map((host) => host.name).join(", ")}`,
    );
  const source = await (holder
    ? fromHost(flags.from, run.connect(holder), folder, flags.identity)
    : fromFile(flags.from, flags.identity));
  const { manifest } = source;
  failIfAny(refuseBackup(spec, manifest));

  const [planes, workers, former] = await Promise.all([
    surveyAll(controlPlanes, firstSurvey),
    surveyAll(hostsOf("worker"), firstSurvey),
    findFormer(spec, site, state, run),
  ]);
  // An unreachable control plane may still run the cluster that is to be replaced.
  failIfAny(
    planes.unseen.flatMap(({ what, reason, fix }) =>
      refusing(what, reason, [fix, LOST_FOR_GOOD].filter(Boolean).join("\n")),
    ),
  );
  const inUse = [...planes.seen, ...former].filter(({ survey }) => membershipOf(survey) !== "empty");
  const resets = [...inUse, ...workers.seen.filter((each) => isStranded(site.endpoint, manifest, each))];
  failIfAny(resets.flatMap((each) => refuseOtherCluster(spec.name, manifest, each)));
  const serving = planes.seen.find(({ host }) => isAt(site.endpoint, host.address));
  const first =
    serving ?? planes.seen.find(({ host }) => host.name === source.node) ?? (planes.seen[0] as SurveyedHost);
  const outage = await checkPrerequisites(
    spec,
    site,
    { first: first.host, state, flags, hasLoss: inUse.length > 0 },
    run,
  );
  const replaced = flags.snapshot ? bestOf(joinedIn({ seen: inUse })) : undefined;
  const surveys = inUse.map(({ survey }) => survey);
  const untried = untriedFlags(spec, surveys);
  return {
    source,
    first,
    controlPlanes: planes.seen,
    resets,
    replaced,
    absentWorkers: workers.unseen,
    untried,
    outage,
  };
}

export function describePlan(
  { source, first, resets, replaced, absentWorkers, untried, outage }: RestorePlan,
  proof: string,
): string {
  const { manifest } = source;
  const isOther = resets.some(({ survey }) => (identityOf(survey) ?? manifest.identity) !== manifest.identity);
  const names = resets.map(({ host }) => host.name).join(", ");
  return [
    `The backup was taken at ${manifest.takenAt}.${manifest.hasEtcd ? " Everything written to the cluster since then will be lost." : ""}`,
    proof,
    isOther && "It comes from ANOTHER cluster than the one that runs here: their CAs differ.",
    replaced && `A snapshot of the cluster as it is now is taken first, on ${replaced.host.name}.`,
    names && `These nodes will be reset, after their data is moved aside: ${names}.`,
    `pulumi up then builds ${first.host.name} from the backup, and joins the others.`,
    untried.length > 0 &&
      `WARNING: the running cluster does not have these settings of the spec: ${untried.join(", ")}. A restore cannot roll a wrong one back, so try them with pulumi up first, or take them out.`,
    outage &&
      `WARNING: ${outage.what}. The restore can do without it${outage.isTotal ? ", but pods that must pull an image cannot start until it is back" : ""}.`,
    ...absentWorkers.map(
      ({ what }) => `${what}. pulumi up will fail for that worker: run it again when the worker is back.`,
    ),
  ]
    .filter(Boolean)
    .join("\n");
}
