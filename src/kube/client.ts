import type { KubeObject, NodeObject } from "./objects";

/** What a node's life needs of the Kubernetes API, whether it is reached over SSH or at its endpoint. */
export interface KubeClient {
  /** By `kind/name`, in `kube-system`. */
  get<T extends KubeObject>(name: string): Promise<T | undefined>;
  /** Nothing, if the API says that there is no such object. */
  read<T>(path: string): Promise<T | undefined>;
  list<T extends KubeObject>(path: string): Promise<T[]>;
  nodes(): Promise<NodeObject[]>;
  /** Gives the API's refusal, if any. */
  write(verb: "create" | "replace", path: string, object: object): Promise<string | undefined>;
  /** Gives the API's refusal, if any. */
  patchNode(name: string, patch: object): Promise<string | undefined>;
  /** It does not wait for the object to go. */
  remove(path: string): Promise<void>;
}

/** One thing to wait for. It names what is still in the way, if anything. */
export type Probe<A = KubeClient> = (api: A) => Promise<string | undefined>;
