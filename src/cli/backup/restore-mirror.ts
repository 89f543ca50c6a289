import { withAddonImages } from "../../addons/carried";
import { Failure, formatReference, isAt, lastLines, listed, parseReference, refusing, sh } from "../../base";
import { readAddons } from "../../bundle/addons";
import { fromLock, lockedPlan } from "../../bundle/lock-file";
import { isNode, type SeenHost, type Site } from "../../host/checks/site";
import { reachFrom } from "../../host/reach";
import { compareNames } from "../../host/runtime/images";
import type { PinnedImage } from "../../images/lock";
import { type CoreImages, coreImages } from "../../images/plan";
import { nodeImages } from "../../images/preload";
import { mirrorPlaces, willResolve } from "../../preflight/connections";
import { containerName, pullUrlsOf } from "../../render/registry";
import { TYPES } from "../../resources/tokens";
import { RUNTIMES } from "../../runtime/drivers";
import type { Architecture, ClusterSpec, ImagePolicy, LocatedSpec } from "../../spec/schema/cluster";
import type { Host } from "../../ssh/host";
import type { Shell } from "../../ssh/shell";
import { type Preview, previewOf } from "../pulumi";
import type { StateResource } from "../stack-state";
import { note } from "../terminal";
import type { StackMachines } from "./stack-machines";

// A restore resets the control planes before `pulumi up` runs, so that run must not find the mirror down and need it.

export interface Outage {
  what: string;
  /** As `host:port`. */
  places: string[];
  /** Whether the nodes can pull from none of the mirror's addresses. */
  isTotal: boolean;
}

/** What `pulumi up` will work from. */
interface Rebuild {
  spec: ClusterSpec;
  plan: PinnedImage[];
  core: Pick<CoreImages, "kubeadmPullPolicy" | "bootPullPolicy">;
  seen: SeenHost[];
}

type Need = [cause: string, otherFix?: string] | undefined;

const TAKE_BACK = "take your latest changes to the mirror or the images out of the spec for now";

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
  const places = site.mirror?.isOurs ? unseen : closed;
  if (places.length === 0) return undefined;
  const what =
    closed.length > 0
      ? `${from.host.name} cannot reach the mirror at ${closed.join(" or ")}`
      : `the machine of the mirror at ${places.join(" and ")} cannot be reached over SSH`;
  return { what, places, isTotal };
}

/** The mirror's containers that the state lists on `host`. Those of a former host are replaced, and so do not count. */
export function containersOn({ address }: Host, { resources, containers }: StackMachines): string[] {
  const isRecorded = resources.some(({ type, inputs }) => type === TYPES.registryImage && inputs.address === address);
  return (["pull", "push"] as const).map(containerName).filter((name) => isRecorded && containers.includes(name));
}

/** Pulumi's Docker provider starts no container that the state lists already. `recorded` are those that it lists. */
export async function refuseStoppedContainers(connection: Shell, recorded: string[]): Promise<Failure[]> {
  const { code, stdout, stderr } = await connection.attempt(sh`docker ps --format '{{.Names}}'`);
  const refuse = (cause: string, fix: string): Failure[] =>
    refusing(
      `${connection.name}: pulumi up could not start the mirror, so nothing was changed`,
      cause,
      `${fix}. Then run airlock restore again`,
    );
  if (code !== 0)
    return refuse(`its Docker does not answer: ${lastLines(stderr, 3)}`, "install and start Docker there");
  const stopped = recorded.filter((name) => !stdout.split("\n").includes(name));
  const waiver = stopped.includes(containerName("pull"))
    ? ""
    : "; or, if pulumi up has no image to push, add mirror to ignoreHostChecks";
  return stopped.length === 0
    ? []
    : refuse(
        `the stack records ${listed(stopped)}, which Docker is not running`,
        `use \`docker start\` there; or, for a container that is gone, run pulumi refresh${waiver}`,
      );
}

/** The resources that work on a mirror, and those that their inputs come from. */
const AT_MIRROR: string[] = [TYPES.registry, TYPES.registryCheck, TYPES.mirrorImages, TYPES.builtImage];
const FOR_MIRROR: string[] = [TYPES.mirrorCredentials, TYPES.replicaCertificate];

function isAtPlace({ type, inputs }: StateResource, place: string): boolean {
  const { host, url } = (inputs.access ?? {}) as { host?: Host; url?: string };
  const address = url ? new URL(url).hostname.replace(/^\[|\]$/g, "") : host?.address;
  return AT_MIRROR.includes(type) && address !== undefined && isAt(place, address);
}

