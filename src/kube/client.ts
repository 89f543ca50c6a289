import type { KubeObject, NodeObject } from "./objects";

/** The Kubernetes API calls that managing a node needs, over SSH or at the endpoint. */
export interface KubeClient {
  /** By `kind/name`, in `kube-system`. */
  get<T extends KubeObject>(name: string): Promise<T | undefined>;
  /** Undefined if there is no such object. */
  read<T>(path: string): Promise<T | undefined>;
  list<T extends KubeObject>(path: string): Promise<T[]>;
  nodes(): Promise<NodeObject[]>;
  /** Returns the API's error, if any. */
  write(verb: "create" | "replace", path: string, object: object): Promise<string | undefined>;
  /** Returns the API's error, if any. */
  patchNode(name: string, patch: object): Promise<string | undefined>;
  /** Does not wait until the object is gone. */
  remove(path: string): Promise<void>;
}

/** One thing to wait for. It names what is still in the way, if anything. */
export type Probe<A = KubeClient> = (api: A) => Promise<string | undefined>;
