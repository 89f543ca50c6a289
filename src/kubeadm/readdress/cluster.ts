import { Failure } from "../../base";
import type { KubeClient, Probe } from "../../kube/client";
import { CONFIG_MAPS, internalAddress, type NodeObject } from "../../kube/objects";
import type { Host } from "../../ssh/host";

// What the cluster itself holds of its addresses.

/** Each holds a kubeconfig. */
const NAMING_ENDPOINT = [`${CONFIG_MAPS}/kube-proxy`, "/api/v1/namespaces/kube-public/configmaps/cluster-info"];

export async function pointAtEndpoint(api: KubeClient, endpoint: string): Promise<void> {
  for (const path of NAMING_ENDPOINT) {
    const found = JSON.stringify((await api.read(path)) ?? {});
    const wanted = found.replace(/server: https:\/\/[^\s\\"]+/g, `server: https://${endpoint}`);
    const refusal = wanted !== found && (await api.write("replace", path, JSON.parse(wanted)));
    if (refusal) throw new Failure(`cannot put the new endpoint into ${path}`, refusal, "run this command again");
  }
}

export function addressProbe({ name, address }: Host): Probe {
  return async (api) => {
    const node = await api.get<NodeObject>(`node/${name}`);
    return node && internalAddress(node) === address ? undefined : `${name} has not reported its address ${address}`;
  };
}
