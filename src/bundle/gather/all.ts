import { doubtsAbout, withAddonImages } from "../../addons/carried";
import type { Rendered } from "../../addons/render";
import { Failure, memo, minorOf, NEWEST_MINOR } from "../../base";
import {
  architecturesOf,
  type BinaryDownload,
  clusterDownloads,
  describeDownload,
  leavesVersionOpen,
  runtimesOf,
  withLockedRuntimes,
} from "../../images/downloads";
import {
  containerdFor,
  type Lock,
  type LockedDownload,
  type LockedFile,
  refuseIdenticalImages,
} from "../../images/lock";
import { planImages, statedArchives } from "../../images/plan";
import { refuseIdleRules } from "../../images/signatures";
import { releaseOf } from "../../images/versions";
import { totalSize } from "../../oci/archive";
import type { Meter } from "../../oci/meter";
import { FIRST_CONTAINERD } from "../../runtime/containerd/driver";
import type { ImagePolicy, LocatedSpec } from "../../spec/schema/cluster";
import { checkContent } from "../content-check";
import { gatherAddon } from "./addon";
import { Attempts } from "./attempts";
import { gatherBinaries } from "./binaries";
import { chooseCrictl, tryCrictl } from "./crictl";
import type { Gathering } from "./download";
import { gatherFile, listedFiles } from "./file";
import { type ResolvedImage, resolveImage, signatureOptions } from "./image";
import { gatherOperatorTools } from "./operator-tools";
import { gatherRelease, ownArchitecture, withEtcdVia } from "./release";
import { type Upstream, Upstreams } from "./upstreams";

async function carryImages(
  gathering: Gathering,
  images: ResolvedImage[],
  attempts: Attempts,
  meter: Meter,
): Promise<void> {
  const { store, note } = gathering;
  meter.expect(totalSize(images.flatMap(({ blobs }) => blobs)));
  const whole = await attempts.each(
    images,
    ({ locked }) => locked.source,
    async ({ locked, blobs, source }) => {
      for (const blob of blobs) await store.fetch(source, blob, `the source of ${locked.source}`);
      return locked;
    },
  );
  // The images of a finished bundle have already passed this check.
  const passed = store.earlier.map((bundle) => bundle.images);
  const fresh = whole.filter(({ source, digest }) => !passed.some((each) => each.get(source) === digest));
  await attempts.each(
    fresh,
    ({ source }) => source,
    async (image) => {
      const fault = (await checkContent([image], () => store, "at its source")).get(image);
      if (fault && image.role !== "extra") throw fault;
      if (fault) note(fault.message);
    },
  );
}

/** The user never wrote an image that the search found, so a failure says where it comes from. */
function withOrigin(source: string, addons: Rendered[]): (error: unknown) => never {
  return (error) => {
    for (const { name, images } of addons) {
      const found = images.find(({ image, how }) => image === source && how === "sure");
      if (!found || !(error instanceof Failure)) continue;
      const fix = `the add-on ${name} names it in ${found.places[0]}; if the site does not need it, list it under that add-on's excludeImages`;
      throw new Failure(error.what, error.reason, [error.fix, fix].filter(Boolean).join("\n"));
    }
    throw error;
  };
}

function incomplete({ complete }: Gathering, { failures }: Attempts): Failure {
  const outcome = complete ? "the bundle is incomplete, and the lock is unchanged" : "the lock is unchanged";
  return new Failure(`${outcome}:\n${[...failures].sort().join("\n")}`);
}

/** With the images of the add-ons and of the mirror itself. */
export function bundledPolicy({ images, mirror }: LocatedSpec, addons: Rendered[]): ImagePolicy {
  const extra = [...images.extra, ...(mirror?.container ? [mirror.container] : [])];
  return withAddonImages({ ...images, extra }, addons);
}

