import { type Failure, listed, refusing } from "../base";
import type { KubeClient } from "./client";
import { isStaticOrDaemonSet, nameOfPod, ownerOf, podsOn } from "./drain";
import type { KubeObject, NodeObject, Pod } from "./objects";

// What is lost with a node.

interface Requirement {
  key: string;
  operator: string;
  values?: string[];
}

export type PersistentVolume = KubeObject<{
  claimRef?: { namespace: string; name: string };
  hostPath?: unknown;
  nodeAffinity?: {
    required?: { nodeSelectorTerms: { matchExpressions?: Requirement[]; matchFields?: Requirement[] }[] };
  };
}>;

export interface LocalData {
  node: string;
  /** Persistent volumes that no node which stays can reach. */
  volumes: string[];
  /** Pods with no controller. */
  lonePods: string[];
  /** Pods with data in an `emptyDir` or under a `hostPath`. */
  scratch: string[];
}

function meets(value: string | undefined, { operator, values = [] }: Requirement): boolean {
  if (operator.endsWith("Exist") || operator === "Exists") return (value !== undefined) === (operator === "Exists");
  return values.includes(value ?? "\0") !== (operator === "NotIn");
}

function reaches({ metadata }: NodeObject, { spec }: PersistentVolume): boolean {
  return (spec.nodeAffinity?.required?.nodeSelectorTerms ?? []).some(
    ({ matchExpressions = [], matchFields = [] }) =>
      matchExpressions.every((each) => meets(metadata.labels?.[each.key], each)) &&
      matchFields.every((each) => meets(metadata.name, each)),
  );
}

export function localDataOf(
  node: NodeObject,
  staying: NodeObject[],
  all: Pod[],
  volumes: PersistentVolume[],
): LocalData {
  const pods = all.filter((pod) => !isStaticOrDaemonSet(pod));
  const claimOf = ({ spec: { claimRef } }: PersistentVolume): string | undefined =>
    claimRef && `${claimRef.namespace}/${claimRef.name}`;
  const claims = all.flatMap(({ metadata, spec }) =>
    (spec.volumes ?? []).map((each) => `${metadata.namespace}/${each.persistentVolumeClaim?.claimName}`),
  );
  // A hostPath volume often names no node, and then lies where its pod runs.
  const isLocal = (volume: PersistentVolume): boolean =>
    (reaches(node, volume) && !staying.some((other) => reaches(other, volume))) ||
    (volume.spec.hostPath !== undefined && claims.includes(claimOf(volume) ?? ""));
  return {
    node: node.metadata.name,
    volumes: volumes.filter(isLocal).map((each) => `${each.metadata.name} (${claimOf(each) ?? "not claimed"})`),
    lonePods: pods.filter((pod) => !ownerOf(pod)).map(nameOfPod),
    scratch: pods.filter(({ spec }) => spec.volumes?.some((each) => each.emptyDir || each.hostPath)).map(nameOfPod),
  };
}

export async function readLocalData(
  api: KubeClient,
  leaving: NodeObject[],
  staying: NodeObject[],
): Promise<LocalData[]> {
  const volumes = await api.list<PersistentVolume>("/api/v1/persistentvolumes");
  return Promise.all(
    leaving.map(async (node) => localDataOf(node, staying, await podsOn(api, node.metadata.name), volumes)),
  );
}

export function describeLosses({ node, volumes, lonePods, scratch }: LocalData, isForgotten: boolean): string {
  const losses = Object.entries({
    "local volumes": volumes,
    "unmanaged pods": lonePods,
    "the emptyDir and hostPath data of": scratch,
  }).flatMap(([what, names]) => (names.length > 0 ? `\n  lost: ${what} ${listed(names)}` : []));
  const machine = isForgotten ? "is forgotten, so Airlock does not reset it" : "is reset";
  return `${node} leaves the cluster, and its machine ${machine}${losses.join("") || "\n  lost: nothing"}`;
}

export function refuseLoss({ node, volumes }: LocalData, consent: string[]): Failure[] {
  if (volumes.length === 0 || consent.includes(node)) return [];
  return refusing(
    `${node}: not removed, as it holds local volumes`,
    listed(volumes),
    `move their data and delete them, or give them up with discardVolumesOn: [${node}]`,
  );
}
