import { expect, test } from "vitest";
import { planCluster } from "../../../src/cli/plan";
import { yamlDocuments } from "../../../src/files/formats";
import { yamlText } from "../../../src/files/managed";
import { partIds } from "../../../src/render/kubeadm";
import { renderGeneration } from "../../../src/render/runtime";
import { parseCluster } from "../../../src/spec/checks/cluster";

// A changed setting in these files would show as drift on every cluster, and its repair would restart things.
// Updating the package alone must not do that, so do not refresh these values to make a change pass.

test("the files of a released spec stay as they are", async () => {
  const { value, problems } = parseCluster({
    name: "edge",
    kubernetesVersion: "1.34.3",
    mirror: { host: { address: "192.0.2.5" } },
    controlPlanes: [{ name: "cp1", address: "192.0.2.11" }],
    workers: [{ name: "w1", address: "192.0.2.21" }],
  });
  expect(problems).toEqual([]);
  const files = Object.entries(planCluster(value).nodes[0]?.files ?? {});
  await expect(files.map(([path, text]) => `==> ${path}\n${text}`).join("\n")).toMatchFileSnapshot(
    "released-files.txt",
  );
});

test("the names of generations stay as they are", () => {
  const runtime = {
    kind: "containerd",
    version: "2.2.10",
    sandboxImage: "registry.k8s.io/pause:3.10.1",
    settings: {},
    programs: [],
  };
  expect(renderGeneration(runtime).id).toMatchInlineSnapshot(`"abb294b7ea401f34"`);
  expect(partIds({ kubelet: { maxPods: 99 }, kubeletArgs: {}, patches: [] } as never)).toMatchInlineSnapshot(`
    [
      [
        "kubeletconfiguration",
        "8edb1901078ea39a",
      ],
    ]
  `);
});

test("text that either YAML version would read as something else is quoted", () => {
  expect(yamlText([["no", "0o17", "1e3"]])).toBe('- "no"\n- "0o17"\n- "1e3"\n');
  expect(yamlDocuments(yamlText([[" \n"]]))).toEqual([[" \n"]]);
});
