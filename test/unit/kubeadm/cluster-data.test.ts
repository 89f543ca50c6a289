import { expect, test } from "vitest";
import { stringify } from "yaml";
import { servesEmptyCluster } from "../../../src/kube/empty-cluster";
import { refuseOtherData, refuseRestoreElsewhere } from "../../../src/kubeadm/cluster-data";

const MANIFESTS = "/etc/kubernetes/manifests";

function manifests(
  { folder = "/var/lib/etcd", etcdFlags = [], apiFlags = [] },
  at = (part: string) => `${MANIFESTS}/${part}.yaml`,
) {
  const volumeMounts = [{ name: "etcd-data", mountPath: "/var/lib/etcd" }];
  const volumes = [{ name: "etcd-data", hostPath: { path: folder } }];
  const pods = {
    etcd: { containers: [{ command: ["etcd", ...etcdFlags], volumeMounts }], volumes },
    "kube-apiserver": { containers: [{ command: ["kube-apiserver", ...apiFlags] }] },
  };
  return Object.entries(pods).map(([part, spec]) => [at(part), { mode: "600", text: stringify({ spec }) }] as const);
}

const options = ({ volumes = [], etcd = {}, api = {} }) =>
  ({ etcd: { extraVolumes: volumes, extraArgs: etcd }, apiServer: { extraArgs: api } }) as never;
const disk = (mountPath: string, name = "disk") => ({ volumes: [{ name, hostPath: "/mnt/etcd", mountPath }] });

function causes(stated: object, running: object, { generated = running, patches = [] } = {}) {
  const copies = manifests(generated, (part) => `/var/lib/airlock/generated/${part}/${part}.yaml`);
  const survey = { files: new Map([...manifests(running), ...copies]) } as never;
  return refuseOtherData("cp1", options(stated), patches, survey).map(({ reason }) => reason.replace(/^.*? is /, ""));
}

test.each([
  [disk("/var/lib/etcd"), {}, "/var/lib/etcd, and would become /mnt/etcd"],
  [disk("/var/lib/etcd/member/"), {}, "/var/lib/etcd, and would become /mnt/etcd"],
  [disk("/elsewhere", "etcd-data"), {}, "/var/lib/etcd, and would become /mnt/etcd"],
  [{}, { folder: "/mnt/etcd" }, "/mnt/etcd, and would become /var/lib/etcd"],
  [{ etcd: { "wal-dir": "/wal" } }, {}, "/var/lib/etcd/member/wal, and would become /wal"],
  [{ api: { "etcd-prefix": "b" } }, {}, "/registry, and would become /b"],
  [{}, { apiFlags: ["--etcd-prefix=/b"] }, "/b, and would become /registry"],
])("%j is refused on a control plane with %j", (stated, running, cause) => {
  expect(causes(stated, running)).toEqual([cause]);
});

test.each([
  [disk("/var/lib/etcd/backups"), {}],
  [disk("/var/lib/etcd-backups"), {}],
  [disk("/var/lib/etcd"), { folder: "/mnt/etcd/" }],
  [{ api: { "etcd-prefix": "registry/" } }, {}],
  [{ etcd: { "wal-dir": "/wal" } }, { etcdFlags: ["--wal-dir=/wal"] }],
])("%j leaves the data of a control plane with %j in use", (stated, running) => {
  expect(causes(stated, running)).toEqual([]);
});

test("an edit by hand may be repaired, and a folder that a patch has always given may stay", () => {
  expect(causes({}, { folder: "/mnt/etcd" }, { generated: {} })).toEqual([]);
  expect(causes({}, { folder: "/mnt/etcd" }, { patches: [{ patch: { path: "/mnt/etcd" } }] })).toEqual([]);
});

test("a restore refuses a spec whose etcd would not read what it restores", () => {
  expect(refuseRestoreElsewhere(options({}))).toEqual([]);
  expect(refuseRestoreElsewhere(options(disk("/var/lib/etcd")))[0].reason).toContain("/mnt/etcd");
});

test.each([
  ["has lost its objects", "(NotFound)", "(NotFound)", "", true],
  ["has lost its roles too", "(Forbidden)", "(Forbidden)", "", true],
  ["has lost only kubeadm-config", "(NotFound)", "", "", false],
  ["is starting", "(Forbidden)", "(Forbidden)", "not ready", false],
  ["is down", "refused", "refused", "refused", false],
])("an API server that %s", async (_name, config, binding, readyz, isEmpty) => {
  const attempt = async ({ text }) => {
    const stderr = text.includes("readyz") ? readyz : text.includes("kubeadm-config") ? config : binding;
    return { code: stderr ? 1 : 0, stderr };
  };
  expect(await servesEmptyCluster({ host: { address: "192.0.2.11" }, attempt } as never)).toBe(isEmpty);
});
