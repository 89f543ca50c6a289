import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { Secrets } from "../../src/base/secrets";
import { sh } from "../../src/base/shell";
import { machinesIn } from "../../src/cli/backup/stack-machines";
import { rosterMachine } from "../../src/components/internal/settings";
import { compareFile } from "../../src/drift/files";
import { flatten } from "../../src/files/settings";
import { compareSwap } from "../../src/host/os/swap";
import { filesToWrite } from "../../src/host/repair";
import { refuseUnreadable } from "../../src/host/runtime/existing";
import { withDrains } from "../../src/host/runtime/storage";
import { runStep } from "../../src/host/steps";
import { Api } from "../../src/kube/kubectl-api";
import { comparePodCertificates, hasExpiredCertificate, refuseWrongClock } from "../../src/kubeadm/certs/expiry";
import { planRollback } from "../../src/kubeadm/checkpoint";
import { describeBackup, takeBackup } from "../../src/kubeadm/etcd/backup";
import { confirmData } from "../../src/kubeadm/etcd/restore";
import { tryBackup } from "../../src/kubeadm/etcd/restore-trial";
import { PROXY_PODS, proxyProbe } from "../../src/kubeadm/health/kube-proxy";
import { diffStaticPod } from "../../src/kubeadm/stated-settings";
import { volumeFault } from "../../src/preflight/volumes";
import { refuseDisruption } from "../../src/provider/inspector";
import { pack } from "../../src/provider/packing";
import { upgrade } from "../../src/resources/cluster/upgrade";
import { createCa, issueServerCertificate } from "../../src/resources/mirror/certificates";
import { obstacleTo } from "../../src/run/disruption";
import { Roster } from "../../src/run/roster";
import { clusterView } from "../../src/run/surveys";
import { dockerFiles } from "../../src/runtime/docker/config";
import { RUNTIME_KINDS } from "../../src/runtime/drivers";
import { storageOf } from "../../src/runtime/storage";
import { Unreachable } from "../../src/ssh/host";
import { conditions, FakeKube } from "../fakes/kube";
import { quietProgress } from "../fakes/time";
import { fc } from "../support/property";

vi.mock("node:timers/promises", async () => (await import("../fakes/time")).instantTimers);
beforeEach(() => void vi.useFakeTimers({ toFake: ["Date"] }));
afterEach(() => void vi.useRealTimers());

function surveyOf(files: Record<string, string | Buffer>, more: object = {}) {
  const found = Object.entries(files).map(([path, content]) => [
    path,
    { mode: "600", owner: "root:root", text: content.toString(), bytes: Buffer.from(content) },
  ]);
  return { files: new Map(found), units: new Map(), started: new Map(), swaps: [], clockOffset: 0, ...more } as never;
}

/** A host on which each detached step ends as `result` says. */
function shellWith(result: () => string) {
  const scripts: string[] = [];
  const attempt = async ({ text }) => {
    scripts.push(text);
    return {
      code: text.startsWith("systemctl is-active") ? 3 : 0,
      stdout: text.includes("echo running") ? result() : "",
      stderr: "",
    };
  };
  const run = async (_action, script) => (await attempt(script)).stdout;
  return { scripts, shell: { name: "cp1", host: { name: "cp1", address: "192.0.2.11" }, attempt, run } as never };
}

const manifest = (image: string) => JSON.stringify({ spec: { containers: [{ image }] } });
const planeAt = (version: string, etcd = "3.6.5") =>
  surveyOf({
    "/etc/kubernetes/kubelet.conf": "",
    "/var/lib/airlock/generated/kubeletconfiguration/kubelet.conf": "",
    "/etc/kubernetes/manifests/etcd.yaml": manifest(`etcd:${etcd}`),
    "/etc/kubernetes/manifests/kube-apiserver.yaml": manifest(`kube-apiserver:v${version}`),
  });

test("a machine that is slow to answer is polled less often, so that the step gets its processor", async () => {
  const pollsIn = async (took: number) => {
    const end = Date.now() + 120_000;
    let polls = 0;
    const { shell } = shellWith(() => {
      vi.setSystemTime(Date.now() + took);
      polls++;
      return Date.now() < end ? "running\n" : "0\n";
    });
    await runStep(shell, "kubeadm init", sh`:`, quietProgress());
    return polls;
  };
  expect([await pollsIn(1000), await pollsIn(4000)]).toEqual([120, 6]);
});

test("a detached step that hangs ends at its deadline, with its phase", async () => {
  const { shell, scripts } = shellWith(() => {
    vi.setSystemTime(Date.now() + 60_000);
    return "running\n[certs] waiting";
  });
  await expect(runStep(shell, "kubeadm init", sh`:`, quietProgress())).rejects.toThrow(
    /did not end within 30 minutes\s+cause: it hung in the phase certs/,
  );
  expect(scripts.join()).toContain("RuntimeMaxSec=1800");
});

