import { isTree, valueAt, whenKnown } from "../../base";
import { checkProfile, withProfile } from "../cis";
import { type Problem, under } from "../problems";
import type { ClusterOptions } from "../schema/cluster";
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

/** Whether the spec has kubelets ask the cluster for their serving certificates. */
export function signsKubelets({ kubelet, kubeletArgs }: Pick<ClusterOptions, "kubelet" | "kubeletArgs">): boolean {
  return String(kubeletArgs["rotate-server-certificates"] ?? kubelet.serverTLSBootstrap) === "true";
}

/** It gives other stacks a great deal, so it must not follow silently from `profile: cis`. */
export function checkPoolApproval(options: ClusterOptions): Problem[] {
  const isUnasked = whenKnown(
    withProfile(options),
    (known) => known.allowPools && !known.poolsApproveCertificates && signsKubelets(known),
  );
  const message =
    "with signed kubelet certificates, a pool's stack must approve them, and could then get one for any name, the API server's included; to accept that, set poolsApproveCertificates: true";
  return isUnasked ? [{ path: ["allowPools"], message }] : [];
}
