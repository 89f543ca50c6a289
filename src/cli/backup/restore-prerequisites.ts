import { failIfAny } from "../../base";
import { type Bundle, openBundle } from "../../bundle/bundle";
import { fromLock } from "../../bundle/lock-file";
import { checkInBundle } from "../../bundle/mirror-fill";
import { mirrorImagesOf } from "../../bundle/mirror-survey";
import type { Binary } from "../../files/managed";
import { isNode, type SeenHost, type Site } from "../../host/checks/site";
import { readStamp, refuseOtherStack, type Stamp } from "../../host/stamp";
import { type BinaryDownload, clusterDownloads, withLockedRuntimes } from "../../images/downloads";
import type { LockReader } from "../../images/lock";
import { releaseOn } from "../../kubeadm/release";
import { totalSize } from "../../oci/archive";
import { type Blob, contentOf } from "../../oci/content";
import { checkSite, refuseHosts } from "../../resources/check-site";
import type { Run } from "../../run/run";
import type { LocatedSpec } from "../../spec/schema/cluster";
import type { Host } from "../../ssh/host";
import { progress } from "../terminal";
import { refuseUnchecked } from "./restore-checks";
import { imagePlanOf, mirrorOutage, type Outage, requireNoNeedOfMirror } from "./restore-mirror";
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

/** Makes the checks that `pulumi up` makes before it uses the bundle's images, and returns their blobs. */
async function checkImages(spec: LocatedSpec, bundle: Bundle): Promise<Blob[]> {
  const images = mirrorImagesOf((await imagePlanOf(spec)).plan);
  await checkInBundle(bundle, images, spec.publicKeyFile);
  const blobs: Blob[] = [];
  for (const { digest } of images) blobs.push(...(await contentOf(bundle, await bundle.manifest(digest))));
  return blobs;
}

/** Reads what `pulumi up` will install from the bundle. That includes the images only for a blank mirror, or with none. */
async function checkBundle(spec: LocatedSpec, seen: SeenHost[], hasLoss: boolean): Promise<void> {
  const { kubernetesVersion: version } = spec;
  const takers = seen.filter(
    (each) => !stampOf(each) || (isNode(each) && (releaseOn(each.survey) ?? version) !== version),
  );
  const isTaken = ({ name, architecture }: BinaryDownload): boolean =>
    takers.some((each) => each.architecture === architecture && isNode(each) === (name !== "registry"));
  const read = (lock: LockReader): Binary[] =>
    clusterDownloads(withLockedRuntimes(spec, lock.containerd)).flatMap((download) =>
      lock.programs(download).filter(() => isTaken(download)),
    );
  const binaries = fromLock(spec.lock, read, spec.publicKeyFile);
  if (takers.length === 0) return;
  const bundle = await openBundle(spec.bundle);
  if (!hasLoss) return;
  const images = spec.mirror && takers.every(isNode) ? [] : await checkImages(spec, bundle);
  const meter = progress("reading the bundle");
  meter.expect(totalSize(images));
  for (const digest of new Set([...binaries, ...images].map((each) => each.digest)))
    for await (const _ of meter.count(await bundle.open(digest)));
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