describe("a backup", () => {
  const taking = (log: string, options = {}) => {
    const { shell, scripts } = shellWith(() => log);
    return {
      scripts,
      taken: takeBackup(shell, planeAt("1.34.3"), { occasion: "backup", ...options }, quietProgress()),
    };
  };

  test("says how it was made, and what it gave when it was restored", async () => {
    const { manifest } = await taking("0\nairlock: method file-copy\nairlock: keys 12\nairlock: uid u").taken;
    expect(manifest).toMatchObject({ method: "file-copy", contents: { keys: 12, uid: "u" } });
    expect(describeBackup(manifest)).toMatch(/an etcd that was not writing.*it gave 12 keys/);
  });

  test("that fails its proof never gets a name, and leaves nothing", async () => {
    const { taken, scripts } = taking("1\nairlock: cause its database is damaged");
    await expect(taken).rejects.toThrow(/cannot take a snapshot\s+cause: its database is damaged/);
    expect([scripts.join().includes("SHA256SUMS"), scripts.at(-1)]).toEqual([
      false,
      expect.stringMatching(/^rm -rf .*\.new-/),
    ]);
  });

  test("is unverified only where that is allowed, and then says so", async () => {
    await expect(taking("0\nairlock: method file-copy").taken).rejects.toThrow("not verified");
    const { manifest } = await taking("0\nairlock: method file-copy", { mayBeUnverified: true }).taken;
    expect(describeBackup(manifest)).toContain("NOT verified");
  });
});

describe("a restore", () => {
  const spec = { apiServer: { extraArgs: {} }, etcd: { extraArgs: {} }, patches: [] };

  test("refuses a database that would fill etcd's quota", async () => {
    const { shell } = shellWith(() => `0\nairlock: keys 9\nairlock: bytes ${2 ** 31}`);
    await expect(tryBackup(shell, "/a", "/b", spec, quietProgress())).rejects.toThrow("raise quota-backend-bytes");
  });

  test("takes no silence for a proof", async () => {
    await expect(tryBackup(shellWith(() => "0\n").shell, "/a", "/b", spec, quietProgress())).rejects.toThrow(
      "does not restore",
    );
  });

  test("is not done when the API server has made itself a new cluster", async () => {
    const api = new FakeKube();
    api.put("/api/v1/namespaces/kube-system", { metadata: { uid: "new" } });
    await confirmData(api, "cp1", { uid: "new" });
    await expect(confirmData(api, "cp1", { uid: "old" })).rejects.toThrow("does not serve the backup's data");
  });

  test("finds the stack's machines in its state, secrets and all", () => {
    const secret = { "4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", plaintext: '"pw"' };
    const packed = pack({ access: { host: { address: "192.0.2.11", ssh: { password: "pw" } } } }, new Secrets());
    const inputs = { access: { ...packed.access, secrets: [secret] } };
    const resources = [{ urn: "urn:pulumi:dev::site::x::y", type: "airlock:index:ControlPlaneNode", inputs }];
    expect(machinesIn(JSON.stringify({ deployment: { resources } }))).toEqual({
      stack: "site/dev",
      machines: [{ host: { address: "192.0.2.11", ssh: { password: "pw" } }, isControlPlane: true }],
    });
  });
});

describe("an upgrade", () => {
  const inputs = { cluster: "edge", kubernetesVersion: "1.34.3", access: { upgrade: {}, workers: [], images: {} } };
  const world = { joined: [{ host: { name: "cp1" }, survey: planeAt("1.33.4") }], unseen: [], view: { nodes: [] } };

  test("does not begin without a verified snapshot", async () => {
    const { shell } = shellWith(() => "0\nairlock: method file-copy");
    const run = { connect: () => shell, survey: async () => ({}), freshObserver: () => ({}), bundle: () => {} };
    await expect(upgrade.converge(inputs, world, { ...quietProgress(), run })).rejects.toThrow("not verified");
  });

  test("passes through the oldest etcd of the plan that will do, and a low ceiling on disruption refuses that", () => {
    const joined = [{ host: { name: "cp1" }, survey: planeAt("1.36.8", "3.6.8") }];
    const cp1 = ["3.5.32", "3.6.10", "3.6.12", "3.6.11"].map((tag) => ({ target: `site.test/etcd:${tag}-0` }));
    const next = { ...inputs, kubernetesVersion: "1.37.3", etcdVersion: "3.7.0" };
    const { findings } = upgrade.compare({ ...next, access: { ...inputs.access, otherEtcds: { cp1 } } }, { joined });
    expect(findings.at(-1)).toMatchObject({ node: "cp1", found: "3.6.8", wanted: "3.6.11" });
    const refusals = (maxDisruption: string) => refuseDisruption(findings, { maxDisruption }).length;
    expect([refusals("runtime-restart"), refusals("api-server-restart")]).toEqual([1, 0]);
  });

  test("does not begin with a control plane out of reach", () => {
    expect(upgrade.refusals[0](inputs, world)).toEqual([]);
    expect(upgrade.refusals[0](inputs, { ...world, unseen: [{ what: "cp2 is off" }] })[0].what).toContain(
      "needs every control plane",
    );
  });
});

