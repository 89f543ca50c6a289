import { copyFileSync, cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { stringify } from "yaml";
import { checkout } from "../lab/cache";
import { Lab, type Spec } from "../lab/lab";
import { installPlugins } from "../lab/operator/plugins";
import { defaultKubernetesVersion } from "../lab/programs";
import {
  airlock,
  DESTROY,
  expectClean,
  expectKnownApis,
  expectReady,
  fails,
  kubectl,
  preview,
  succeeds,
  UP,
  up,
} from "../support/stack";

// The tests run in order, each from where the last one ended.

const GREETING = "only for the chart";
let lab: Lab;
let spec: Spec;

/** Enough of a pod network for one node. Like a real one, it runs before any node is Ready. */
function podNetwork() {
  const ipam = { type: "host-local", subnet: "10.244.0.0/24", routes: [{ dst: "0.0.0.0/0" }] };
  const config = {
    cniVersion: "0.4.0",
    name: "own",
    plugins: [{ type: "bridge", bridge: "cni0", isGateway: true, hairpinMode: true, ipam }],
  };
  const labels = { app: "network" };
  const common = { image: lab.busybox, volumeMounts: [{ name: "cni", mountPath: "/cni" }] };
  const pod = {
    ...{ hostNetwork: true, tolerations: [{ operator: "Exists" }], terminationGracePeriodSeconds: 1 },
    initContainers: [
      { name: "install", ...common, command: ["sh", "-c", 'echo "$0" > /cni/10-own.conflist', JSON.stringify(config)] },
    ],
    containers: [{ name: "idle", ...common, command: ["sleep", "inf"] }],
    volumes: [{ name: "cni", hostPath: { path: "/etc/cni/net.d", type: "DirectoryOrCreate" } }],
  };
  const metadata = { name: "network" };
  return {
    kind: "List",
    items: [
      {
        apiVersion: "apps/v1",
        kind: "DaemonSet",
        metadata,
        spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } },
      },
      { apiVersion: "v1", kind: "Secret", metadata, stringData: { key: "written in the manifest" } },
    ],
  };
}

function writeSpec() {
  lab.writeSpec(spec);
  const file = join(lab.folder, "cluster.yaml");
  writeFileSync(file, readFileSync(file, "utf8").replace("FROM_A_FILE", "!file greeting"));
}

const MADE_UP = `{{- $ca := genCA "shop" 365 }}
apiVersion: v1
kind: Secret
metadata: { name: {{ .Release.Name }}-login }
data:
  password: {{ randAlphaNum 20 | b64enc }}
  ca.crt: {{ $ca.Cert | b64enc }}
  ca.key: {{ $ca.Key | b64enc }}
`;
const madeUp = async () => (await kubectl(lab, "get", "secret/shop-login", "-n", "shop")).data;
const hookRun = async () => (await kubectl(lab, "get", "job/shop-check", "-n", "shop")).metadata.uid;

beforeAll(async () => {
  lab = await Lab.start({ name: "addons", hosts: ["mirror", "cp1"] });
  await installPlugins(lab.home);
  cpSync(join(checkout, "examples/addons/shop"), join(lab.folder, "shop"), { recursive: true });
  // The program's own Chart resource uses this folder too, and has nothing that keeps values.
  writeFileSync(
    join(lab.folder, "shop/templates/login.yaml"),
    `{{- if eq .Release.Name "shop" }}\n${MADE_UP}{{- end }}\n`,
  );
  copyFileSync(join(__dirname, "addons-program.js"), join(lab.folder, "stack.js"));
  writeFileSync(join(lab.folder, "network.yaml"), `---\n---\n${stringify(podNetwork())}`);
  writeFileSync(join(lab.folder, "greeting"), `${GREETING}\n`);
  spec = lab.spec();
  Object.assign(spec.images, { extra: [], pullPolicy: "Always" });
  Object.assign(spec.controlPlanes[0], { taints: [] });
  spec.network = { cni: "none" };
  spec.addons = [
    { name: "network", manifest: "network.yaml", namespace: "kube-system" },
    { name: "shop", chart: "shop", namespace: "shop", values: { image: lab.busybox, greeting: "FROM_A_FILE" } },
  ];
  writeSpec();
  await lab.bundle({ PATH: `${lab.home}/bin:${process.env.PATH}` });
});
afterAll(() => lab?.down());

