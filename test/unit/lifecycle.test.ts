import { X509Certificate } from "node:crypto";
import { expect, test } from "vitest";
import { refuseBackup } from "../../src/cli/backup/restore-checks";
import { localDataOf, refuseLoss } from "../../src/kube/local-data";
import { compareExpiry, compareKubeletCertificate } from "../../src/kubeadm/certs/expiry";
import { keyFingerprint } from "../../src/render/control-plane";
import { routerIdOf } from "../../src/render/virtual-address";
import { createCa, issueServerCertificate } from "../../src/resources/mirror/certificates";
import { mirrorCredentials } from "../../src/resources/mirror/credentials";
import { parseCluster } from "../../src/spec/checks/cluster";
import { formatPath } from "../../src/spec/problems";
import { planOf, smallCluster } from "../support/cluster-file";

const second = { name: "cp2", address: "192.0.2.12" };
const problemsOf = (changes: object) =>
  parseCluster({ ...smallCluster, ...changes }).problems.map(({ path, message }) => `${formatPath(path)}: ${message}`);

test.each([
  [{ controlPlanes: [...smallCluster.controlPlanes, second] }, /^endpoint: is required/],
  [{ controlPlanes: [...smallCluster.controlPlanes, second], virtualAddress: "192.0.2.10" }, /^$/],
  [{ virtualAddress: "192.0.2.10", endpoint: "api.site.test" }, /^$/],
  [{ virtualAddress: "192.0.2.21" }, /^virtualAddress: is the address of w1/],
  [{ virtualAddress: "fd00::10" }, /^virtualAddress: must be IPv4/],
  [{ virtualAddress: "10.96.0.9" }, /^network.serviceCidr: .* holds 10.96.0.9/],
  [{ virtualAddress: "192.0.2.10", endpoint: "192.0.2.11" }, /^endpoint: must be virtualAddress/],
  [{ virtualAddress: "192.0.2.10", endpoint: "api.site.test:443" }, /^endpoint: .*port 6443/],
  [{ virtualRouterId: 7 }, /goes with virtualAddress/],
  [{ certificates: { days: 20 } }, /^certificates.renewWithinDays: must be less than the 20 days/],
  [{ mirror: { url: "https://site.test", loginGeneration: 2 } }, /^mirror.loginGeneration: goes with host/],
])("the spec %j", (changes, message) => {
  expect(problemsOf(changes).join("\n")).toMatch(message);
});

test("the virtual address is the endpoint, and only control planes get keepalived", async () => {
  const [cp1, w1] = (await planOf({ virtualAddress: "192.0.2.10" })).nodes.map(({ files }) => files);
  expect(cp1["/etc/airlock/kubeadm/init.yaml"]).toMatch(/controlPlaneEndpoint: "?192.0.2.10:6443/);
  expect(cp1["/etc/airlock/address/keepalived.conf"]).toContain("virtual_router_id 10\n");
  expect(Object.keys(w1).filter((path) => path.includes("address"))).toEqual([]);
  expect(routerIdOf("10.1.2.0")).toBe(255);
});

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

test("a certificate is due inside the window, and a kubelet's only once it has failed to renew it", async () => {
  const ca = await createCa();
  // These start 30 days ago.
  const [early, late] = await Promise.all(
    [20, 2].map(async (days) => (await issueServerCertificate(ca, "192.0.2.1", days)).certificate),
  );
  expect([10, 30].map((days) => compareExpiry("cp1", "a.crt", early, days, "nothing").length)).toEqual([0, 1]);
  expect(
    [early, late, ""].map(
      (kubeletCertificate) => compareKubeletCertificate("w1", { kubeletCertificate, clockOffset: 0 }, 30).length,
    ),
  ).toEqual([0, 1, 0]);
});

test("a new CA for the mirror is vouched for by the old one, and keeps the logins", async () => {
  const inputs = { address: "192.0.2.5", caGeneration: 1, loginGeneration: 1, access: { renewWithinDays: 30 } };
  const outputs = await mirrorCredentials.converge(inputs, undefined, {});
  const old = { id: "", inputs, outputs };
  expect(mirrorCredentials.predict(inputs, old)).toEqual(outputs);
  const next = await mirrorCredentials.converge({ ...inputs, caGeneration: 2 }, undefined, { old });
  const [leaf, bridge] = next.serverCertificate.split(/(?=-----BEGIN)/).map((pem) => new X509Certificate(pem));
  const [before, after] = [outputs, next].map(({ caCertificate }) => new X509Certificate(caCertificate).publicKey);
  expect([leaf.verify(after), leaf.verify(before), leaf.verify(bridge.publicKey), bridge.verify(before)]).toEqual([
    true,
    false,
    true,
    true,
  ]);
  expect(next.pullPassword).toBe(outputs.pullPassword);
});

test("a backup fits a spec with another endpoint or patch release, and none that lacks its key or its ranges", () => {
  const secretKey = `${"A".repeat(43)}=`;
  const manifest = {
    kubernetesVersion: "1.34.0",
    fixed: { name: "edge", endpoint: "192.0.2.99:6443", "network.podCidr": "10.244.0.0/16", etcd: "stacked" },
    encryptionKeys: { one: keyFingerprint("one", secretKey) },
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
    "it is of Kubernetes 1.34.0, and the spec says 1.33.4",
    "its Secrets may be stored with the key one, which the spec lacks",
  ]);
  expect(causes({ apiServer: { encryptionKeys: [{ name: "one", secretKey: `${"B".repeat(42)}A=` }] } })).toEqual([
    "its Secrets may be stored with the key one, which has another value in the spec",
  ]);
});
