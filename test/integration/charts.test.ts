import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { parseObjects } from "../../src/addons/objects";
import { readAddons } from "../../src/bundle/addons";
import { addonSchema } from "../../src/spec/schema/addon";
import { must } from "../lab/command";
import { defaultKubernetesVersion, kubectlPath, pathWithChartTools } from "../lab/programs";
import { scratchFolder } from "../support/cluster-file";

beforeAll(async () => {
  process.env.PATH = await pathWithChartTools();
});

function chart(files: Record<string, string>, more = "") {
  const folder = scratchFolder();
  for (const [name, text] of Object.entries({
    "Chart.yaml": `apiVersion: v2\nname: c\nversion: 1.0.0\n${more}`,
    ...files,
  })) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}

const render = (sources: object[], kubernetesVersion = "1.34.3") =>
  readAddons(
    sources.map((source, index) => addonSchema.parse({ name: `a${index}`, ...source })),
    { kubernetesVersion, bundle: "no.bundle", lock: "no.lock.json" },
  );
const showing = (name: string, text: string) =>
  `{ apiVersion: v1, kind: ConfigMap, metadata: { name: ${name} }, data: { a: "${text}" } }\n`;
const asking = (name: string, apis: string[]) =>
  showing(name, apis.map((api) => `{{ if .Capabilities.APIVersions.Has \`${api}\` }}${api} {{ end }}`).join(""));