test("one up builds the cluster, its pod network, a chart with a hook and the user's own resources, all from the mirror", async () => {
  // The oldest Pulumi cannot preview a Chart before its cluster exists.
  const output = await succeeds(lab, [...UP, "--diff"]);
  await expectReady(lab, ["cp1"]);
  const { items } = await kubectl(lab, "get", "pods", "--all-namespaces");
  const image = `${lab.address("mirror")}:5000/docker.io/library/${lab.busybox}`;
  const ours = items.filter(({ spec }) => spec.containers[0].image.includes("busybox"));
  const facts = ours.map(
    ({
      metadata,
      spec: {
        containers: [first],
      },
      status,
    }) => [metadata.namespace, first.name, first.image, first.imagePullPolicy, status.phase],
  );
  expect(facts.sort()).toEqual([
    ["default", "idle", image, "IfNotPresent", "Running"],
    ["default", "web", image, "Always", "Running"],
    ["kube-system", "idle", image, "IfNotPresent", "Running"],
    ["shop", "check", image, "Always", "Succeeded"],
    ["shop", "web", image, "Always", "Running"],
  ]);
  expect(await lab.must(["kubectl", "logs", "-n", "shop", "job/shop-check"])).toBe(`${GREETING}\n`);
  const stored = output + (await lab.must(["pulumi", "stack", "export"]));
  for (const secret of [
    ...Object.values(await madeUp()),
    GREETING,
    "written in the manifest",
    btoa("written in the manifest"),
  ])
    expect(stored).not.toContain(secret);
  await expectClean(lab);
});

test("charts are shown the APIs that this API server has", async () => {
  await expectKnownApis(lab, defaultKubernetesVersion);
});

test("an image that is not in the set fails the preview", async () => {
  expect(await fails(lab, ["preview"], { OWN_IMAGE: "nginx:1.27" })).toContain(
    "docker.io/library/nginx:1.27, which is not in the image set",
  );
});

test("an edited or deleted object is drift, which up repairs, apart from what is accepted", async () => {
  const before = await hookRun();
  await lab.must(["kubectl", "-n", "shop", "set", "env", "deployment/shop", "GREETING=edited"]);
  await lab.must([
    "kubectl",
    "-n",
    "shop",
    "patch",
    "deployment/shop",
    "-p",
    '{"spec":{"template":{"spec":{"terminationGracePeriodSeconds":2}}}}',
  ]);
  await lab.must(["kubectl", "-n", "shop", "delete", "service/shop"]);
  await lab.must(["kubectl", "-n", "kube-system", "patch", "secret/network", "-p", '{"stringData":{"key":"other"}}']);
  spec.drift = { accept: [{ subject: "add-on shop *GracePeriodSeconds" }] };
  writeSpec();
  const { code, output } = await airlock(lab, ["drift", "--format", "json"]);
  expect([
    code,
    JSON.parse(output).findings.map(({ status, subject, found, wanted }) => [status, subject, found, wanted]),
  ]).toEqual([
    2,
    [
      ["drift", "add-on network Secret kube-system/network data.key", "(secret)", "(secret)"],
      [
        "drift",
        "add-on shop Deployment shop/shop spec.template.spec.containers[0].env[0].value",
        "(secret)",
        "(secret)",
      ],
      ["drift", "add-on shop Service shop/shop", "(missing)", "present"],
      ["accepted", "add-on shop Deployment shop/shop spec.template.spec.terminationGracePeriodSeconds", "2", "1"],
    ],
  ]);
  await up(lab);
  const pod = (await kubectl(lab, "get", "deployment/shop", "-n", "shop")).spec.template.spec;
  expect([pod.containers[0].env[0].value, pod.terminationGracePeriodSeconds, await hookRun()]).toEqual([
    GREETING,
    2,
    before,
  ]);
  await expectClean(lab);
});

test("a new value is no drift and runs the hook again, and a new name for an add-on deletes none of its objects", async () => {
  const [before, generated] = [await hookRun(), await madeUp()];
  spec.addons[1].values.greeting = "Closed";
  spec.addons[0].name = "pods";
  writeSpec();
  const { steps, drift } = await preview(lab);
  expect(drift).toEqual({});
  expect(steps.filter((step) => step.includes("kube-system/"))).toEqual([]);
  await up(lab);
  expect(await hookRun()).not.toBe(before);
  expect(await madeUp()).toEqual(generated);
  await expectClean(lab);
});

test("what a chart has made up is read back from the cluster when the state has lost it", async () => {
  const generated = await madeUp();
  const state = JSON.parse(await lab.must(["pulumi", "stack", "export"]));
  const { urn } = state.deployment.resources.find((each) => each.urn.endsWith("addon-shop-release"));
  await succeeds(lab, ["state", "delete", urn, "--target-dependents", "--yes"]);
  await up(lab);
  expect(await madeUp()).toEqual(generated);
  await expectClean(lab);
});

test("an add-on that leaves the spec is deleted, and the whole is destroyed", async () => {
  spec.addons.pop();
  writeSpec();
  await up(lab, { OWN_IMAGE: lab.busybox });
  expect((await kubectl(lab, "get", "deployments,services,jobs", "-n", "shop")).items).toEqual([]);
  await succeeds(lab, DESTROY);
});
