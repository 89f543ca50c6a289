import { mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runtime } from "@pulumi/pulumi";
import ts from "typescript";
import { expect, test } from "vitest";
import { OfflineCluster, readClusterFile } from "../../src";
import { isTree, mapValues, merge, Secrets } from "../../src/base";
import { changesBetween } from "../../src/provider/diff";
import { Summary } from "../../src/provider/summary";
import { RESOURCE_TYPES } from "../../src/resources/all";
import { describeChanges } from "../../src/review/changes";
import { must } from "../lab/command";
import { archive } from "../lab/upstream/archive";
import { checkout } from "../support/cluster-file";
import { images, program } from "../support/images";
import { site } from "../support/site";

function plain(value, secrets: Secrets) {
  if (Array.isArray(value)) return value.map((each) => plain(each, secrets));
  if (!runtime.isRpcSecret(value)) return isTree(value) ? mapValues(value, (each) => plain(each, secrets)) : value;
  secrets.add(value.value);
  return plain(value.value, secrets);
}

/** Runs a program under the mocks of Pulumi's own guide to unit tests, which answer with the inputs and nothing else. */
async function declare(args: object, isPreview = false, outputs = {}) {
  const declared = new Map<string, { type: string; inputs }>();
  const newResource = ({ type, name, inputs, custom }) => {
    if (custom) declared.set(name, { type, inputs });
    return { id: `${name}_id`, state: { ...inputs, ...outputs[type] } };
  };
  await runtime.setMocks({ call: ({ inputs }) => inputs, newResource }, "project", "stack", isPreview);
  const cluster = new OfflineCluster("edge", args as never);
  const endpoint = await new Promise((resolve) => cluster.endpoint.apply(resolve));
  await runtime.disconnect();
  return { declared, endpoint };
}

test.each([false, true])("a cluster is declared under plain mocks, with preview: %s", async (isPreview) => {
  const { at, ok } = await site();
  await ok("bundle create");
  const { declared, endpoint } = await declare({ ...readClusterFile(at("cluster.yaml")), allowPools: true }, isPreview);
  expect(endpoint).toBe("192.0.2.11:6443");
  expect(declared.get("edge-workers-w1")).toMatchObject({ inputs: { node: { address: "192.0.2.21" } } });
});

test("the guide's unit test passes as it is written", async () => {
  const { at, ok, spec, downloads, web } = await site();
  downloads.set("/registry.tgz", (await archive({ registry: { program: program("registry") } })).bytes);
  spec.upstream.binaries.registry = `${web}/registry.tgz`;
  spec.mirror = { host: { address: "192.0.2.5" } };
  spec.workers = [...spec.workers, { name: "w2", address: "192.0.2.22" }];
  await ok("bundle create");
  rmSync(at("edge.bundle"), { recursive: true });
  const guide = readFileSync(join(checkout, "docs/guides/components.md"), "utf8");
  const [, code] = /## Write a unit test.*?```ts\n(.*?)```/s.exec(guide);
  writeFileSync(
    at("cluster.test.cjs"),
    ts.transpile(code, { module: "commonjs", target: "es2022", esModuleInterop: true } as never),
  );
  mkdirSync(at("node_modules"));
  symlinkSync(checkout, at("node_modules/pulumi-airlock"));
  symlinkSync(join(checkout, "node_modules/@pulumi"), at("node_modules/@pulumi"));
  expect(await must([process.execPath, "--test-reporter=tap", "cluster.test.cjs"], { cwd: at() })).toContain(
    "# pass 1",
  );
});

test("an add-on's objects are declared once its release is given a revision", async () => {
  const { at, ok, spec } = await site();
  writeFileSync(at("shop.yaml"), "{ apiVersion: v1, kind: ConfigMap, metadata: { name: shop, namespace: default } }");
  spec.addons = [{ name: "shop", manifest: "./shop.yaml" }];
  await ok("bundle create");
  const release = { "airlock:index:AddonRelease": { revision: 1, event: "install" } };
  const { declared } = await declare(readClusterFile(at("cluster.yaml")), false, release);
  expect([...declared.values()].map(({ type }) => type)).toContain("kubernetes:core/v1:ConfigMap");
});

type Declared = Awaited<ReturnType<typeof declare>>["declared"];

