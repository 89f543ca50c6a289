import type { Shell } from "../ssh/shell";
import { Api, type ApiOf, type ApiRoute, answersReady } from "./kubectl-api";
import { CONFIG_MAPS } from "./objects";

/** `kubeadm init` makes both, and an API server makes neither. */
export const MADE_BY_KUBEADM = [
  `${CONFIG_MAPS}/kubeadm-config`,
  "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/kubeadm:cluster-admins",
];

/** Without its data, an API server also forgets that admin.conf may read anything. */
export async function servesEmptyCluster(controlPlane: Shell): Promise<boolean> {
  for (const path of MADE_BY_KUBEADM) {
    const { stderr } = await new Api(controlPlane).attempt(["get", "--request-timeout=5s", "--raw", path]);
    if (!/\((NotFound|Forbidden)\)/.test(stderr)) return false;
  }
  return answersReady(controlPlane);
}

/** Not the opposite of `servesEmptyCluster`: of a server that is starting or stopping, neither is known. */
export async function servesOwnData(api: Api): Promise<boolean> {
  return (await api.attempt(["get", "--request-timeout=5s", "--raw", `${CONFIG_MAPS}/kubeadm-config`])).code === 0;
}

/** Undefined if the API is down or empty, which the control plane's next step may repair. */
export async function findClusterApi<D extends ApiRoute>(controlPlanes: D[]): Promise<ApiOf<D> | undefined> {
  const api = await Api.find(controlPlanes).catch(() => undefined);
  return api instanceof Api && (await servesEmptyCluster(api.connection)) ? undefined : api;
}
