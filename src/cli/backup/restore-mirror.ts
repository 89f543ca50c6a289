import { withAddonImages } from "../../addons/carried";
import { Failure, isAt } from "../../base";
import { readAddons } from "../../bundle/addons";
import { fromLock, lockedPlan } from "../../bundle/lock-file";
import { type MirrorImage, mirrorImagesOf } from "../../bundle/mirror-survey";
import { isNode, type SeenHost, type Site } from "../../host/checks/site";
import { reachFrom } from "../../host/reach";
import { compareNames } from "../../host/runtime/images";
import type { PinnedImage } from "../../images/lock";
import { type CoreImages, coreImages } from "../../images/plan";
import { nodeImages } from "../../images/preload";
import { mirrorPlaces, willResolve } from "../../preflight/connections";
import { pullUrlsOf } from "../../render/registry";
import { RUNTIMES } from "../../runtime/drivers";
import type { Architecture, ClusterSpec, LocatedSpec } from "../../spec/schema/cluster";
import type { Shell } from "../../ssh/shell";
import type { StackMachines } from "./stack-machines";

// A restore resets the control planes before `pulumi up` runs, so that run must not find the mirror down and need it.

export interface Outage {
  what: string;
  /** Whether the nodes can pull from none of the mirror's addresses. */
  isTotal: boolean;
}

/** What `pulumi up` will work from. */
interface Rebuild extends Pick<StackMachines, "pushed"> {
  spec: ClusterSpec;
  plan: PinnedImage[];
  core: Pick<CoreImages, "kubeadmPullPolicy" | "bootPullPolicy">;
  seen: SeenHost[];
}

type Need = [cause: string, otherFix?: string] | undefined;

/** A machine of Airlock's own mirror that answers over SSH is not down, since `pulumi up` repairs its registry. */
export async function mirrorOutage(
  site: Site,
  seen: SeenHost[],
  from: SeenHost,
  connection: Shell,
): Promise<Outage | undefined> {
  const all = site.waived.includes("mirror") ? [] : mirrorPlaces(site);
  const unseen = all.filter((place) => !seen.some((each) => !isNode(each) && isAt(place, each.host.address)));
  const reach = await reachFrom(connection, unseen);
  const closed = unseen.filter((place) => (reach.get(place) ?? "open") !== "open" && !willResolve(from, place));
  const isTotal = closed.length === all.length;
  if (closed.length > 0)
    return { what: `${from.host.name} cannot reach the mirror at ${closed.join(" or ")}`, isTotal };
  return site.mirror?.isOurs && unseen.length > 0
    ? { what: `the machine of the mirror at ${unseen.join(" and ")} cannot be reached over SSH`, isTotal }
    : undefined;
}

/** Any change in the images updates every address of the mirror, and the nodes wait for that. */
function needToPush({ plan, pushed }: Rebuild): Need {
  const idOf = (images: MirrorImage[]): string => String(images.map((each) => `${each.target} ${each.digest}`).sort());
  if (!pushed || pushed.map(idOf).includes(idOf(mirrorImagesOf(plan)))) return undefined;
  return pushed.length === 0
    ? ["the stack has no record of the mirror's images, so pulumi up must check them"]
    : ["the spec's images differ from those of the last pulumi up", "take that change out of the spec for now"];
}

function needToPull({ spec, plan, core, seen }: Rebuild): Need {
  for (const { host, role, architecture, runtime, survey } of seen) {
    const kind = runtime?.kind ?? survey.runtime;
    const pullsAtInit = core.kubeadmPullPolicy === "Always" && RUNTIMES[kind].images.keepsLogin;
    if (role === "control-plane" && (pullsAtInit || core.bootPullPolicy === "Always"))
      return [`images.pullPolicy is Always, so ${host.name} must pull its images again`];
    if (!survey.images)
      return [`${host.name} has no container runtime that lists its images`, "start its runtime, if it has one"];
    const preloading = { plan, pullPolicy: spec.images.pullPolicy, hasMirror: true, runtime: kind };
    const lacking = ([undefined, role === "worker" ? "workers" : "controlPlanes"] as const)
      .flatMap((nodes) => nodeImages(preloading, nodes, architecture as Architecture))
      .find((image) => compareNames(host.name, image, survey).length > 0);
    if (lacking) return [`${host.name} must pull ${lacking.target}`];
  }
  return undefined;
}

/** A control plane that was reset counts as a new machine. With replicas, the check is only a warning. */
function needToPassCheck({ spec: { mirror } }: Rebuild): Need {
  return mirror?.url && !mirror.replicas?.length
    ? [
        'pulumi up would stop at the host check "mirror"',
        "add mirror to ignoreHostChecks, as the nodes hold their images",
      ]
    : undefined;
}

/** The first reason why `pulumi up` would fail during this outage. */
export function needOfMirror({ isTotal }: Outage, rebuild: Rebuild): Need {
  if (rebuild.spec.strict) return ["strict is set, so pulumi up stops when it cannot check the mirror"];
  return (isTotal ? needToPull(rebuild) : undefined) ?? needToPush(rebuild) ?? needToPassCheck(rebuild);
}

export async function requireNoNeedOfMirror(
  outage: Outage,
  spec: LocatedSpec,
  seen: SeenHost[],
  { pushed }: StackMachines,
): Promise<void> {
  const policy = withAddonImages(spec.images, await readAddons(spec.addons, spec));
  const release = fromLock(spec.lock, (lock) => lock.release(spec.kubernetesVersion));
  const [plan, core] = [lockedPlan(spec, policy), coreImages(release, policy, pullUrlsOf(spec.mirror)[0])];
  const [cause, otherFix] = needOfMirror(outage, { spec, plan, core, seen, pushed }) ?? [];
  if (!cause) return;
  const blank = !spec.mirror?.url && "put a blank machine at its address";
  throw new Failure(
    `${outage.what}, so nothing was changed`,
    `the cluster could not be built again without it: ${cause}`,
    `${["bring the mirror back", blank, otherFix].filter(Boolean).join("; or ")}. Then run airlock restore again`,
  );
}
