import { catching, Failure, fullName, inParallel, listed, onFailure, parseReference } from "../../base";
import { acceptedDigests } from "../../bundle/mirror-survey";
import { type Finding, isAccepted, type Notice, notice } from "../../drift";
import { repairHost } from "../../host/repair";
import { stageImages } from "../../host/runtime/images";
import { readStamp } from "../../host/stamp";
import { type KnownImage, onNode, preloadsAll } from "../../images/preload";
import type { RunningContainer } from "../../kube/containers";
import { isCore } from "../../kube/containers";
import { Api } from "../../kube/kubectl-api";
import { Refusal, type Registry } from "../../oci/registry/client";
import { clusterView } from "../../run/cluster-view";
import { atMirror, type MirrorLogins } from "../../run/mirror-access";
import { mirrorReader } from "../../run/mirror-reader";
import type { DriftOptions } from "../../run/options";
import type { Observer } from "../../run/run";
import { type SurveyedHost, surveyAll } from "../../run/surveys";
import type { Host } from "../../ssh/host";
import type { NoOutputs, ResourceType, Step } from "../resource-type";
import { needsRepair } from "../resource-type";
import { TYPES } from "../tokens";
import { compareTrust, idleMirrors } from "./idle-mirrors";
import { comparePulled, PlanIndex, readContainers, restartContainer } from "./image-copies";

const PARALLEL_REQUESTS = 8;

/** `staged` says that a node's own resources keep it there. */
type Image = KnownImage & { staged: boolean };

export interface WorkloadInputs {
  cluster: string;
  images: Image[];
  identity: string;
  access: DriftOptions & {
    hosts: Host[];
    controlPlanes: Host[];
    bundle: string;
    passThrough: string[];
    mirror?: MirrorLogins & { fallbacks?: string[]; redirect: Record<string, string[]>; readOnly: boolean };
  };
}

interface World {
  seen: SurveyedHost[];
  unseen: Failure[];
  containers: RunningContainer[];
  /** Names outside the plan that pods use and nothing serves. */
  unserved: string[];
  /** Targets that are wrong at a mirror which we may not write to. The next pull would undo their repair. */
  wrongAtMirror: string[];
  idleMirrors: string[];
}

async function isServed(client: Registry, redirect: Record<string, string[]>, name: string): Promise<boolean> {
  const { host, path, tag = "", digest = tag } = parseReference(name);
  for (const folder of host === new URL(client.origin).host ? [""] : (redirect[host] ?? [])) {
    const repository = client.repository([folder, path].filter(Boolean).join("/"));
    // Many registries answer so for a project that does not exist.
    if (await repository.digestOf(digest).catch(catching(Refusal, () => undefined))) return true;
  }
  return false;
}

function compareOn(
  { images, access }: WorkloadInputs,
  planIndex: PlanIndex<Image>,
  { host, survey }: SurveyedHost,
  containers: RunningContainer[],
): [Image, Finding][] {
  const pairs = (image: Image | undefined, findings: Finding[]): [Image, Finding][] =>
    image && findings.length > 0 && !isKept(image, findings) ? findings.map((each) => [image, each]) : [];
  // A restart would only start the copy that the user has accepted.
  const isKept = (image: Image, [first]: Finding[]): boolean =>
    first?.disturbs !== "nothing" &&
    comparePulled(host.name, image, survey).some((each) => isAccepted(each, access.drift));
  const pulled = images.filter(({ staged }) => !staged && !preloadsAll(survey.runtime));
  return [
    ...pulled.flatMap((image) => pairs(image, comparePulled(host.name, image, survey))),
    ...containers
      .filter(({ node }) => node === host.name)
      .flatMap((each) => pairs(planIndex.find(each.image), planIndex.compare(each, survey))),
  ];
}

function compareAll(inputs: WorkloadInputs, { seen, containers, wrongAtMirror }: World): [Image, Finding][] {
  const planIndex = new PlanIndex(inputs.images);
  return seen
    .flatMap((each) => compareOn(inputs, planIndex, each, containers))
    .filter(([{ target }]) => !wrongAtMirror.includes(target));
}

