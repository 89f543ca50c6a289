import { LineCounter, parseAllDocuments, type ScalarTag } from "yaml";
import { Failure, isTooDeep, isTree, MAX_DEPTH, messageOf, type Tree, valueAt } from "../base";

const MAX_OBJECTS = 5000;

export interface AddonObject extends Tree {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string; annotations?: Record<string, string> };
}

/** Where Kubernetes, which reads YAML 1.1, differs from YAML 1.2: `defaultMode: 0644` and `enabled: yes`. */
const OLD_SCALARS: ScalarTag[] = [
  {
    ...{ tag: "tag:yaml.org,2002:int", default: true, test: /^[-+]?0[0-7]+$/ },
    resolve: (text) => Number.parseInt(text, 8),
  },
  {
    ...{ tag: "tag:yaml.org,2002:bool", default: true, test: /^(y|Y|yes|Yes|YES|on|On|ON|n|N|no|No|NO|off|Off|OFF)$/ },
    resolve: (text) => /^(y|on)/i.test(text),
  },
];

/** Every document that is not empty. No message quotes the text, which may hold a secret. */
export function readDocuments(text: string, place: string): { value: unknown; line: number }[] {
  const lineCounter = new LineCounter();
  const documents = parseAllDocuments(text, {
    ...{ lineCounter, merge: true, uniqueKeys: false, prettyErrors: false, resolveKnownTags: false, logLevel: "error" },
    customTags: (usual) => [...OLD_SCALARS, ...usual],
  });
  return documents.flatMap((document) => {
    const [error] = document.errors;
    const { line } = lineCounter.linePos(error?.pos[0] ?? document.contents?.range[0] ?? 0);
    const refuse = (reason: string): Failure =>
      new Failure(`${place} is not valid YAML`, `line ${line}: ${reason}`, "correct it and try again");
    if (error) throw refuse(error.code.toLowerCase().replaceAll("_", " "));
    let value: unknown;
    try {
      value = document.toJS({ maxAliasCount: 10_000 });
    } catch (fault) {
      throw refuse(messageOf(fault));
    }
    if (isTooDeep(value)) throw refuse(`it is nested more than ${MAX_DEPTH} levels deep`);
    return value === null || (isTree(value) && Object.keys(value).length === 0) ? [] : [{ value, line }];
  });
}

function objectsIn(value: unknown, place: string): AddonObject[] {
  if (isTree(value) && String(value.kind).endsWith("List") && ("items" in value || value.kind === "List")) {
    const items = value.items ?? [];
    if (Array.isArray(items)) return items.flatMap((item, index) => objectsIn(item, `item ${index + 1} of ${place}`));
  }
  const lacking = [["apiVersion"], ["kind"], ["metadata", "name"]].find(
    (path) => typeof valueAt(value, path) !== "string",
  );
  if (!lacking) return [value as AddonObject];
  const fix = valueAt(value, ["metadata", "generateName"]) ? "give it a fixed name" : "correct it, or take it out";
  throw new Failure(`${place} is not a Kubernetes object`, `it has no ${lacking.join(".")}`, fix);
}

/** The objects of a manifest, with each `List` opened. */
export function parseObjects(text: string, place: string): AddonObject[] {
  return readDocuments(text, place).flatMap(({ value, line }) => objectsIn(value, `line ${line} of ${place}`));
}

export const groupOf = ({ apiVersion }: AddonObject): string => apiVersion.replace(/\/?[^/]*$/, "");

export function nameOf({ kind, metadata: { namespace, name } }: AddonObject): string {
  return `${kind} ${namespace ? `${namespace}/` : ""}${name}`;
}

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
    const key = keyOf(placed);
    if (seen.has(key)) throw new Failure(`${place} has ${nameOf(placed)} twice`, undefined, "take one out");
    seen.add(key);
    return placed;
  });
}
