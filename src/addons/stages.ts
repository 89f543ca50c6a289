import { isTree, type Tree, valueAt } from "../base";
import { type AddonObject, definitionOf, hooksOf } from "./objects";

// The order in which an add-on's objects are applied, Helm's hooks included.

/** Pulumi and a repair both apply under this name, so that they never conflict. */
export const FIELD_MANAGER = "airlock";
const MANAGER_ANNOTATION = "pulumi.com/patchFieldManager";
const REVISION_ANNOTATION = "airlock.io/revision";
export const WORKLOADS = /^(Pod|Job|Deployment|DaemonSet|StatefulSet|ReplicaSet|ReplicationController)$/;
const HOLDS_DATA = /^(Namespace|CustomResourceDefinition|PersistentVolume(Claim)?)$/;

const annotation = ({ metadata }: AddonObject, key: string): string | undefined => metadata.annotations?.[key];

/** It finishes and may then be deleted, so its absence is not drift. */
export function runsOnce(object: AddonObject): boolean {
  return object.kind === "Job" || (object.kind === "Pod" && hooksOf(object).length > 0);
}

/** It stays in the cluster when it leaves the program. */
export function isKept(object: AddonObject): boolean {
  return HOLDS_DATA.test(object.kind) || annotation(object, "helm.sh/resource-policy") === "keep";
}

export const isAddonObject = (object: Tree): boolean =>
  valueAt(object, ["metadata", "annotations", MANAGER_ANNOTATION]) === FIELD_MANAGER;

function annotated<T extends Tree>(holder: T, more: Record<string, string>): T {
  const metadata = isTree(holder.metadata) ? holder.metadata : {};
  return { ...holder, metadata: { ...metadata, annotations: { ...(metadata.annotations as Tree), ...more } } };
}

/**
 * Only workloads are waited for. A Service, an Ingress or a claim would wait for what comes after it,
 * or for a load balancer that the site may not have.
 */
export function forPulumi({ status: _status, ...object }: AddonObject, timeout: number): AddonObject {
  const waits = timeout > 0 && (WORKLOADS.test(object.kind) || object.kind === "CustomResourceDefinition");
  return annotated(object as AddonObject, {
    [MANAGER_ANNOTATION]: FIELD_MANAGER,
    "pulumi.com/patchForce": "true",
    ...(object.kind === "Job" && { "pulumi.com/replaceUnready": "true" }),
    ...(!waits && { "pulumi.com/skipAwait": "true" }),
  });
}

/** A Job's pod cannot change, so a new mark in it makes Pulumi run the Job again. */
function forRevision(object: AddonObject, revision: number): AddonObject {
  const mark = { [REVISION_ANNOTATION]: String(revision) };
  if (object.kind === "Pod") return annotated(object, mark);
  const spec = isTree(object.spec) ? object.spec : {};
  return isTree(spec.template) ? { ...object, spec: { ...spec, template: annotated(spec.template, mark) } } : object;
}

function groupedBy(objects: AddonObject[], rank: (object: AddonObject) => number): AddonObject[][] {
  const ranks = [...new Set(objects.map(rank))].sort((a, b) => a - b);
  return ranks.map((wanted) => objects.filter((object) => rank(object) === wanted));
}

/** Each stage waits for the one before. */
export function stagesOf(objects: AddonObject[], revision: number, event: "install" | "upgrade"): AddonObject[][] {
  const definitions = objects.filter(({ kind }) => kind === "CustomResourceDefinition");
  const isBase = ({ kind }: AddonObject): boolean => kind === "Namespace" || kind === "CustomResourceDefinition";
  // An operator's own resources may need its webhook. Another's may be what a workload waits for.
  const rank = (object: AddonObject): number =>
    WORKLOADS.test(object.kind) ? 1 : definitionOf(object, definitions) ? 2 : 0;
  // Objects from an install hook stay after the install, except those that run once.
  const isDue = (object: AddonObject, when: string): boolean =>
    hooksOf(object).includes(`${when}-${event}`) || (!runsOnce(object) && hooksOf(object).includes(`${when}-install`));
  const hooks = (some: AddonObject[]): AddonObject[][] =>
    groupedBy(
      some.map((object) => (runsOnce(object) ? forRevision(object, revision) : object)),
      (object) => Number(annotation(object, "helm.sh/hook-weight")) || 0,
    ).flatMap((alike) => groupedBy(alike, rank));

  const plain = objects.filter((object) => hooksOf(object).length === 0);
  const before = objects.filter((object) => isDue(object, "pre"));
  const after = objects.filter((object) => isDue(object, "post") && !before.includes(object));
  const main = groupedBy(
    plain.filter((object) => !isBase(object)),
    rank,
  );
  return [plain.filter(isBase), ...hooks(before), ...main, ...hooks(after)].filter((stage) => stage.length > 0);
}