/** The nodes wait for the mirror's resources. Only Pulumi can tell whether the program would change one. */
export async function needToChange(
  { places }: Outage,
  resources: StateResource[],
  preview: (urns: string[]) => Promise<Preview>,
): Promise<Need> {
  if (places.some((place) => !resources.some((each) => isAtPlace(each, place))))
    return ["the stack has no record of it, so pulumi up must set it up", "select the stack that has this cluster"];
  const targets = resources.filter(({ type }) => [...AT_MIRROR, ...FOR_MIRROR].includes(type));
  const { steps = [], diagnostics = [] } = await preview(targets.map(({ urn }) => urn));
  const credentials = targets.filter(({ type }) => FOR_MIRROR.includes(type)).map(({ urn }) => urn);
  const mayRenew = steps.some(({ urn, op }) => op !== "same" && credentials.includes(urn));
  const fix = mayRenew
    ? `${TAKE_BACK}; or, if its certificate is due but has not expired, lower certificates.renewWithinDays`
    : TAKE_BACK;
  for (const { urn } of resources.filter((each) => places.some((place) => isAtPlace(each, place)))) {
    const step = steps.find((each) => each.urn === urn);
    const error = diagnostics.find(({ severity }) => severity === "error")?.message.trim();
    if (!step) return [`the preview did not get as far as the mirror${error ? `: ${error}` : ""}`, "correct that"];
    const changes = step.diffReasons ? ` (${step.diffReasons.join(", ")})` : "";
    if (step.op !== "same") return [`pulumi up would ${step.op} ${urn.split("::").at(-1)}${changes}`, fix];
  }
  return undefined;
}

/** A preview of the state's resources says nothing of one that is still to be created. */
export function needToPush({ fromDocker }: ImagePolicy, resources: StateResource[]): Need {
  const pushed = resources.filter(({ type }) => type === TYPES.builtImage);
  const fresh = fromDocker
    .map(({ image }) => formatReference(parseReference(image)))
    .find((source) => !pushed.some(({ urn }) => urn.endsWith(`-${source}`)));
  return fresh ? [`pulumi up must push ${fresh} from Docker`, TAKE_BACK] : undefined;
}

function needToPull({ spec, plan, core, seen }: Rebuild): Need {
  for (const { host, role, architecture, runtime, survey } of seen) {
    const kind = runtime?.kind ?? survey.runtime;
    const pullsAtInit = core.kubeadmPullPolicy === "Always" && RUNTIMES[kind].images.keepsLogin;
    if (role === "control-plane" && (pullsAtInit || core.bootPullPolicy === "Always"))
      return [
        `images.pullPolicy is Always, so ${host.name} must pull its images again`,
        "set it to IfNotPresent for now",
      ];
    if (!survey.images)
      return [`${host.name} has no container runtime that lists its images`, "start its runtime, if it has one"];
    const preloading = { plan, pullPolicy: spec.images.pullPolicy, hasMirror: true, runtime: kind };
    const lacking = ([undefined, role === "worker" ? "workers" : "controlPlanes"] as const)
      .flatMap((nodes) => nodeImages(preloading, nodes, architecture as Architecture))
      .find((image) => compareNames(host.name, image, survey).length > 0);
    if (lacking) return [`${host.name} must pull ${lacking.target}`, TAKE_BACK];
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
export async function needOfMirror({ isTotal }: Outage, rebuild: Rebuild, change: () => Promise<Need>): Promise<Need> {
  if (rebuild.spec.mirror?.container)
    return ["it runs in containers, and Pulumi's Docker provider must reach their host"];
  if (rebuild.spec.strict)
    return ["strict is set, so pulumi up stops when it cannot check the mirror", "set strict: false for now"];
  return (isTotal ? needToPull(rebuild) : undefined) ?? (await change()) ?? needToPassCheck(rebuild);
}

export async function imagePlanOf(spec: LocatedSpec): Promise<{ policy: ImagePolicy; plan: PinnedImage[] }> {
  const policy = withAddonImages(spec.images, await readAddons(spec.addons, spec));
  return { policy, plan: lockedPlan(spec, policy) };
}

export async function requireNoNeedOfMirror(
  outage: Outage,
  spec: LocatedSpec,
  seen: SeenHost[],
  { stack, resources }: StackMachines,
  flags: { cwd: string; stack?: string },
): Promise<void> {
  const { policy, plan } = await imagePlanOf(spec);
  const release = fromLock(spec.lock, (lock) => lock.release(spec.kubernetesVersion));
  const core = coreImages(release, policy, pullUrlsOf(spec.mirror)[0]);
  const change = async (): Promise<Need> => {
    if (stack)
      return (await needToChange(outage, resources, (urns) => previewOf(urns, flags))) ?? needToPush(policy, resources);
    note("With no stack, it was not checked whether pulumi up would change the mirror, which is down.");
    return undefined;
  };
  const [cause, otherFix] = (await needOfMirror(outage, { spec, plan, core, seen }, change)) ?? [];
  if (!cause) return;
  const blank =
    !spec.mirror?.url && `put a blank machine${spec.mirror?.container ? " with Docker" : ""} at its address`;
  throw new Failure(
    `${outage.what}, so nothing was changed`,
    `the cluster could not be built again without it: ${cause}`,
    `${["bring the mirror back", blank, otherFix].filter(Boolean).join("; or ")}. Then run airlock restore again`,
  );
}