async function askMirror(inputs: WorkloadInputs, world: World, { run }: Observer): Promise<void> {
  const { mirror, passThrough } = inputs.access;
  const planIndex = new PlanIndex(inputs.images);
  const names = [...new Set(world.containers.flatMap((each) => (isCore(each) ? [] : (fullName(each.image) ?? []))))];
  const foreign = names.filter((name) => !planIndex.find(name) && !passThrough.includes(parseReference(name).host));
  if (!mirror) return void world.unserved.push(...foreign);
  if (foreign.length === 0 && !mirror.readOnly) return;
  const client = await mirrorReader(mirror, run);
  await inParallel(
    foreign,
    PARALLEL_REQUESTS,
    async (name) => (await isServed(client, mirror.redirect, name)) || world.unserved.push(name),
  );
  for (const image of new Set(mirror.readOnly ? compareAll(inputs, world).map(([each]) => each) : [])) {
    const { path, tag = image.digest } = parseReference(image.target);
    if (!acceptedDigests(image).includes((await client.repository(path).digestOf(tag)) ?? ""))
      world.wrongAtMirror.push(image.target);
  }
}

async function repairOn(inputs: WorkloadInputs, world: World, seen: SurveyedHost, step: Step): Promise<void> {
  const { cluster, access } = inputs;
  const { host, survey } = seen;
  const planIndex = new PlanIndex(inputs.images);
  const isDue = ([image, finding]: [Image, Finding]): boolean =>
    !world.wrongAtMirror.includes(image.target) && needsRepair(step, [finding]);
  const dueIn = (containers: RunningContainer[]): [Image, Finding][] =>
    compareOn(inputs, planIndex, seen, containers).filter(isDue);
  const wrong = new Set(dueIn(world.containers).map(([image]) => image));
  if (wrong.size === 0) return;
  const connection = step.run.connect(host);
  const supply = access.mirror ? { login: access.mirror.pull } : { bundle: step.run.bundle(access.bundle) };
  const images = [...wrong].flatMap((image) => onNode(image, survey.architecture));
  await stageImages(connection, undefined, images, supply, survey, step);

  const controlPlanes = access.controlPlanes.map(step.run.connect);
  const mustRestart = (each: RunningContainer): boolean =>
    dueIn([each]).some(([, { disturbs }]) => disturbs !== "nothing");
  if (!world.containers.some(mustRestart)) return;
  const role = readStamp(survey, "member")?.role ?? "worker";
  const maxUnavailable = step.run.roster.maxUnavailable(cluster, host.name) ?? 1;
  const turn = { name: host.name, role, controlPlanes, maxUnavailable };
  await step.run.gate(cluster).pass(turn, step, async () => {
    for (const container of (await readContainers(await Api.await(controlPlanes, step))).filter(mustRestart))
      await restartContainer(connection, survey.runtime, container, controlPlanes, step);
  });
}

function noticeUnserved({ cluster, access }: WorkloadInputs, { unserved, containers }: World): Notice[] {
  return unserved.toSorted().map((name) => {
    const pods = containers
      .filter(({ image }) => fullName(image) === name)
      .map(({ namespace, pod }) => `${namespace}/${pod}`);
    return notice({
      node: cluster,
      target: { kind: "workloadImage", name },
      found: `${access.mirror ? "not served by the mirror" : "not in the bundle"}, so ${listed([...new Set(pods)])} may not start again`,
      wanted: "in the image set",
      fix: "add it to images.extra, or its registry to images.passThrough if nodes can reach that",
    });
  });
}

/** What the cluster's pods run: the copies that nodes have pulled for them, and whether they could be pulled again. */
export const workloads: ResourceType<WorkloadInputs, NoOutputs, World> = {
  type: TYPES.workloads,

  async observe(inputs, look) {
    const { cluster, access } = inputs;
    const [hosts, view] = await Promise.all([surveyAll(access.hosts, look.survey), clusterView(cluster, access, look)]);
    const containers = view instanceof Failure ? [] : view.containers;
    const world: World = { ...hosts, containers: containers ?? [], unserved: [], wrongAtMirror: [], idleMirrors: [] };
    if (!containers)
      world.unseen.push(
        new Failure(
          `${cluster}: its pods were not checked`,
          "the API server did not list them within 15 s",
          "try again",
        ),
      );
    await askMirror(inputs, world, look)
      .catch(atMirror())
      .catch(onFailure((error) => world.unseen.push(error)));
    return { ...world, idleMirrors: await idleMirrors(access, world, look) };
  },

  compare: (inputs, world) => ({
    findings: [
      ...compareAll(inputs, world).map(([, finding]) => finding),
      ...world.seen.flatMap((each) => compareTrust(world.idleMirrors, each)),
    ],
    notices: noticeUnserved(inputs, world),
  }),

  async converge(inputs, world, given) {
    const step = { ...given, startTimeout: given.run.roster.startTimeoutOf(inputs.cluster) };
    await Promise.all(
      world.seen.map(async (each) => {
        await repairOn(inputs, world, each, step);
        const findings = step.applyPolicy(compareTrust(world.idleMirrors, each));
        await repairHost(step.run.connect(each.host), findings, "runtime");
      }),
    );
    return {};
  },
};
