import type { AddonObject } from "../../addons/objects";
import type { DirectApi } from "../../kube/direct-api";
import type { Observer } from "../../run/run";

/** An object's path in the API. Undefined where the cluster does not know the kind. */
export async function pathOf(
  api: DirectApi,
  { apiVersion, kind, metadata }: AddonObject,
  once: Observer["once"],
): Promise<string | undefined> {
  type Resources = { resources: { name: string; kind: string; namespaced: boolean }[] };
  const root = apiVersion.includes("/") ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
  const list = await once(`${api.name}${root}`, () => api.read<Resources>(root));
  const found = list?.resources.find((each) => each.kind === kind && !each.name.includes("/"));
  const namespace = found?.namespaced ? `/namespaces/${encodeURIComponent(metadata.namespace ?? "")}` : "";
  return found && `${root}${namespace}/${found.name}/${encodeURIComponent(metadata.name)}`;
}
