import { expect, test } from "vitest";
import { refuseBackup, undoCommand } from "../../../../src/cli/backup/restore-checks";
import { encryptionKeyId } from "../../../../src/render/control-plane";
import { parseCluster } from "../../../../src/spec/checks/cluster";
import { smallCluster } from "../../../support/cluster-file";

test("a backup fits a spec with another endpoint or patch release, and none that lacks its key or its ranges", () => {
  const secretKey = `${"A".repeat(43)}=`;
  const manifest = {
    kubernetesVersion: "1.34.0",
    fixed: { name: "edge", endpoint: "192.0.2.99:6443", "network.podCidr": "10.244.0.0/16", etcd: "stacked" },
    encryptionKeys: { one: encryptionKeyId({ name: "one", secretKey }) },
  };
  const apiServer = { encryptionKeys: [{ name: "one", secretKey }] };
  const causes = (changes: object) =>
    refuseBackup(parseCluster({ ...smallCluster, apiServer, ...changes }).value, manifest).map(({ reason }) => reason);
  expect(causes({})).toEqual([]);
  expect(
    causes({ name: "other", apiServer: {}, kubernetesVersion: "1.33.4", network: { podCidr: "10.8.0.0/16" } }),
  ).toEqual([
    "its name is edge, and the spec's is other",
    "its network.podCidr is 10.244.0.0/16, and the spec's is 10.8.0.0/16",
    "it was taken on Kubernetes 1.34.0, and the spec says 1.33.4",
    "its Secrets may be stored with the key one, which the spec lacks",
  ]);
  expect(causes({ apiServer: { encryptionKeys: [{ name: "one", secretKey: `${"B".repeat(42)}A=` }] } })).toEqual([
    "its Secrets may be stored with the key one, which has another value in the spec",
  ]);
});

test("the command that undoes a restore names the version to put back, only where its snapshot would be refused", () => {
  const command = "airlock restore --from cp1:/snapshot --yes";
  expect(undoCommand(command, "1.34.3", "1.33.4").split("\n")).toEqual([
    command,
    expect.stringContaining("set kubernetesVersion back to 1.34.3"),
  ]);
  expect(undoCommand(command, "1.33.2", "1.33.4")).toBe(command);
  expect(undoCommand(command, undefined, "1.33.4")).toBe(command);
});
