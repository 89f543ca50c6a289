import { mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test, vi } from "vitest";
import { kubeconfig } from "../../../../src/cli/kubeconfig/kubeconfig";
import { grantsTo } from "../../../../src/cli/kubeconfig/rights";
import { signedByCluster } from "../../../../src/cli/kubeconfig/signing";
import { FakeKube } from "../../../fakes/kube";
import { quietProgress } from "../../../fakes/time";

vi.mock("node:timers/promises", async () => (await import("../../../fakes/time")).instantTimers);
const folder = mkdtempSync(join(tmpdir(), "airlock-login-"));
afterAll(() => rmSync(folder, { recursive: true }));

test("a place that is taken or missing is refused before the spec is read", async () => {
  const writeTo = (name: string) =>
    kubeconfig(join(folder, "no-spec.yaml"), { user: "alice", expires: "1d", out: join(folder, name) });
  writeFileSync(join(folder, "taken"), "mine");
  symlinkSync(join(folder, "nowhere"), join(folder, "link"));
  await expect(writeTo("taken")).rejects.toThrow("never overwrites");
  await expect(writeTo("link")).rejects.toThrow("never overwrites");
  await expect(writeTo("no/file")).rejects.toThrow("its folder does not exist");
  expect(readFileSync(join(folder, "taken"), "utf8")).toBe("mine");
});

test("the grants are those of the user, its groups and everyone, less what Kubernetes gives to all", () => {
  const binding = (name: string, kind: string, subject: string, more = {}) => ({
    metadata: { name, ...more },
    roleRef: { kind: "ClusterRole", name: "view" },
    subjects: [{ kind, name: subject }],
  });
  const bindings = [
    binding("own", "User", "alice", { namespace: "shop" }),
    binding("all", "Group", "system:authenticated"),
    binding("built-in", "Group", "system:authenticated", {
      labels: { "kubernetes.io/bootstrapping": "rbac-defaults" },
    }),
    binding("namesake", "ServiceAccount", "alice"),
    binding("other", "User", "developers"),
    { ...binding("empty", "", ""), subjects: undefined },
  ];
  expect(grantsTo({ user: "alice", groups: ["developers"] }, bindings)).toEqual([
    "ClusterRole view in shop, as the user alice (RoleBinding own)",
    "ClusterRole view everywhere, as the group system:authenticated (ClusterRoleBinding all)",
  ]);
});

test("a request that nothing signs fails in time, and is removed so that it is not signed later", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  const api = new FakeKube();
  api.write = async (verb, path, object) => (verb === "create" ? api.store(verb, path, object) : undefined);
  const signing = signedByCluster(api, "request", 600, quietProgress()).finally(vi.useRealTimers);
  await expect(signing).rejects.toThrow("kube-controller-manager has not signed the request within 90 s");
  expect([...api.objects.keys()]).toEqual([]);
});