const shown = ({ objects }) => objects.flatMap(({ data }) => data?.a.trim() ?? []);
const definition = (kind: string) =>
  JSON.stringify({
    ...{ apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition", metadata: { name: kind } },
    spec: { group: "x.test", names: { kind }, versions: [{ name: "v1", served: true }] },
  });

test("a chart and its subcharts see the APIs of the cluster's version, and no removed one", async () => {
  const apis = [
    "policy/v1/PodDisruptionBudget",
    "policy/v1beta1",
    "resource.k8s.io/v1",
    "flowcontrol.apiserver.k8s.io/v1beta3",
  ];
  const folder = chart({
    "templates/a.yaml": asking("a", apis),
    "charts/sub/Chart.yaml": "apiVersion: v2\nname: sub\nversion: 1.0.0",
    "charts/sub/templates/a/b.yaml": asking("b", apis),
  });
  for (const [version, seen] of [
    ["1.31.4", `${apis[0]} ${apis[3]}`],
    ["1.34.3", `${apis[0]} ${apis[2]}`],
  ])
    expect(shown((await render([{ chart: folder }], version))[0])).toEqual([seen, seen]);
});

test("every way to ask for the version gives what helm template gives", async () => {
  const ways = ["", ".Version", ".GitVersion", ".Major", ".Minor", ".String"].map(
    (way) => `{{ .Capabilities.KubeVersion${way} }}`,
  );
  const folder = chart({
    "templates/a.yaml": showing("a", `${ways} {{ .Capabilities.HelmVersion.Version }} {{ tpl \`${ways[2]}\` . }}`),
  });
  const plain = parseObjects(await must(["helm", "template", folder, "--kube-version=1.34.3"]), "it");
  expect(shown((await render([{ chart: folder }]))[0])).toEqual(shown({ objects: plain }));
});

test("a chart sees the APIs of its own crds folder, of earlier add-ons and of apiVersions, and not of later ones", async () => {
  const apis = ["Early", "Own", "Stated", "Late"].map((kind) => `x.test/v1/${kind}`);
  const folder = chart({ "templates/a.yaml": asking("a", apis), "crds/own.yaml": definition("Own") });
  const others = chart({ "early.json": definition("Early"), "late.json": definition("Late") });
  const [, own] = await render([
    { manifest: join(others, "early.json") },
    { chart: folder, apiVersions: [apis[2]] },
    { manifest: join(others, "late.json") },
  ]);
  expect(shown(own)).toEqual([apis.slice(0, 3).join(" ")]);
});

test("an object of a removed API is refused with its file and the API to use", async () => {
  const folder = chart({ "templates/old.yaml": "apiVersion: batch/v1beta1\nkind: CronJob\nmetadata: { name: j }" });
  await expect(render([{ chart: folder }])).rejects.toThrow(
    /a document that c\/templates\/old.yaml renders has CronJob j.*\s+cause: Kubernetes 1.25 removed.*\s+fix: .* to batch\/v1$/,
  );
});

test("a hook that never runs blocks nothing, and one that runs may have a generateName", async () => {
  const hook = (when: string, name: string, api = "batch/v1") =>
    `{ apiVersion: ${api}, kind: Job, metadata: { ${name}, annotations: { helm.sh/hook: ${when} } } }\n`;
  const hooks = [
    hook("pre-delete", "generateName: bye-", "batch/v1beta1"),
    hook("post-delete", "name: hi"),
    hook("pre-install", "generateName: hi-"),
    hook("post-install", "generateName: hi-"),
  ];
  const [{ objects }] = await render([{ chart: chart({ "templates/a.yaml": hooks.join("---\n") }) }]);
  expect(objects.map(({ metadata }) => metadata.name.replace(/[\da-f]{5}$/, "")).sort()).toEqual([
    "bye-",
    "hi",
    "hi-",
    "hi-",
  ]);
});

test("what a chart makes up is found, and its annotation names an image", async () => {
  const annotations = 'annotations:\n  artifacthub.io/images: "- { name: x, image: a.test/x:1 }"';
  const templates = [
    showing("a", "{{ randAlphaNum 12 }}"),
    showing("b", "{{ now | date `15:04` }}"),
    showing("c", "same"),
  ];
  const folder = chart({ "templates/a.yaml": templates.join("---\n") }, annotations);
  const [[first], [second]] = [await render([{ chart: folder }]), await render([{ chart: folder }])];
  expect(first.generated.values.map(({ id }) => id)).toEqual(["ConfigMap a data.a", "ConfigMap b data.a"]);
  expect(second.generated.source).toBe(first.generated.source);
  expect(first.images).toMatchObject([{ image: "a.test/x:1", how: "sure" }]);
});

test("awkward manifests are read as the real kubectl reads them", async () => {
  const head = (name: string) => `apiVersion: x.test/v1\nkind: Thing\nmetadata: { name: ${name} }\n`;
  const bodies = [
    'spec:\n  args: [\n  "a",\n  "b"\n  ]',
    'spec:\n  text: "one\ntwo"\n  other: \'{\n  "a": 1\n}\'',
    "spec: [yes, No, on, OFF, y, ~, Null, 0400, 0o17, 089, 0x1F, 0b11, 1_000, -0, +1, 1e3, .5, 1., 1.30, 1:30, 2024-01-02, 1.2.3, =]",
    "spec: { on: 1, 2: b, a: 1, a: 2 }",
    "spec: [!!str 1, !!binary aGk=, !own text, !own { a: 1 }]",
    "base: &b { a: 1, c: 1 }\nspec: { <<: *b, c: 2 }",
    "spec: |+\n  kept\n\nmore: >-\n  a\n  b\n",
  ];
  const json = ["j", "k"].map((name) =>
    JSON.stringify({ apiVersion: "x.test/v1", kind: "Thing", metadata: { name } }, null, "\t"),
  );
  const kubectl = [
    await kubectlPath(defaultKubernetesVersion),
    "annotate",
    "--local",
    "-f",
    "-",
    "none-",
    "-o",
    "json",
  ];
  for (const text of [
    bodies.map((body, index) => head(`t${index}`) + body).join("\n---\n"),
    json.join("\n"),
    json.join(""),
  ]) {
    const printed = await must(kubectl, { input: text });
    const theirs = printed.split(/(?<=^\})\n(?=\{)/m).map((each) => JSON.parse(each));
    for (const { metadata } of theirs) delete metadata.annotations;
    expect(parseObjects(text, "it")).toEqual(theirs);
  }
});
