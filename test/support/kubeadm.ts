import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import type { Plan } from "../../src/cli/plan";
import { DISCOVERY_FILE } from "../../src/render/kubeadm";
import { certificateName } from "../../src/spec/schema/values";
import { must, run } from "../lab/command";
import { kubeadmPath } from "../lab/programs";
import { planOf, scratchFolder } from "./cluster-file";

const mirror = { host: { address: "192.0.2.5" } };
const overrides = { etcd: { tag: "3.6.99-0" }, coredns: { repository: "quay.example/dns", tag: "v1.11.9" } };

/** None of these commands asks the network while it is told the version. */
export function describeKubeadm(kubernetesVersion: string): void {
  const kubeadm = async (...args: string[]) => [await kubeadmPath(kubernetesVersion), "config", ...args];
  const listed = async (...args: string[]) =>
    (await must(await kubeadm("images", "list", ...args))).trim().split("\n").sort();
  const saved = (node: Plan["nodes"][number] | undefined, name: string): string => {
    const file = join(scratchFolder(), name);
    // kubeadm checks only that the discovery file exists, and a node has it only while it joins.
    writeFileSync(file, (node?.files[`/etc/airlock/kubeadm/${name}`] ?? "missing").replace(DISCOVERY_FILE, file));
    return file;
  };

  describe(`kubeadm ${kubernetesVersion}`, () => {
    test.each(["registry.k8s.io", "corp.example/k8s"])("lists the plan's sources for %s", async (repository) => {
      const { images } = await planOf({ kubernetesVersion, mirror, images: { repository } });
      expect(images.map(({ source }) => source).sort()).toEqual(
        await listed("--kubernetes-version", kubernetesVersion, "--image-repository", repository),
      );
    });

    test.each([
      ["no mirror", {}],
      ["a mirror", { mirror }],
      ["a custom repository", { images: { repository: "corp.example/k8s" } }],
      ["overrides", { images: { overrides } }],
      ["all three", { mirror: { url: "https://harbor.example/a" }, images: { repository: "corp.example", overrides } }],
    ])("lists the plan's targets from the rendered config, with %s", async (_name, changes) => {
      const { images, nodes } = await planOf({ kubernetesVersion, ...changes });
      expect(images.map(({ target }) => target).sort()).toEqual(await listed("--config", saved(nodes[0], "init.yaml")));
    });

    test("takes the same names for a certificate as the spec does", async () => {
      const names = [
        "a.test",
        "*.a.test",
        "192.0.2.1",
        "fd00::1",
        "A.test",
        "a_b",
        "a.test:6443",
        "a.test.",
        "*",
        "[fd00::1]",
      ];
      const file = join(scratchFolder(), "cluster.json");
      for (const name of names) {
        const config = { apiVersion: "kubeadm.k8s.io/v1beta4", kind: "ClusterConfiguration", kubernetesVersion };
        writeFileSync(file, JSON.stringify({ ...config, apiServer: { certSANs: [name] } }));
        const { code } = await run(await kubeadm("validate", "--config", file));
        expect(certificateName.safeParse(name).success, name).toBe(code === 0);
      }
    });

    test("accepts the rendered init and join files", async () => {
      // Unquoted, kubeadm would read these values as a boolean and as numbers.
      const taints = ["no", "1e3", "010"].map((value) => ({ key: `k${value}`, value, effect: "NoSchedule" }));
      const { nodes } = await planOf({
        kubernetesVersion,
        mirror,
        endpoint: "api.example:8443",
        images: { pullPolicy: "Never", overrides },
        ignorePreflightErrors: ["NumCPU"],
        workers: [{ name: "on", address: "192.0.2.21", taints }],
      });
      for (const file of [saved(nodes[0], "init.yaml"), saved(nodes[0], "join.yaml"), saved(nodes[1], "join.yaml")]) {
        expect(await run(await kubeadm("validate", "--config", file))).toMatchObject({ code: 0, stdout: "ok\n" });
      }
    });
  });
}
