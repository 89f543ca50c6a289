import { copyFileSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, type Spec } from "../lab/lab";
import { checkPods } from "../lab/pods";
import { LASTING_ETCD } from "../lab/spec";
import { eventually } from "../lab/wait";
import { NODES } from "../support/main-job";
import {
  airlock,
  apply,
  editSpec,
  expectClean,
  expectReady,
  fails,
  kubectl,
  on,
  plannedPods,
  readNote,
  succeeds,
  systemPods,
  UP,
  up,
  writeNote,
} from "../support/stack";
import { deployShop, imagesInUse, keepCalling, lonePod, shopBudget } from "./web";

// One cluster through the years. The tests run in order, each from where the last one ended.

const [OLD, NEW] = ["1.33.4", "1.34.3"];
let lab: Lab;
let spec: Spec;
let shop: string;
let snapshot: string;
const at = (name: string) => join(lab.folder, name);
const edit = (change: (spec: Spec) => unknown) => editSpec(lab, change, spec);
const output = (name: string) => lab.must(["pulumi", "stack", "output", name, "--show-secrets"]);

async function kubelets() {
  return (await kubectl(lab, "get", "nodes")).items.map(({ status }) => status.nodeInfo.kubeletVersion.slice(1, 7));
}

/** Each version has a lock and a bundle of its own, as at a site that can back out. */
async function wanting(kubernetesVersion: string) {
  await lab.atVersions({ kubernetesVersion }, spec);
  edit(() => Object.assign(spec, { lock: `${kubernetesVersion}.lock.json`, bundle: `${kubernetesVersion}.bundle` }));
}

beforeAll(async () => {
  lab = await Lab.start({
    name: "years",
    hosts: ["mirror", "cp1", "w1", "w2", "w3"],
    kubernetesVersion: OLD,
    etcd: LASTING_ETCD,
  });
  spec = { ...lab.spec(), certificates: { days: 365 } };
  spec.workers.pop();
  await wanting(OLD);
  await lab.bundle();
  await up(lab);
  shop = await deployShop(lab);
  await writeNote(lab, "before the upgrade");
});
afterAll(() => lab?.down());

test("a lock of the old version is refused, and each stale override is flagged when the bundle is made", async () => {
  await wanting(NEW);
  copyFileSync(at(`${OLD}.lock.json`), at(spec.lock));
  expect(await fails(lab, ["preview"])).toMatch(/does not cover this spec[\s\S]*kube-apiserver:v1.34.3/);
  const flagged = (await lab.bundle()).match(/images.overrides.(\w+).tag may be stale/g) ?? [];
  expect(flagged).toHaveLength(spec.images.overrides.coredns ? 1 : 0);
});

test("preview refuses a skipped minor and a bundle that lacks an image, and else tells the order", async () => {
  const lock = readFileSync(at(spec.lock), "utf8");
  writeFileSync(at("far.lock.json"), lock.replaceAll(NEW, "1.35.0"));
  lab.writeSpec({ ...spec, kubernetesVersion: "1.35.0", lock: "far.lock.json", allowCgroupV1: true });
  expect(await fails(lab, ["preview"])).toMatch(/from Kubernetes 1.33.4 to 1.35.0\s+cause: that skips a minor/);

  lab.writeSpec(spec);
  const layer = JSON.parse(lock)
    .images.find(({ role }) => role === "kube-scheduler")
    .platforms[0].layers.at(-1);
  const blob = at(`${spec.bundle}/blobs/${layer.replace(":", "/")}`);
  renameSync(blob, at("blob"));
  expect(await fails(lab, ["preview"])).toMatch(
    /lacks what the upgrade needs\s+cause: .*kube-scheduler:v1.34.3 is missing/,
  );
  renameSync(at("blob"), blob);

  const shown = await succeeds(lab, ["preview"]);
  expect(shown).toMatch(/Upgrade from 1.33.4 to 1.34.3[\s\S]*2\. a snapshot is taken on cp1\s+3\. the control planes/);
  expect(shown).toMatch(/w1[^:\n]*: drain.*; after the control planes, 1 worker at a time/);
});

test("an upgrade stops at a control plane that fails, and is backed out by putting the version back", async () => {
  lab.writeSpec({ ...spec, scheduler: { extraArgs: { "no-such-flag": true } } });
  const said = await fails(lab, UP);
  expect(said).toContain("cp1: kube-scheduler keeps exiting, as a flag is wrong");
  snapshot = /before the upgrade is in (cp1:\S+)/.exec(said)?.[1] ?? "";
  expect(await on(lab, "w1", "kubelet --version")).toContain(OLD);
  await wanting(OLD);
  await up(lab);
  expect(await kubelets()).toEqual([OLD, OLD, OLD]);
  expect(await systemPods(lab)).toEqual(await plannedPods(lab, "IfNotPresent"));
  await expectClean(lab);
});

