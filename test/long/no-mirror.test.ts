import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { pointFor, upAfterFault } from "../full/interrupt";
import { Lab, type Spec } from "../lab/lab";
import { checkPods } from "../lab/pods";
import { newest } from "../lab/upstream/binaries";
import { eventually } from "../lab/wait";
import { images } from "../support/images";
import { newerKubeadm } from "../support/newer-kubeadm";
import {
  editSpec,
  expectClean,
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
import { imagesInUse } from "./web";

// The tests run in order, each from where the last one ended.

const SPARE = "apps.test/spare:1";
let lab: Lab;
let spec: Spec;
const at = (name: string) => join(lab.folder, name);
const held = (host: string) => on(lab, host, "ctr -n k8s.io images list --quiet");

beforeAll(async () => {
  lab = await Lab.start({ name: "bare", hosts: ["cp1", "w1"], kubernetesVersion: "1.33.4" });
  await images.save(at("spare.tar"), (await images.single("spare")).digest);
  spec = editSpec(lab, (edited) => {
    edited.mirror = undefined;
    edited.images.pullPolicy = "Never";
    edited.images.extra.push({ image: SPARE, from: "spare.tar", nodes: "workers" });
  });
});
afterAll(() => lab?.down());

test("where the lock was made with no kubeadm to ask, a node's own refuses a wrong list before anything is installed", async () => {
  writeFileSync(at("darwin.js"), 'Object.defineProperty(process, "platform", { value: "darwin" })');
  const kubeadm = await newerKubeadm(at("kubeadm"), { "3.10.1": "3.99.1" });
  const later = await lab.atVersions({ kubernetesVersion: "1.34.3" }, structuredClone(spec));
  lab.writeSpec({ ...later, upstream: { ...later.upstream, binaries: { ...later.upstream?.binaries, kubeadm } } });
  await lab.bundle({ NODE_OPTIONS: `--require ${at("darwin.js")}` });
  expect(await fails(lab, UP)).toMatch(/kubeadm 1.34.3 wants other images .*\s+cause: it wants pause:3.99.1/);
  expect(await on(lab, "cp1", "ls /usr/local/bin /etc/containerd 2>/dev/null || true")).toBe("/usr/local/bin:");
  rmSync(at("bare.lock.json"));
  lab.writeSpec(await lab.atVersions({ kubernetesVersion: "1.33.4" }, spec));
  await lab.bundle();
});

test("each node gets the images of its role under the names that the kubelet asks for", async () => {
  expect(await up(lab)).toMatch(/loading \S+: [\d.]+ \w+ of [\d.]+ MiB/);
  expect(await systemPods(lab)).toEqual(await plannedPods(lab, "Never"));
  expect(await checkPods(lab, { pullPolicy: "Never" })).toHaveLength(2);
  const has = async (host: string) => (await held(host)).match(/\/(etcd|spare):/g);
  expect([await has("cp1"), await has("w1")]).toEqual([["/etcd:"], ["/spare:"]]);
  await expectClean(lab);
});

test("Kubernetes, its pause image and containerd are upgraded under Never, through an interruption", async () => {
  await writeNote(lab, "earlier");
  await lab.must(["kubectl", "delete", "pods", "--namespace=lab-check", "--all"]);
  lab.writeSpec(await lab.atVersions({ kubernetesVersion: "1.34.3", containerd: newest.containerd }, spec));
  await lab.bundle();
  await upAfterFault(lab, pointFor("upgrade", "bare"), "cp1");
  expect(await systemPods(lab)).toEqual(await plannedPods(lab, "Never"));
  for (const { status } of (await kubectl(lab, "get", "nodes")).items)
    expect(JSON.stringify(status.nodeInfo)).toMatch(/containerd:\/\/v?2\.3\.8.*"kubeletVersion":"v1.34.3/);
  expect((await imagesInUse(lab, "w1")).filter((image) => /pause/.test(image))).toEqual([
    "registry.k8s.io/pause:3.10.1",
  ]);
  expect(await readNote(lab)).toBe("earlier");
  expect(await checkPods(lab, { pullPolicy: "Never" })).toHaveLength(2);
  await expectClean(lab);
});

test("a node is sent only the blobs that it lacks", async () => {
  const received = async () => Number(await on(lab, "w1", "cat /sys/class/net/eth0/statistics/rx_bytes"));
  const registries = { "twin.test": spec.upstream?.registries["registry.k8s.io"] ?? "https://registry.k8s.io" };
  spec.upstream = { ...spec.upstream, registries: { ...spec.upstream?.registries, ...registries } };
  // The layers of kube-proxy, which are tens of MiB, under another name.
  spec.images.extra = [spec.images.extra[1], "twin.test/kube-proxy:v1.34.3"];
  lab.writeSpec(spec);
  await lab.bundle();
  const before = await received();
  await up(lab);
  expect(await held("w1")).toContain("twin.test/kube-proxy:v1.34.3");
  expect((await received()) - before).toBeLessThan(2 ** 20);
});

test("a kubelet that is short of disk collects an image that has left the set, and none that is pinned", async () => {
  expect(await held("w1")).toContain(lab.busybox);
  await lab.must(["kubectl", "delete", "pods", "--namespace=lab-check", "--all"]);
  const pressure =
    "s/imagefs.available: .*/imagefs.available: 99.99%/; s/^imageMinimumGCAge: .*/imageMinimumGCAge: 1s/";
  await on(lab, "w1", `sed -i '${pressure}' /var/lib/kubelet/config.yaml; systemctl restart kubelet`);
  await eventually("the kubelet to collect busybox", 150, async () => {
    expect(await held("w1")).not.toContain(lab.busybox);
  });
  expect((await held("w1")).match(/\/(spare|coredns|pause):/g)?.sort()).toEqual(["/coredns:", "/pause:", "/spare:"]);
});

test("preview says where a containerd does not honour pins", async () => {
  editSpec(lab, (edited) => Object.assign(edited, { kubelet: {} }), structuredClone(spec));
  expect(await succeeds(lab, ["preview"])).not.toContain("honour");
  const lock = readFileSync(at("bare.lock.json"), "utf8");
  writeFileSync(at("bare.lock.json"), lock.replace(newest.containerd, "1.7.2"));
  editSpec(
    lab,
    (edited) => Object.assign(edited, { kubelet: {}, runtime: { ...spec.runtime, version: "1.7.2" } }),
    spec,
  );
  expect(await succeeds(lab, ["preview"])).toContain("containerd 1.7.2 does not honour pins, on cp1, w1");
});
