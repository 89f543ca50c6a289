import { API_PORT, hostPort, type Script, sh } from "../base";
import { ADMIN_KUBECONFIG } from "../files/places";
import type { Taint } from "../spec/schema/cluster";

/** The parts of Kubernetes objects that Airlock reads. */
export interface KubeObject<Spec = unknown, Status = unknown> {
  apiVersion?: string;
  kind: string;
  metadata: {
    name: string;
    namespace?: string;
    uid?: string;
    deletionTimestamp?: string;
    ownerReferences?: { apiVersion: string; kind: string; name: string; uid: string }[];
    resourceVersion?: string;
    generation?: number;
    creationTimestamp?: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
  };
  data?: Record<string, string>;
  spec: Spec;
  status?: Status;
}

export interface Condition {
  type: string;
  status: string;
  message?: string;
}

export interface Container {
  name: string;
  image: string;
  imagePullPolicy?: string;
  command?: string[];
  args?: string[];
  volumeMounts?: { name: string; mountPath: string }[];
}

export interface Volume {
  name: string;
  emptyDir?: { medium?: string };
  hostPath?: { path: string };
  persistentVolumeClaim?: { claimName: string };
}

export type NodeObject = KubeObject<
  { podCIDRs?: string[]; taints?: Taint[]; unschedulable?: boolean },
  { conditions?: Condition[]; addresses?: { type: string; address: string }[]; nodeInfo?: { kubeletVersion: string } }
>;

export type Pod = KubeObject<
  { nodeName?: string; containers: Container[]; volumes?: Volume[] },
  {
    phase?: string;
    conditions?: Condition[];
    containerStatuses?: {
      restartCount: number;
      containerID?: string;
      state?: { waiting?: { reason?: string; message?: string }; terminated?: object };
    }[];
  }
>;

export function readyCondition(object: NodeObject | Pod): Condition | undefined {
  return object.status?.conditions?.find(({ type }) => type === "Ready");
}

export function isReady(object: NodeObject | Pod): boolean {
  return readyCondition(object)?.status === "True";
}

/** The scheduler has looked, and found no node. A pod that merely has no node may get one in the next moment. */
export function isUnschedulable({ status }: Pod): boolean {
  return status?.conditions?.some((each) => each.type === "PodScheduled" && each.status === "False") ?? false;
}

export function internalAddress(node: NodeObject): string | undefined {
  return node.status?.addresses?.find(({ type }) => type === "InternalIP")?.address;
}

export const NODES = "/api/v1/nodes";
export const CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps";
export const LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
export const SECRETS = "/api/v1/namespaces/kube-system/secrets";

const COLLECTIONS: Record<string, string> = {
  node: NODES,
  pod: "/api/v1/namespaces/kube-system/pods",
  lease: LEASES,
  secret: SECRETS,
  configmap: CONFIG_MAPS,
};

/** Of `kind/name`, in `kube-system` if the kind has namespaces. By its path, kubectl need not first list the whole API. */
export function pathOf(name: string): string {
  return name.replace(/^\w+/, (kind) => COLLECTIONS[kind.toLowerCase()] ?? kind);
}

/** What the cluster's services consist of, in `kube-system`. */
export const SYSTEM_OBJECTS = [
  "DaemonSet/kube-proxy",
  "Deployment/coredns",
  "Service/kube-dns",
  "ConfigMap/kube-proxy",
  "ConfigMap/coredns",
  "ConfigMap/kubeadm-config",
];

/** Asks a control plane's own API server. The cache folder cannot exist, so that kubectl writes nothing. */
export function kubectl(address: string, seconds: number): Script {
  const server = `https://${hostPort(address, API_PORT)}`;
  return sh`kubectl --kubeconfig ${ADMIN_KUBECONFIG} --server ${server} --request-timeout ${`${seconds}s`} --cache-dir /dev/null/none --namespace kube-system`;
}

/** Several objects as one input of kubectl. */
export const listJson = (items: object[]): string => JSON.stringify({ apiVersion: "v1", kind: "List", items });
