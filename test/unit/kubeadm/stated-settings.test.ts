import { expect, test } from "vitest";
import { diffStaticPod } from "../../../src/kubeadm/stated-settings";

test("a manifest from a release that kept no checksum has no stray flag in those for an external etcd", () => {
  const pod = { extraArgs: {}, extraVolumes: [], encryptionKeys: [], certSANs: [] };
  const settings = {
    images: {},
    patches: [],
    network: {},
    externalEtcd: {},
    components: { apiServer: pod, controllerManager: pod, scheduler: pod, etcd: pod },
  };
  const command = ["--etcd-servers=https://192.0.2.31:2379", "--etcd-cafile=/etc/airlock/kubeadm/etcd/ca.crt", "--v=4"];
  expect(diffStaticPod("kube-apiserver", { command }, settings, false).map(({ setting }) => setting)).toEqual(["--v"]);
});