test("an upgrade fails no call to a Service, keeps a lone pod, and leaves only images of the new plan in use", async () => {
  await apply(lab, lonePod("lone", "w1", lab.busybox));
  await wanting(NEW);
  const stop = await keepCalling(lab, "cp1", shop);
  await up(lab);
  expect(await systemPods(lab)).toEqual(await plannedPods(lab, "IfNotPresent"));
  const { answered, failed } = await stop();
  console.log(`${answered} calls were answered during the upgrade`);
  expect([answered > 100, failed]).toEqual([true, []]);
  expect(await kubelets()).toEqual([NEW, NEW, NEW]);

  await lab.must(["kubectl", "delete", "pod/lone"]);
  const { images } = JSON.parse(await lab.must(["airlock", "plan", "cluster.yaml", "--json"]));
  const planned = images.flatMap(({ source, target }) => [source, target]);
  await eventually("the lone pod's sandbox to go", 30, async () => {
    const inUse = (await Promise.all(NODES.map((host) => imagesInUse(lab, host)))).flat();
    expect(inUse).toContain(`${lab.address("mirror")}:5000/registry.k8s.io/pause:3.10.1`);
    expect(inUse.filter((image) => !planned.includes(image))).toEqual([]);
  });
  await expectClean(lab);
  await writeNote(lab, "after the upgrade");
});

test("a downgrade is refused", async () => {
  await wanting(OLD);
  expect(await fails(lab, ["preview"])).toMatch(/from Kubernetes 1.34.3 to 1.33.4\s+cause: that is a downgrade/);
  await wanting(NEW);
});

test("a new CA and new logins for the mirror overlap with the old ones until every node has switched", async () => {
  const trust = `/etc/containerd/certs.d/${lab.address("mirror")}:5000`;
  await on(lab, "w1", `cp -r ${trust} /tmp/old`);
  const ask = (folder: string) =>
    on(
      lab,
      "w1",
      `curl -so /dev/null -w '%{http_code}' --cacert ${folder}/airlock.crt -H "Authorization: $(grep -om1 'Basic [^"]*' ${folder}/hosts.toml)" https://${lab.address("mirror")}:5000/v2/`,
    );
  edit(() => Object.assign(spec.mirror, { caGeneration: 2, loginGeneration: 2 }));
  const { deployment } = JSON.parse(await lab.must(["pulumi", "stack", "export"]));
  const mirror = deployment.resources.filter(({ type }) => /:(MirrorCredentials|Registry)$/.test(type));
  await succeeds(lab, [...UP, ...mirror.flatMap(({ urn }) => ["--target", urn])]);
  expect(await ask("/tmp/old")).toBe("200");

  expect(await up(lab)).toContain("no longer accepts airlock-pull.");
  expect(await on(lab, "w1", `cat ${trust}/airlock.crt`)).not.toBe(await on(lab, "w1", "cat /tmp/old/airlock.crt"));
  expect(await eventually("the mirror", 10, async () => [await ask("/tmp/old"), await ask(trust)])).toEqual([
    "401",
    "200",
  ]);
  await expectClean(lab);
});

test("a new mirror, pull policy and API server flag reach every place, and a pod that names the old mirror still starts", async () => {
  const [old, now] = ["mirror", "w3"].map((host) => `${lab.address(host)}:5000`);
  const named = lonePod("named", "w1", `${old}/docker.io/library/${lab.busybox}`);
  Object.assign(named.spec.containers[0], { imagePullPolicy: "Always" });
  const template = { spec: { ...named.spec, restartPolicy: "Never" } };
  await apply(lab, named, {
    ...{ apiVersion: "batch/v1", kind: "CronJob", metadata: { name: "yearly" } },
    spec: { schedule: "@yearly", suspend: true, jobTemplate: { spec: { template } } },
  });
  edit(() => {
    spec.mirror.host.address = lab.address("w3");
    Object.assign(spec.images, { pullPolicy: "Always", alwaysPullAtBoot: true });
    spec.apiServer = { extraArgs: { "event-ttl": "2h" } };
  });
  const said = await up(lab);
  expect(said).toContain(
    `trusting the old mirror ${old} while these workloads use it: default/named, CronJob default/yearly`,
  );
  expect(said).toContain("is left running, for default/named");
  expect(await systemPods(lab)).toEqual(await plannedPods(lab, "Always"));
  expect(await on(lab, "cp1", "pgrep -a kube-apiserver")).toContain("--event-ttl=2h");
  await lab.must(["kubectl", "delete", "pod/named"]);
  await apply(lab, named);
  await lab.must(["kubectl", "wait", "pod/named", "--for=condition=Ready", "--timeout=60s"]);

  await lab.must(["kubectl", "delete", "pod/named"]);
  await expectClean(lab);
  await lab.must(["kubectl", "delete", "cronjob/yearly"]);
  await up(lab);
  await lab.powerOff("mirror");
  for (const host of NODES) {
    expect(await on(lab, host, `grep -rl ${old} /etc/containerd /etc/kubernetes /var/lib/kubelet/*.* || true`)).toBe(
      "",
    );
    expect(await on(lab, host, "cat /etc/containerd/config.toml")).toContain(now);
  }
  await expectClean(lab);
});