test("a refused SSH key is not taken for a control plane that needs repair", async () => {
  const refusal = new Unreachable("cp1: cannot log in", "the key was refused", "add it to authorized_keys", false);
  const run = { survey: () => Promise.reject(refusal) };
  expect((await clusterView("edge", { controlPlanes: [{}] }, { run })).fix).toBe(refusal.fix);
  await expect(Api.find([{ host: { address: "192.0.2.11" }, attempt: run.survey }])).rejects.toBe(refusal);
});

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

describe("a rollback", () => {
  const at = (etcd: string, apiServer: string, keys: string[] = []) => ({
    versions: { etcd, "kube-apiserver": apiServer },
    keys,
  });
  const before = at("3.5.21", "1.33.4");
  const plan = (now, etcd: boolean, apiServer: boolean) => {
    const { kept, impossible } = planRollback(before, now, { etcd, apiServer });
    return impossible ? "none" : [...kept.keys()];
  };

  test("is whole where no later version has touched the data", () => {
    expect([plan(at("3.6.5", "1.34.3"), false, false), plan(at("3.5.22", "1.33.5"), true, true)]).toEqual([[], []]);
  });

  test("keeps an etcd that has opened the data, and is not made once a later API server has served", () => {
    expect([plan(at("3.6.5", "1.34.3"), true, false), plan(at("3.5.21", "1.34.3"), true, true)]).toEqual([
      ["etcd"],
      "none",
    ]);
  });

  test("keeps a key that may be in use", () => {
    const now = at("3.5.21", "1.33.4", ["a"]);
    expect([plan(now, false, true), plan(now, false, false)]).toEqual([["kube-apiserver"], []]);
  });
});

test("the gate lets no etcd restart that a quorum depends on, even with no API", () => {
  const property = fc.property(fc.array(fc.boolean(), { minLength: 2, maxLength: 6 }), (others) => {
    const etcd = [true, ...others].map((healthy, index) => ({ name: `cp${index}`, healthy }));
    const turn = { name: "cp0", role: "control-plane", maxUnavailable: 1 };
    const obstacle = obstacleTo(turn, [], { nodes: [], leaving: [], notServing: [], etcd });
    expect(obstacle === undefined).toBe(others.filter(Boolean).length * 2 > etcd.length);
  });
  fc.assert(property);
});

test("certificates are judged by the node's clock, and one that is far ahead renews none", async () => {
  const { certificate } = await issueServerCertificate(await createCa(), "192.0.2.1", 365);
  const node = (days: number) =>
    surveyOf({ "/etc/kubernetes/pki/apiserver.crt": certificate }, { clockOffset: days * 86_400 });
  expect([hasExpiredCertificate(node(400)), refuseWrongClock("cp1", node(400))[0].reason]).toEqual([
    true,
    expect.stringContaining("its clock says"),
  ]);
  vi.setSystemTime(Date.now() + 400 * 86_400_000);
  expect([hasExpiredCertificate(node(-400)), comparePodCertificates("cp1", node(-400), 30)]).toEqual([false, []]);
});

test("two sites with the same addresses behind different jump hosts keep their own machines", () => {
  const roster = new Roster();
  for (const site of ["a", "b"]) {
    const host = { name: "cp1", address: "10.0.0.11", ssh: { jump: [`ops@${site}.test`] } };
    roster.announceHost(host);
    roster.announce({
      hostRole: "runtime",
      machines: [rosterMachine(host)],
      ssh: host.ssh,
      forgotten: site === "a" ? [host.address] : [],
    });
    roster.announce({ hostRole: "member", cluster: site, role: "control-plane", machines: [rosterMachine(host)] });
  }
  const hosts = ["a", "b"].flatMap((site) => roster.controlPlanes(site));
  expect(hosts.map(({ ssh }) => ssh.jump[0])).toEqual(["ops@a.test", "ops@b.test"]);
  expect(hosts.map(({ address, ssh }) => roster.isForgotten(address, ssh))).toEqual([true, false]);
});

