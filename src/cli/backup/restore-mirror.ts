import { type Failure, refusing } from "../../base";
import { isNode, type SeenHost, type Site } from "../../host/checks/site";
import { reachFrom } from "../../host/reach";
import { compareNames } from "../../host/runtime/images";
import type { PinnedImage } from "../../images/lock";
import { onNode } from "../../images/preload";
import { mirrorPlaces, willResolve } from "../../preflight/connections";
import type { ClusterSpec } from "../../spec/schema/cluster";
import type { Shell } from "../../ssh/shell";
import type { StackMachines } from "./stack-machines";

// A restore resets the control planes before `pulumi up` runs, so that run must not find the mirror down and need it.

/** Says so if a node reaches no address of the mirror. `pulumi up` itself starts the registry on a machine that answers. */
export async function mirrorOutage(
  site: Site,
  seen: SeenHost[],
  from: SeenHost,
  connection: Shell,
): Promise<string | undefined> {
  const places = (site.waived.includes("mirror") ? [] : mirrorPlaces(site)).map(({ place }) => place);
  if (places.length === 0 || !seen.every(isNode) || places.some((place) => willResolve(from, place))) return undefined;
  const reach = await reachFrom(connection, places);
  const isDown = places.every((place) => reach.has(place) && reach.get(place) !== "open");
  return isDown ? `${from.host.name} cannot reach the mirror at ${places.join(" or ")}` : undefined;
}

/** The first reason why `pulumi up` cannot build the cluster from what the nodes hold. */
function needOfMirror(
  spec: ClusterSpec,
  plan: PinnedImage[],
  seen: SeenHost[],
  { pushed }: StackMachines,
): string | undefined {
  if (spec.strict) return "strict is set, so pulumi up stops when it cannot check the mirror";
  if (spec.images.pullPolicy === "Always") return "images.pullPolicy is Always, so kubeadm pulls from it";
  const core = plan.filter(({ role }) => role !== "extra" && (role !== "etcd" || !spec.externalEtcd));
  for (const { host, role, survey } of seen) {
    if (!survey.images) return `${host.name} has no running container runtime, and so may have to pull its images`;
    const lacking = core
      .filter(({ nodes }) => nodes === undefined || role === "control-plane")
      .flatMap((image) => onNode(image, survey.architecture))
      .find((image) => compareNames(host.name, image, survey).length > 0);
    if (lacking) return `${host.name} must pull ${lacking.target}`;
  }
  const isPushed = ({ target, digest }: PinnedImage): boolean =>
    pushed?.some((each) => each.target === target && each.digest === digest) ?? true;
  const unpushed = plan.find((image) => !isPushed(image));
  return unpushed && `pulumi up must first look for ${unpushed.target} there`;
}

export function refuseWithoutMirror(
  outage: string,
  spec: ClusterSpec,
  plan: PinnedImage[],
  seen: SeenHost[],
  state: StackMachines,
): Failure[] {
  const need = needOfMirror(spec, plan, seen, state);
  if (!need) return [];
  return refusing(
    `${outage}, so nothing was changed`,
    `the cluster could not be built again without it: ${need}`,
    "bring the mirror back, or put a blank machine in the place of Airlock's own, then run airlock restore again",
  );
}