test("a dead mirror is rebuilt on a blank host with the same CA and logins", async () => {
  const trust = () => on(lab, "w1", "cat /etc/containerd/certs.d/*/*");
  const before = await trust();
  await lab.wipe("w3");
  await up(lab);
  expect(await trust()).toBe(before);
  expect(await checkPods(lab, { pullPolicy: "Always" })).toHaveLength(6);
  await lab.must(["kubectl", "delete", "pods", "--all", "--namespace=lab-check"]);
});

test("certificates inside the window are renewed, the mirror's too, and the kubeconfig follows", async () => {
  const served = (place: string) =>
    lab.must(["sh", "-c", `openssl s_client -connect ${place} </dev/null 2>/dev/null | openssl x509 -noout -enddate`]);
  const daysLeft = async (place: string) =>
    Math.round((Date.parse((await served(place)).slice(9)) - Date.now()) / 86_400_000);
  const before = await output("kubeconfig");
  edit(() => Object.assign(spec, { certificates: { days: 3650, renewWithinDays: 400 } }));
  expect(await succeeds(lab, ["preview"])).toMatch(
    /cp1: certificate \/etc\/kubernetes\/pki\/apiserver.crt\s+found: +expires on/,
  );
  await up(lab);
  expect(await output("kubeconfig")).not.toBe(before);
  const places = [`${lab.address("cp1")}:6443`, `${lab.address("cp1")}:2379`, `${lab.address("w3")}:5000`];
  expect(await Promise.all(places.map(daysLeft))).toEqual([3650, 3650, 3650]);
  await expectClean(lab);
});

test("preview says what is lost with a node, and local volumes and disruption budgets hold a removal back", async () => {
  const nodeSelectorTerms = [{ matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values: ["w2"] }] }];
  const volume = { capacity: { storage: "1Gi" }, accessModes: ["ReadWriteOnce"], local: { path: "/srv" } };
  await apply(lab, shopBudget(2), lonePod("lone", "w2", lab.busybox, { volumes: [{ name: "tmp", emptyDir: {} }] }), {
    ...{ apiVersion: "v1", kind: "PersistentVolume", metadata: { name: "disk" } },
    spec: { ...volume, nodeAffinity: { required: { nodeSelectorTerms } } },
  });
  const placed = { spec: { template: { spec: { nodeSelector: { "kubernetes.io/hostname": "w2" } } } } };
  await lab.must(["kubectl", "patch", "deployment/shop", "--patch", JSON.stringify(placed)]);
  await lab.must(["kubectl", "rollout", "status", "deployment/shop", "--timeout=60s"]);
  edit(() => spec.workers.pop());
  expect(await fails(lab, ["preview"])).toMatch(/w2: not removed, as it holds local volumes\s+cause: disk/);

  edit(() => Object.assign(spec, { discardVolumesOn: ["w2"], drainTimeout: 5 }));
  expect(await succeeds(lab, ["preview"])).toMatch(
    /lost: local volumes disk .*\s+lost: unmanaged pods default\/lone\s+lost: the emptyDir/,
  );
  expect(await fails(lab, UP)).toMatch(
    /w2: not drained within 5 s, so it stays in service\s+cause: .*disruption budget/,
  );
  expect((await kubectl(lab, "get", "node/w2")).spec.unschedulable).toBeUndefined();
  await lab.must(["kubectl", "delete", "pdb/shop"]);
  edit(() => Object.assign(spec, { drainTimeout: 60 }));
  await up(lab);
  await expectReady(lab, ["cp1", "w1"]);
});

test("the snapshot from before an upgrade takes the cluster back to that version", async () => {
  expect(await airlock(lab, ["restore", "--from", snapshot, "--yes"])).toEqual({
    code: 1,
    output: expect.stringContaining(`it was taken on Kubernetes ${OLD}, and the spec says ${NEW}`),
  });
  await wanting(OLD);
  const { code, output: said } = await airlock(lab, ["restore", "--from", snapshot, "--yes"]);
  expect(code, said).toBe(0);
  expect(await readNote(lab)).toBe("before the upgrade");
  await expectReady(lab, ["cp1", "w1"]);
  expect(await kubelets()).toEqual([OLD, OLD]);
  expect(await checkPods(lab)).toHaveLength(2);
  await expectClean(lab);
});