/** Resolves all that a spec needs, and with `complete` puts it into the store. */
export async function gather(
  gathering: Gathering,
  spec: LocatedSpec,
  specFile: string,
  meter: Meter,
): Promise<Omit<Lock, "format">> {
  const attempts = new Attempts();
  const signaturesOf = signatureOptions(spec);
  const upstreams = new Upstreams(spec.upstream, gathering.store);
  const containerd = containerdFor(gathering.lock);
  const packages = clusterDownloads(withLockedRuntimes(spec, containerd));
  const crictl = chooseCrictl(spec, packages, gathering.lock, gathering.isUpdated("crictl"));
  if (crictl.isRequired) packages.push(...crictl.packages);
  const fetchPackage = (wanted: BinaryDownload, using: Gathering = gathering): Promise<LockedDownload> =>
    gatherBinaries(using, wanted, spec.upstream.binaries[wanted.name]);
  const runnable = packages.find(({ name, architecture }) => name === "kubeadm" && architecture === ownArchitecture());
  const binaries: LockedDownload[] = [];
  const fetchKubeadm = async (): Promise<LockedDownload> => {
    const [kubeadm] = packages.splice(packages.indexOf(runnable as BinaryDownload), 1);
    binaries[0] = await fetchPackage(kubeadm as BinaryDownload, { ...gathering, complete: true });
    return binaries[0];
  };
  const [listed] = await attempts.each(
    [spec.kubernetesVersion],
    () => "kubeadm",
    (version) => gatherRelease(gathering, version, runnable && fetchKubeadm),
  );
  // For a version newer than Airlock's table, only kubeadm can list the images.
  if (!listed && minorOf(spec.kubernetesVersion) > NEWEST_MINOR) throw incomplete(gathering, attempts);
  const kubernetes = withEtcdVia(listed ?? releaseOf(spec.kubernetesVersion), gathering.lock, spec);

  const addonFiles: LockedFile[] = [];
  const rendered = await attempts.addons(spec, async (source, earlierApis) => {
    const addon = await gatherAddon(gathering, upstreams, source, {
      kubernetesVersion: spec.kubernetesVersion,
      earlierApis,
    });
    addonFiles.push(addon.file);
    return addon.rendered;
  });
  for (const doubt of doubtsAbout(spec.images, rendered)) gathering.note(`Warning: ${doubt}`);
  const policy = bundledPolicy(spec, rendered);
  const stated = statedArchives(kubernetes, policy);
  const opened = new Map<string, Promise<Upstream>>();
  const upstreamOf = (source: string): Promise<Upstream> =>
    memo(opened, source, () => upstreams.of(source, stated.get(source)));
  const plan = planImages(kubernetes, policy);
  const images = await attempts.each(
    plan,
    ({ source }) => source,
    (image) =>
      resolveImage(
        gathering,
        image,
        architecturesOf(spec),
        () => upstreamOf(image.source),
        signaturesOf(image.source),
      ).catch(withOrigin(image.source, rendered)),
  );
  // An add-on that failed has left its images out of the plan.
  if (spec.signatures && rendered.length === spec.addons.length)
    for (const { message } of refuseIdleRules(spec.signatures, plan)) attempts.failures.add(message);
  const locked = plan.flatMap(({ source }) => images.find((image) => image.locked.source === source)?.locked ?? []);
  for (const { message } of refuseIdenticalImages(locked)) attempts.failures.add(message);
  if (gathering.complete && spec.carry.images) await carryImages(gathering, images, attempts, meter);

  binaries.push(...(await attempts.each(packages, describeDownload, (wanted) => fetchPackage(wanted))));
  const { operator } = spec.carry;
  const files: LockedFile[] = [
    ...addonFiles,
    ...(await attempts.each(
      listedFiles(spec.carry),
      ({ name }) => name,
      (wanted) => gatherFile(gathering, upstreams, wanted),
    )),
    ...(
      await attempts.each(
        operator ? [operator] : [],
        () => "carry.operator",
        (tools) => gatherOperatorTools(gathering, upstreams, spec, tools, specFile),
      )
    ).flat(),
  ];
  if (attempts.failures.size > 0) throw incomplete(gathering, attempts);
  if (!crictl.isRequired) binaries.push(...(await tryCrictl(gathering, crictl)));
  // Recorded only when it matters, so that older locks stay unchanged.
  const isChosen = containerd !== FIRST_CONTAINERD && runtimesOf(spec).some(leavesVersionOpen);
  const isSearched = spec.addons.length > 0 || !gathering.lock || gathering.lock.searchedAddons;
  return {
    kubernetes,
    ...(isSearched && { searchedAddons: true }),
    ...(isChosen && { containerd }),
    carriesImages: spec.carry.images,
    images: locked,
    binaries,
    files,
  };
}
