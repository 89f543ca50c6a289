import { expect, test } from "vitest";
import { noticeMember } from "../../../../src/kubeadm/health/notices";

test("an etcd member is reported when its pod is not ready, or its node is silent", () => {
  const subjects = (status: string, ready: boolean) => {
    const nodes = [{ metadata: { name: "cp1" }, spec: {}, status: { conditions: [{ type: "Ready", status }] } }];
    const containers = [{ namespace: "kube-system", pod: "etcd-cp1", ready }];
    return noticeMember("cp1", true, { nodes, containers } as never).map(({ subject }) => subject);
  };
  expect([subjects("True", true), subjects("True", false), subjects("Unknown", true)]).toEqual([
    [],
    ["its etcd member"],
    ["its Node", "its etcd member"],
  ]);
});
