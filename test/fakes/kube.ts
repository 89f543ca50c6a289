import { merge } from "../../src/base/data";
import type { KubeClient } from "../../src/kube/client";
import { pathOf } from "../../src/kube/objects";

export const conditions = (isReady: boolean) => [{ type: "Ready", status: isReady ? "True" : "Unknown" }];

/** An API that keeps objects by their paths. */
export class FakeKube implements KubeClient {
  // biome-ignore lint/suspicious/noExplicitAny: any Kubernetes object
  readonly objects = new Map<string, any>();
  readonly evicted: string[] = [];
  /** As a disruption budget would. */
  refusesEviction = false;
  private version = 0;

  put(path: string, object) {
    this.objects.set(path, { ...object, metadata: { ...object.metadata, resourceVersion: String(++this.version) } });
  }

  addPod(name: string, nodeName: string, owner?: string) {
    const ownerReferences = owner && [{ kind: owner, name, uid: name }];
    const metadata = { name, namespace: "default", uid: name, ownerReferences };
    this.put(`/api/v1/namespaces/default/pods/${name}`, { metadata, spec: { nodeName, containers: [] } });
  }

  find(query: string) {
    const [path, selectors = ""] = query.split("?");
    if (!/s$/.test(path) || this.objects.has(path)) return this.objects.get(path);
    const [, node] = /spec\.nodeName=([\w-]*)/.exec(selectors) ?? [];
    const [, label, value] = /labelSelector=([\w-]+)=([\w-]+)/.exec(selectors) ?? [];
    const items = [...this.objects]
      .filter(([key]) => (path === "/api/v1/pods" ? key.includes("/pods/") : key.startsWith(`${path}/`)))
      .map(([, object]) => object)
      .filter(
        ({ spec, metadata }) =>
          (node ?? spec?.nodeName) === spec?.nodeName && (!label || metadata.labels?.[label] === value),
      );
    return { items };
  }

  store(verb: string, path: string, object): string | undefined {
    if (path.endsWith("/eviction")) {
      if (this.refusesEviction) return "TooManyRequests: it would violate the pod's disruption budget";
      this.evicted.push(object.metadata.name);
      return void this.objects.delete(path.replace("/eviction", ""));
    }
    const place = verb === "create" ? `${path}/${object.metadata.name}` : path;
    const found = this.objects.get(place);
    if (verb === "create" ? found : found?.metadata.resourceVersion !== object.metadata.resourceVersion)
      return verb === "create" ? "AlreadyExists" : "Conflict";
    return void this.put(place, object);
  }

  mergeNode(name: string, patch) {
    const path = pathOf(`node/${name}`);
    if (!this.objects.has(path)) return "NotFound";
    const merged = JSON.stringify(merge(this.objects.get(path), patch), (_key, value) => value ?? undefined);
    return void this.put(path, JSON.parse(merged));
  }

  get = async (name: string) => this.find(pathOf(name));
  read = async (path: string) => this.find(path);
  list = async (path: string) => this.find(path).items;
  nodes = () => this.list("/api/v1/nodes");
  write = async (verb: string, path: string, object: object) => this.store(verb, path, object);
  patchNode = async (name: string, patch: object) => this.mergeNode(name, patch);
  remove = async (path: string) => void this.objects.delete(path);
}
