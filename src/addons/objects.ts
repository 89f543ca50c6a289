import { Failure, fingerprint, isTree, pick, type Tree, valueAt } from "../base";
import { readDocuments } from "./yaml";

const MAX_OBJECTS = 5000;
const APPLIED_HOOKS = ["pre-install", "pre-upgrade", "post-install", "post-upgrade"];

export interface AddonObject extends Tree {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string; annotations?: Record<string, string> };
}

export function hooksOf({ metadata }: AddonObject): string[] {
  const hooks = metadata.annotations?.["helm.sh/hook"];
  return hooks ? `${hooks}`.split(",").map((hook) => hook.trim().toLowerCase()) : [];
}

/** Hooks for a test, a rollback or a delete are never applied. */
export function isApplied(object: AddonObject): boolean {
  return hooksOf(object).length === 0 || hooksOf(object).some((hook) => APPLIED_HOOKS.includes(hook));
}

/** Helm lets the API server name a hook. Here the ending comes from its content, since Pulumi needs the name first. */
function withHookName(value: unknown): unknown {
  if (!isTree(value) || !isTree(value.metadata) || value.metadata.name) return value;
  const { generateName, ...metadata } = value.metadata;
  if (hooksOf(value as AddonObject).length === 0 || (!generateName && isApplied(value as AddonObject))) return value;
  return {
    ...value,
    metadata: { ...metadata, name: `${String(generateName ?? "").slice(0, 58)}${fingerprint(value).slice(0, 5)}` },
  };
}

/** It is given each object that will be applied, with its place in the source. */
type Check = (object: AddonObject, place: string) => void;

function objectsIn(given: unknown, place: string, check?: Check): AddonObject[] {
  const value = withHookName(given);
  if (isTree(value) && String(value.kind).endsWith("List") && ("items" in value || value.kind === "List")) {
    const items = value.items ?? [];
    // The items of a `ConfigMapList` need not repeat what they are.
    const type = value.kind === "List" ? {} : { apiVersion: value.apiVersion, kind: String(value.kind).slice(0, -4) };
    if (Array.isArray(items))
      return items.flatMap((item, index) =>
        objectsIn(isTree(item) ? { ...type, ...item } : item, `item ${index + 1} of ${place}`, check),
      );
  }
  const lacking = [["apiVersion"], ["kind"], ["metadata", "name"]].find(
    (path) => typeof valueAt(value, path) !== "string",
  );
  if (!lacking) {
    if (isApplied(value as AddonObject)) check?.(value as AddonObject, place);
    return [value as AddonObject];
  }
  const fix = valueAt(value, ["metadata", "generateName"]) ? "give it a fixed name" : "correct it, or take it out";
  throw new Failure(`${place} is not a Kubernetes object`, `it has no ${lacking.join(".")}`, fix);
}

/** The objects of a manifest, with each `List` opened. The lines of what a template renders are those of no file. */
export function parseObjects(text: string, place: string, check?: Check, hasLines: boolean = true): AddonObject[] {
  return readDocuments(text, place).flatMap(({ value, line }) =>
    objectsIn(value, hasLines ? `line ${line} of ${place}` : place, check),
  );
}

export const groupOf = ({ apiVersion }: AddonObject): string => apiVersion.replace(/\/?[^/]*$/, "");

export function nameOf({ kind, metadata: { namespace, name } }: AddonObject): string {
  return `${kind} ${namespace ? `${namespace}/` : ""}${name}`;
}

/** Enough of an object to find it in the cluster. */
export const identityOf = ({ apiVersion, kind, metadata }: AddonObject): AddonObject => ({
  ...{ apiVersion, kind },
  metadata: pick(metadata, "name", "namespace"),
});

/** The same for every version of an object's API. */
export const keyOf = (object: AddonObject): string => `${groupOf(object)} ${nameOf(object)}`.trim();

const CLUSTER_WIDE =
  /^(Namespace|Node|PersistentVolume|ClusterRole(Binding)?|CustomResourceDefinition|APIService|CSI(Driver|Node)|(Storage|Priority|Runtime|Ingress|Device|VolumeAttributes)Class|(Mutating|Validating)(WebhookConfiguration|AdmissionPolicy(Binding)?)|FlowSchema|PriorityLevelConfiguration|ServiceCIDR)$/;

/** The definition among `objects` that an object is an instance of. */
export function definitionOf(object: AddonObject, objects: AddonObject[]): AddonObject | undefined {
  return objects.find(
    ({ kind, spec }) =>
      kind === "CustomResourceDefinition" &&
      valueAt(spec, ["group"]) === groupOf(object) &&
      valueAt(spec, ["names", "kind"]) === object.kind,
  );
}

/** Gives each object its namespace, and refuses duplicates. */
export function placeObjects(objects: AddonObject[], namespace: string, place: string): AddonObject[] {
  if (objects.length === 0) throw new Failure(`${place} holds no object`, undefined, "check its path and its values");
  if (objects.length > MAX_OBJECTS)
    throw new Failure(`${place} holds more than ${MAX_OBJECTS} objects`, undefined, "split it into several add-ons");
  const definitions = objects.filter(({ kind }) => kind === "CustomResourceDefinition");
  const seen = new Set<string>();
  return objects.map((object) => {
    const scope = valueAt(definitionOf(object, definitions), ["spec", "scope"]);
    const { namespace: own, ...metadata } = object.metadata;
    const isWide = scope ? scope === "Cluster" : CLUSTER_WIDE.test(object.kind);
    const placed = { ...object, metadata: isWide ? metadata : { ...metadata, namespace: own || namespace } };
    if (!isApplied(placed)) return placed;
    const key = keyOf(placed);
    if (seen.has(key)) throw new Failure(`${place} has ${nameOf(placed)} twice`, undefined, "take one out");
    seen.add(key);
    return placed;
  });
}
