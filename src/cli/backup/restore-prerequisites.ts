import { failIfAny, parseReference } from "../../base";
import { type Bundle, openBundle } from "../../bundle/bundle";
import { fromLock } from "../../bundle/lock-file";
import { checkInBundle } from "../../bundle/mirror-fill";
import { mirrorImagesOf } from "../../bundle/mirror-survey";
import { applyPolicy } from "../../drift";
import type { Binary } from "../../files/managed";
import { isNode, type SeenHost, type Site } from "../../host/checks/site";
import { packagesToInstall } from "../../host/packages/install";
import { registryImages } from "../../host/runtime/registry-image";
import { readStamp, refuseOtherStack, type Stamp } from "../../host/stamp";
import { type BinaryDownload, clusterDownloads, withLockedRuntimes } from "../../images/downloads";
import type { LockReader, SystemPackage } from "../../images/lock";
import { registryImageIn } from "../../images/preload";
import { releaseOn } from "../../kubeadm/release";
import { totalSize } from "../../oci/archive";
import { type Blob, contentOf } from "../../oci/content";
import { checkSite, refuseHosts } from "../../resources/check-site";
import { type ImageCheckInputs, uncheckedImages } from "../../resources/mirror/image-check";
import { TYPES } from "../../resources/tokens";
import type { Run } from "../../run/run";
import type { Architecture, DriftPolicy, LocatedSpec } from "../../spec/schema/cluster";
import type { Host } from "../../ssh/host";
import type { StateResource } from "../stack-state";
import { progress } from "../terminal";
import { refuseUnchecked } from "./restore-checks";
import {
  containersOn,
  imagePlanOf,
  mirrorOutage,
  type Outage,
  refuseStoppedContainers,
  requireNoNeedOfMirror,
} from "./restore-mirror";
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
async function checkImages(spec: LocatedSpec, bundle: Bundle, resources: StateResource[]): Promise<Blob[]> {
  const images = mirrorImagesOf((await imagePlanOf(spec)).plan);
  const checked = resources.flatMap(({ type, inputs }) =>
    type === TYPES.imageCheck && !spec.mirror ? (inputs as unknown as ImageCheckInputs).images : [],
  );
  const fresh = uncheckedImages(images, checked);
  if (fresh.length > 0) await checkInBundle(bundle, fresh, spec.publicKeyFile);
  const blobs: Blob[] = [];
  for (const { digest, sourceDigest, target } of images) {
    blobs.push(...(await contentOf(bundle, await bundle.manifest(digest))));
    // The mirror's tag gets the original index.
    if (spec.mirror && parseReference(target).tag) blobs.push((await bundle.manifest(sourceDigest)).descriptor);
  }
  return blobs;
}

/** For a mirror in containers, on a blank machine. */
async function registryImageOf(spec: LocatedSpec, bundle: Bundle, { architecture }: SeenHost): Promise<Blob[]> {
  const name = spec.mirror?.container?.image;
  if (!name) return [];
  const { digest } = fromLock(spec.lock, (lock) => registryImageIn(lock, name, architecture as Architecture));
  return contentOf(bundle, await bundle.manifest(digest));
}

/** `pulumi up` holds nothing back on a machine that it sets up for the first time. */
export function packagesNeededBy(seen: SeenHost, policy: DriftPolicy): SystemPackage[] {
  return packagesToInstall(seen.host.name, seen.packages, seen.survey, {
    applyPolicy: (findings) => (stampOf(seen) ? applyPolicy(findings, policy) : findings),
  });
}

/** Reads what `pulumi up` will install from the bundle. That includes the images only for a blank mirror, or with none. */
async function checkBundle(spec: LocatedSpec, seen: SeenHost[], { state, hasLoss }: Situation): Promise<void> {
  const { kubernetesVersion: version } = spec;
  // A Docker that has lost the registry's image has probably lost its volume too.
  const isIncomplete = (each: SeenHost): boolean =>
    isNode(each)
      ? (releaseOn(each.survey) ?? version) !== version
      : spec.mirror?.container !== undefined && registryImages.of(each.survey)?.length === 0;
  const takers = seen.filter((each) => !stampOf(each) || isIncomplete(each));
  const isTaken = ({ name, architecture }: BinaryDownload): boolean =>
    takers.some((each) => each.architecture === architecture && isNode(each) === (name !== "registry"));
  const read = (lock: LockReader): Binary[] =>
    clusterDownloads(withLockedRuntimes(spec, lock.containerd)).flatMap((download) =>
      lock.programs(download).filter(() => isTaken(download)),
    );
  const binaries = fromLock(spec.lock, read, spec.publicKeyFile);
  const packages = seen.flatMap((each) => packagesNeededBy(each, spec.drift));
  if (takers.length === 0 && packages.length === 0) return;
  const bundle = await openBundle(spec.bundle);
  if (!hasLoss) return;
  const blankMirrors = takers.filter((each) => !isNode(each));
  const needsImages = (spec.mirror ? blankMirrors : takers).length > 0;
  const images = needsImages ? await checkImages(spec, bundle, state.resources) : [];
  for (const each of blankMirrors) images.push(...(await registryImageOf(spec, bundle, each)));
  const meter = progress("reading the bundle");
  meter.expect(totalSize(images));
  for (const digest of new Set([...binaries, ...packages, ...images].map((each) => each.digest)))
    for await (const _ of meter.count(await bundle.open(digest)));
}

/** Returns an outage of the mirror that the restore can do without. */
export async function checkPrerequisites(
  spec: LocatedSpec,
  site: Site,
  situation: Situation,
  run: Run,
): Promise<Outage | undefined> {
  const { first, state, flags } = situation;
  const checked = await checkSite(site, run.firstObserver(), false);
  const { seen, unseen } = checked;
  const { stack, machines } = state;
  failIfAny([
    ...seen.flatMap((each) => (stack ? refuseOtherStack(each.host.name, stampOf(each), stack, spec.adopt) : [])),
    ...refuseHosts(checked),
    ...(machines.length > 0 ? refuseUnchecked(spec, unseen) : []),
  ]);
  const checksContainers = spec.mirror?.container && !site.waived.includes("mirror");
  for (const { host } of checksContainers ? seen.filter((each) => !isNode(each)) : [])
    failIfAny(await refuseStoppedContainers(run.connect(host), containersOn(host, state)));
  await checkBundle(spec, seen, situation);
  const from = seen.find((each) => isNode(each) && each.host.name === first.name) as SeenHost;
  const outage = await mirrorOutage(site, seen, from, run.connect(first));
  if (outage) await requireNoNeedOfMirror(outage, spec, seen, state, flags);
  return outage;
}
