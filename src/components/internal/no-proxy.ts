import { endpointOf, hostIn, ifKnown, isUnknown, rangesOf } from "../../base";
import type { ClusterSpec, RuntimeSpec } from "../../spec/schema/cluster";

/** CNI plugins inherit the runtime's proxy, and call the API server. Workers are left out, so that a new one restarts no other. */
export function exemptingCluster(runtime: RuntimeSpec, spec: ClusterSpec): RuntimeSpec {
  const { network, endpoint, virtualAddress, controlPlanes } = spec;
  const { proxy } = runtime;
  if (isUnknown(runtime) || !proxy) return runtime;
  const server = endpoint ?? virtualAddress ?? controlPlanes[0]?.address ?? "";
  const exempting = ifKnown([proxy, network, server], () => {
    const host = hostIn(endpointOf(server, ""));
    const own = [host, ...rangesOf(network.podCidr), ...rangesOf(network.serviceCidr), ".svc", ".cluster.local"];
    return { ...proxy, noProxy: [...own, ...proxy.noProxy] };
  });
  return { ...runtime, proxy: exempting };
}
