import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { AUDIT_POLICY_FIELDS, KUBE_PROXY_FIELDS, KUBELET_FIELDS } from "../../src/spec/schema/kubernetes-fields";
import { checkout } from "../support/cluster-file";
import { editorOn } from "../support/editor";
import { goFields } from "../support/go-types";

const OURS = { kubelet: KUBELET_FIELDS, kubeProxy: KUBE_PROXY_FIELDS, auditPolicy: AUDIT_POLICY_FIELDS };

test("the fields are those of the newest Kubernetes, and include those of the oldest", async () => {
  expect(OURS).toEqual(await goFields("1.37.3"));
  expect(OURS).toMatchObject(await goFields("1.31.4"));
});

test("the schema of cluster.yaml has the fields, for a node too, and allows others", () => {
  const { properties } = JSON.parse(readFileSync(join(checkout, "schema/cluster.json"), "utf8"));
  for (const kubelet of [properties.kubelet, properties.workers.items.properties.kubelet]) {
    expect(kubelet.properties.maxPods).toEqual({ type: ["integer", "null"] });
    expect(kubelet.additionalProperties).toEqual({});
  }
  expect(properties.kubeProxy.properties.conntrack.properties).toHaveProperty("maxPerCore");
  const { policy } = properties.apiServer.properties.audit.properties;
  expect(policy.properties.rules.items.properties).toHaveProperty("omitStages");
});

test("an editor completes the fields, and any map still compiles", () => {
  const text = `import { output } from "@pulumi/pulumi";
    import { OfflineCluster, WorkerPool } from "./dist";
    const loose: Record<string, unknown> = {};
    new OfflineCluster("a", { name: "a", kubernetesVersion: "1.34.3", kubelet: { /*cluster*/ },
      kubeProxy: { conntrack: { /*proxy*/ } }, apiServer: { audit: { policy: { rules: [{ /*audit*/ }] } } },
      controlPlanes: [{ name: "cp1", address: "10.0.0.1", kubelet: { /*node*/ } }] });
    new OfflineCluster("b", { name: "b", kubernetesVersion: "1.34.3", controlPlanes: [], kubelet: loose,
      kubeProxy: { ofTomorrow: 1, conntrack: { max: output(1) } }, apiServer: { audit: { policy: output(loose) } } });
    new WorkerPool("c", { controlPlane: null!, nodes: [], kubelet: { maxPods: output(5), /*pool*/ } });`;
  const { editor, path } = editorOn(text);
  const offered = (mark: string) =>
    editor.getCompletionsAtPosition(path, text.indexOf(`/*${mark}*/`), {})?.entries.map(({ name }) => name);
  expect(editor.getSemanticDiagnostics(path).map(({ messageText }) => messageText)).toEqual([]);
  for (const mark of ["cluster", "node", "pool"]) expect(offered(mark)).toContain("serverTLSBootstrap");
  expect(offered("proxy")).toContain("maxPerCore");
  expect(offered("audit")).toContain("nonResourceURLs");
});
