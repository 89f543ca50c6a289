import { fieldOf, ifKnown, type Login } from "../base";

/** A mirror, in the form of the `mirror` of another cluster or the arguments of a `MirrorRegistry`. */
export interface MirrorAccess extends Shared {
  url: string;
  pushUrl?: string;
  ca?: string;
  pull?: Login;
  push?: Login;
  readOnly?: boolean;
  claims?: string;
  /** The mirror's further machines, if it has several. */
  replicas?: { url: string; pushUrl?: string }[];
}

export interface Shared {
  sharedFormat: 1;
}

export type Replica = { url: string; pushUrl: string };

export const replicasOf = ({ replicas = [] }: Pick<MirrorAccess, "replicas">): Replica[] =>
  ifKnown(replicas, () => replicas.map(({ url, pushUrl = url }) => ({ url, pushUrl })));

/** Absent for a mirror on one machine, so that its nodes' inputs stay as they are. */
export const fallbacksOf = ({ replicas }: { replicas: Replica[] }): string[] | undefined =>
  ifKnown(fieldOf(replicas, "length"), () => (replicas.length > 0 ? replicas.map(({ url }) => url) : undefined));

export const pullReplicas = (mirror: { replicas: Replica[] }): MirrorAccess["replicas"] =>
  ifKnown(mirror.replicas, () => fallbacksOf(mirror)?.map((url) => ({ url })));
