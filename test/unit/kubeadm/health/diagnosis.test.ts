import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { noticeProxy } from "../../../../src/kubeadm/health/notices";
import { FIND_ENDED_RUN } from "../../../../src/kubeadm/health/pod-logs";
import { staticPodProbe } from "../../../../src/kubeadm/health/probes";

test.each([
  [[], "0 0.log"],
  [["0.log"], "0 0.log"],
  [["1.log", "2.log"], "2 1.log"],
  [["2.log"], "2 2.log"],
  [["9.log", "10.log", "10.log.20260101-000000.gz", "notes"], "10 9.log"],
])("of the logs %j, the restarts and the last run that ended are %s", (logs, wanted) => {
  const folder = mkdtempSync(join(tmpdir(), "pod logs "));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const log of logs) writeFileSync(join(folder, log), "");
  const script = `folder="$1/"\n${FIND_ENDED_RUN.text}\necho "$restarts \${ended#"$folder"}"`;
  expect(execFileSync("sh", ["-c", script, "sh", folder], { encoding: "utf8" }).trim()).toBe(wanted);
});

test.each([
  ["CreateContainerConfigError", 5, 0],
  ["CreateContainerConfigError", 600, 1],
  ["CrashLoopBackOff", 5, 1],
  ["ErrImageNeverPull", 5, 1],
  ["ContainerCreating", 600, 0],
])("a kube-proxy in %s, %d s after its node joined, gives %d notices", (waiting, age, count) => {
  const nodes = [{ metadata: { name: "w1", creationTimestamp: new Date(Date.now() - age * 1000).toISOString() } }];
  const containers = [{ node: "w1", namespace: "kube-system", name: "kube-proxy", pod: "kube-proxy-a", waiting }];
  expect(noticeProxy("w1", { nodes, containers } as never)).toHaveLength(count);
});

test("the wait for a static pod ends for its successor, and for a pod that an edit never replaced", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const wanted = { name: "etcd", image: "etcd:1", command: ["etcd"] };
  const podOf = (hash: string, container = wanted) => ({
    kind: "Pod",
    metadata: { name: "etcd-cp1", annotations: { "kubernetes.io/config.hash": hash } },
    spec: { containers: [container] },
    status: { conditions: [{ type: "Ready", status: "True" }] },
  });
  const after = (container: object) => {
    const probe = staticPodProbe("cp1", wanted, { pod: podOf("a"), container } as never);
    return (pod: object) => probe({ get: async () => pod } as never);
  };
  const edited = { ...wanted, image: "etcd:0" };
  expect(await after(edited)(podOf("a"))).toBeUndefined();
  expect(await after(edited)(podOf("b", edited))).toContain("has not started");

  const look = after({ ...wanted, env: [{ name: "A" }] });
  expect(await look(podOf("a"))).toContain("has not started");
  expect(await look(podOf("b"))).toBeUndefined();
  vi.advanceTimersByTime(60_000);
  expect(await look(podOf("a"))).toBeUndefined();
});
