import { isTree, valueAt } from "../../base";
import { checkProfile } from "../cis";
import { type Problem, under } from "../problems";
import { rule } from "./rule";

export const OWNED_SETTINGS = {
  kubelet: ["apiVersion", "kind", "cgroupDriver", "containerRuntimeEndpoint", "staticPodPath", "clusterDomain"],
  kubeProxy: ["apiVersion", "kind", "clusterCIDR", "hostnameOverride"],
};

export function refuseOwned(key: keyof typeof OWNED_SETTINGS, settings: unknown): Problem[] {
  return OWNED_SETTINGS[key].flatMap((owned) =>
    rule([key, owned], [], () => valueAt(settings, [owned]) !== undefined && "Airlock sets this; remove it"),
  );
}

/** Of a pool's or a node's `kubelet`. `cluster` is whatever has the cluster's `apiServer` and `profile`, if that is known. */
export function checkOwnKubelet(kubelet: unknown, cluster: unknown): Problem[] {
  const isVerified = valueAt(cluster, ["apiServer", "extraArgs", "kubelet-certificate-authority"]) !== undefined;
  const asks = valueAt(kubelet, ["serverTLSBootstrap"]);
  const signsItself = (asks === false || asks === null) && !valueAt(kubelet, ["tlsCertFile"]);
  const message =
    "the API server verifies kubelets, and would refuse a certificate that this one signs itself; remove it";
  return [
    ...refuseOwned("kubelet", kubelet),
    ...(isTree(cluster) ? checkProfile(cluster, { kubelet }) : []),
    ...rule(["kubelet", "serverTLSBootstrap"], [], () => isVerified && signsItself && message),
  ];
}

export function checkNodeKubelets(key: string, nodes: unknown, cluster: unknown): Problem[] {
  return (Array.isArray(nodes) ? nodes : []).flatMap((node, index) =>
    under([key, index], checkOwnKubelet(valueAt(node, ["kubelet"]), cluster)),
  );
}