async function summaryOf(before: Declared, after: Declared) {
  const secrets = new Secrets();
  const summary = new Summary(secrets);
  for (const [name, { type, inputs: wanted }] of after) {
    const [old, inputs] = plain([before.get(name)?.inputs, wanted], secrets);
    const paths = changesBetween({ ...old, access: null }, { ...inputs, access: null }).map(([path]) => path);
    const scope = RESOURCE_TYPES.find((each) => each.type === type).scope?.(inputs) ?? {};
    if (!old) summary.addNew(type, inputs, Promise.resolve(undefined));
    else if (paths.length > 0) summary.addUpdate({ type, scope, before: old, after: inputs, paths, removals: [] });
  }
  const changes = await summary.take();
  return describeChanges({ ...changes, order: [] }).map((line) => line.trim());
}

const TOKEN = "marker-of-a-secret";
const file = (content: string, more = {}) => ({ os: { files: [{ path: "/etc/a.conf", content, ...more }] } });
const worker = (more: object) => ({ workers: [{ name: "w1", address: "192.0.2.21", ...more }] });
const proxy = (password: string) => ({ runtime: { proxy: { url: `http://ops:${password}@192.0.2.9:3128` } } });

const EDITS: [before: object, after: object, ...said: string[]][] = [
  [{}, { kubelet: { maxPods: 150 } }, "+ kubelet.maxPods: 150  (cp1, w1)"],
  [{ kubelet: { maxPods: 150 } }, { kubelet: { maxPods: 90 } }, "~ kubelet.maxPods: 150 => 90  (cp1, w1)"],
  [worker({ kubelet: { maxPods: 57 } }), {}, "- kubelet.maxPods: 57  (w1)"],
  [{}, worker({ labels: { "site.test/line": "2" } }), '+ labels["site.test/line"]: 2  (w1)'],
  [{}, worker({ taints: [{ key: "gpu", effect: "NoSchedule" }] }), "+ taints: gpu:NoSchedule  (w1)"],
  [{}, { apiServer: { extraArgs: { v: "4" } } }, "+ apiServer.extraArgs.v: 4  (cp1)"],
  [{}, { kubeProxy: { mode: "ipvs" } }, "+ kubeProxy.mode: ipvs"],
  [{}, { dataDisks: { etcd: "/mnt/data" } }, "+ dataDisks.etcd: /mnt/data  (cp1)"],
  [{}, { os: { sysctls: { "vm.swappiness": 1 } } }, '+ os.sysctls["vm.swappiness"]: 1  (cp1, w1)'],
  [
    file("a\nb\n"),
    file("a\nc\n"),
    '- os.files["/etc/a.conf"].content: b  (cp1, w1)',
    '+ os.files["/etc/a.conf"].content: c  (cp1, w1)',
  ],
  [
    file("a", { mode: "0640" }),
    file(TOKEN, { mode: "0640" }),
    '~ os.files["/etc/a.conf"].content: other content  (cp1, w1)',
  ],
  [file("a"), file("a", { mode: "0600" }), '~ os.files["/etc/a.conf"].mode: 644 => 600  (cp1, w1)'],
  [proxy(`${TOKEN}-1`), proxy(`${TOKEN}-2`), "~ runtime.proxy.url: other content  (cp1, w1)"],
];

test("a preview says each edit once, in the spec's terms, and shows no secret", async () => {
  const { at, ok, spec, publish } = await site();
  await ok("bundle create");
  const declared = async (edit = {}) => (await declare(merge(readClusterFile(at("cluster.yaml")), edit))).declared;
  for (const [before, after, ...said] of EDITS)
    expect
      .soft(await summaryOf(await declared(before), await declared(after)))
      .toEqual(["Changes in the program:", ...said]);

  const first = await declared();
  expect((await summaryOf(first, await declared(file(TOKEN, { secret: true })))).join()).toContain("(not shown)");
  expect(await summaryOf(new Map(), first)).toEqual([
    "To be built:",
    "cluster         edge, at 192.0.2.11:6443",
    "Kubernetes      1.34.3",
    "network         bridge, pods 10.244.0.0/16, services 10.96.0.0/12",
    "images          8",
    expect.stringMatching(/^runtime +containerd 2/),
    "control planes  cp1 (192.0.2.11)",
    "workers         w1 (192.0.2.21)",
  ]);

  await publish("team/more", "2", images.single("more"));
  spec.images.extra = ["team/more:2"];
  await ok("bundle create");
  expect(await summaryOf(first, await declared())).toEqual([
    "Changes in the program:",
    "- image docker.io/team/app:1",
    "+ image docker.io/team/more:2",
  ]);
});
