import { expect, test } from "vitest";
import { localDataOf, refuseLoss } from "../../../src/kube/local-data";

const node = (name: string, zone: string) => ({ metadata: { name, labels: { host: name, zone } } });
const volume = (name: string, spec: object) => ({ metadata: { name }, spec });
const bound = (key: string, ...values: string[]) => ({
  nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: [{ key, operator: "In", values }] }] } },
});

test("a volume is lost with a node if no node that stays can reach it", () => {
  const claimRef = { namespace: "app", name: "data" };
  const pod = {
    metadata: { ...claimRef, name: "db" },
    spec: { volumes: [{ persistentVolumeClaim: { claimName: "data" } }] },
  };
  const volumes = [
    volume("own", bound("host", "w1")),
    volume("another's", bound("host", "w2")),
    volume("zonal", bound("zone", "a")),
    volume("network", { nfs: {} }),
    volume("path", { hostPath: {}, claimRef }),
    volume("idle path", { hostPath: {} }),
  ];
  const localData = localDataOf(node("w1", "a"), [node("w2", "a")], [pod], volumes);
  expect(localData).toMatchObject({ volumes: ["own (not claimed)", "path (app/data)"], lonePods: ["app/db"] });
  expect([refuseLoss(localData, ["w2"]).length, refuseLoss(localData, ["w1"]).length]).toEqual([1, 0]);
  expect(localDataOf(node("w1", "a"), [node("w2", "b")], [], volumes).volumes).toContain("zonal (not claimed)");
});