describe("a host's own file", () => {
  const DAEMON = "/etc/docker/daemon.json";

  test("keeps its settings behind a byte order mark, and is not replaced if it does not parse", () => {
    const [file] = dockerFiles({ sandboxImage: "pause:1", settings: {} });
    const survey = surveyOf({ [DAEMON]: '\ufeff{ "data-root": "/srv" }\r\n' });
    expect(JSON.parse(filesToWrite(compareFile("w1", file, survey))[0].text)).toMatchObject({
      "data-root": "/srv",
      "live-restore": true,
    });
    expect(refuseUnreadable("w1", "docker", survey)).toEqual([]);
    expect(refuseUnreadable("w1", "docker", surveyOf({ [DAEMON]: '{ "data-root": "/srv", }' }))[0].reason).toContain(
      "not valid JSON",
    );
  });

  test("keeps every byte of the lines that are not turned off", () => {
    const line = fc
      .uint8Array({ maxLength: 20 })
      .map((bytes) => Buffer.from([35, ...bytes.filter((byte) => byte !== 10), 10]));
    const property = fc.property(line, line, (first, last) => {
      const fstab = (swap: string) => Buffer.concat([first, Buffer.from(`${swap}/dev/sda2 none swap sw 0 0\n`), last]);
      const [{ text, encoding }] = filesToWrite(compareSwap("w1", surveyOf({ "/etc/fstab": fstab("") })));
      expect(Buffer.from(text, encoding)).toEqual(fstab("# Turned off by Airlock: "));
    });
    fc.assert(property);
  });
});

test("a runtime's storage moves with its folders and drivers, and not with a default that is spelled out", () => {
  const moving = [
    { root: "/srv" },
    { "data-root": "/srv" },
    { crio: { runroot: "/srv" } },
    { plugins: { a: { snapshotter: "zfs" } } },
  ];
  const staying = [
    {},
    { root: "/var/lib/containerd/" },
    { "data-root": "/var/lib/docker" },
    { debug: { level: "info" } },
    { plugins: { a: { root: "/srv" } } },
  ];
  expect(
    [...moving, ...staying].map((settings) => RUNTIME_KINDS.some((kind) => storageOf(kind, flatten(settings)) !== "")),
  ).toEqual([...moving.map(() => true), ...staying.map(() => false)]);
});

test("a repair drains the node only where the runtime runs with its storage elsewhere", () => {
  const [file] = dockerFiles({ sandboxImage: "pause:1", settings: { "data-root": "/srv", debug: true } });
  const edited = file.text.replace("/srv", "/opt").replace(/"debug": true/, '"debug": false');
  const disruptions = (onDisk: string, running: string) => {
    const units = new Map([["docker.service", { state: "active" }]]);
    const started = new Map([["docker.service", new Map([[file.path, { text: running }]])]]);
    const findings = compareFile("w1", { ...file, mode: "600" }, surveyOf({ [file.path]: onDisk }, { units, started }));
    return withDrains("docker", findings)
      .map(({ disturbs }) => disturbs)
      .sort();
  };
  expect([disruptions(edited, edited), disruptions(file.text, edited), disruptions(edited, file.text)]).toEqual([
    ["drain", "runtime restart"],
    ["drain", "runtime restart"],
    ["nothing", "nothing"],
  ]);
});

test.each([
  [{ readOnly: true }, "missing", "/a does not exist"],
  [{ readOnly: false }, "missing", undefined],
  [{ pathType: "DirectoryOrCreate" }, "orphan", undefined],
  [{ pathType: "FileOrCreate" }, "orphan", "/a does not exist"],
  [{ pathType: "File" }, "folder", "/a is not a file"],
  [{ pathType: "DirectoryOrCreate" }, "file", "/a is not a folder"],
  [{ pathType: "Socket" }, "socket", undefined],
])("a volume %j that is found %s", (volume, found, fault) => {
  expect(volumeFault({ hostPath: "/a", ...volume }, found)).toBe(fault);
});

test("a join waits for its node's kube-proxy to stay up, and fails on one that cannot start", async () => {
  const api = new FakeKube();
  const put = (status: object) =>
    api.put(PROXY_PODS.replace(/\?.*/, "/p"), {
      metadata: { name: "p", labels: { "k8s-app": "kube-proxy" } },
      spec: { nodeName: "w1" },
      status,
    });
  const probe = proxyProbe("w1", () => true);
  const after = (seconds: number) => {
    vi.setSystemTime(Date.now() + seconds * 1000);
    return probe(api).catch(({ message }) => message);
  };
  put({ conditions: conditions(true) });
  expect([await after(0), await after(3)]).toEqual(["p is not ready on w1", undefined]);
  put({ containerStatuses: [{ state: { waiting: { reason: "ImagePullBackOff", message: "no such tag" } } }] });
  expect([await after(0), await after(20)]).toEqual([
    "p is not ready on w1",
    expect.stringContaining("ImagePullBackOff: no such tag"),
  ]);
});
