import { finished } from "node:stream/promises";
import { failIfAny } from "../../base";
import { openBundle } from "../../bundle/bundle";
import { fromLock } from "../../bundle/lock-file";
import { verifyBundle } from "../../bundle/verify";
import { isNode, type SeenHost, type Site } from "../../host/checks/site";
import { readStamp, refuseOtherStack, type Stamp } from "../../host/stamp";
import { type BinaryDownload, clusterDownloads, withLockedRuntimes } from "../../images/downloads";
import type { LockReader } from "../../images/lock";
import { releaseOn } from "../../kubeadm/release";
import { checkSite, refuseHosts } from "../../resources/check-site";
import type { Run } from "../../run/run";
import type { LocatedSpec } from "../../spec/schema/cluster";
import type { Host } from "../../ssh/host";
import { progress } from "../terminal";
import { refuseUnchecked } from "./restore-checks";
import { mirrorOutage, type Outage, requireNoNeedOfMirror } from "./restore-mirror";
import type { StackMachines } from "./stack-machines";

// Finds what would make `pulumi up` fail, while the cluster is still running.

interface Situation {
  /** The control plane that is built from the backup. */
  first: Host;
  state: StackMachines;
  flags: { cwd: string; stack?: string };
  /** Whether a control plane will be reset. */
  hasLoss: boolean;
}

const stampOf = (seen: SeenHost): Stamp | undefined => readStamp(seen.survey, isNode(seen) ? "runtime" : "registry");

/** Reads what `pulumi up` will install from the bundle. That includes the images only for a blank mirror, or with none. */
async function checkBundle(spec: LocatedSpec, seen: SeenHost[], hasLoss: boolean): Promise<void> {
  const { kubernetesVersion: version } = spec;
  const takers = seen.filter(
    (each) => !stampOf(each) || (isNode(each) && (releaseOn(each.survey) ?? version) !== version),
  );
  const isTaken = ({ name, architecture }: BinaryDownload): boolean =>
    takers.some((each) => each.architecture === architecture && isNode(each) === (name !== "registry"));
  const read = (lock: LockReader): string[] =>
    clusterDownloads(withLockedRuntimes(spec, lock.containerd)).flatMap((download) =>
      lock.programs(download).flatMap(({ digest }) => (isTaken(download) ? digest : [])),
    );
  const digests = fromLock(spec.lock, read, spec.publicKeyFile);
  if (takers.length === 0) return;
  const bundle = await openBundle(spec.bundle);
  if (!hasLoss) return;
  if (!spec.mirror || !takers.every(isNode)) await verifyBundle(bundle, progress("reading the bundle"));
  for (const digest of digests) await finished((await bundle.open(digest)).resume());
}

/** Returns an outage of the mirror that the restore can do without. */
export async function checkPrerequisites(
  spec: LocatedSpec,
  site: Site,
  { first, state, flags, hasLoss }: Situation,
  run: Run,
): Promise<Outage | undefined> {
  const checked = await checkSite(site, run.firstObserver(), false);
  const { seen, unseen } = checked;
  const { stack, machines } = state;
  failIfAny([
    ...seen.flatMap((each) => (stack ? refuseOtherStack(each.host.name, stampOf(each), stack, spec.adopt) : [])),
    ...refuseHosts(checked),
    ...(machines.length > 0 ? refuseUnchecked(spec, unseen) : []),
  ]);
  await checkBundle(spec, seen, hasLoss);
  const from = seen.find((each) => isNode(each) && each.host.name === first.name) as SeenHost;
  const outage = await mirrorOutage(site, seen, from, run.connect(first));
  if (outage) await requireNoNeedOfMirror(outage, spec, seen, state, flags);
  return outage;
}
