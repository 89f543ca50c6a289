import { describe, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { differencesOf } from "../../../src/addons/differences";
import { mapImages } from "../../../src/addons/image-places";
import { nameOf, parseObjects, placeObjects } from "../../../src/addons/objects";
import { withValueAt } from "../../../src/addons/paths";
import { rewriter } from "../../../src/addons/policy";
import { stagesOf } from "../../../src/addons/stages";
import { formatPath, parsePath } from "../../../src/spec/problems";
import { awkwardText, fc, replaced, table, tableAndPlace } from "../../support/property";

const DIGEST = `sha256:${"a".repeat(64)}`;
const rules = {
  ...{ pullPolicy: "Never", bootPullPolicy: "Never", passThrough: ["site.example"] },
  targets: {
    "docker.io/library/app:1": "m.example/docker.io/library/app:1",
    [`quay.io/x/y:2@${DIGEST}`]: `m.example/quay.io/x/y:2@${DIGEST}`,
  },
} as const as never;
const TARGET = { image: "m.example/docker.io/library/app:1", imagePullPolicy: "Never" };
const pod = (container: object) => ({ containers: [container], initContainers: [container] });
const rewritten = (object, pointers = []) => mapImages(object, pointers, rewriter(rules, "here"));
const object = (kind: string, name: string, more = {}, annotations = {}) => ({
  apiVersion: "v1",
  kind,
  metadata: { name, annotations },
  ...more,
});

describe("images", () => {
  test.each([
    ["Pod", (spec) => spec],
    ["Deployment", (spec) => ({ template: { spec } })],
    ["CronJob", (spec) => ({ jobTemplate: { spec: { template: { spec } } } })],
    ["Workflow", (spec) => ({ steps: [{ pod: { spec } }] })],
  ])("of a %s get the mirror's name and the pull policy", (kind, holding) => {
    const made = (container) => ({ kind, spec: holding(pod(container)) });
    expect(rewritten(made({ image: "app:1", imagePullPolicy: "Always" }))).toEqual(made(TARGET));
    expect(rewritten(made(TARGET))).toEqual(made(TARGET));
  });

  test("keep their digests, and one from a registry of the site stays whole", () => {
    const containers = [{ image: `quay.io/x/y:2@${DIGEST}` }, { image: "site.example/z:1", imagePullPolicy: "Always" }];
    expect(rewritten({ kind: "Pod", spec: { containers } }).spec.containers).toEqual([
      { image: `m.example/quay.io/x/y:2@${DIGEST}`, imagePullPolicy: "Never" },
      containers[1],
    ]);
  });

  test("in a ConfigMap are rewritten, and other text stays as it is", () => {
    const embedded = { spec: pod({ image: "app:1" }) };
    const data = { yaml: stringify(embedded), json: JSON.stringify(embedded), script: "echo containers: [" };
    const result = rewritten({ kind: "ConfigMap", data }).data;
    expect([parse(result.yaml), JSON.parse(result.json), result.script]).toEqual([
      { spec: pod(TARGET) },
      { spec: pod(TARGET) },
      data.script,
    ]);
  });

  test("are found where the user points", () => {
    const made = (image: string) => ({
      kind: "Thing",
      spec: {
        parts: [{ picture: image }],
        containers: [
          {
            args: [`--helper=${image}`, "--helper", image, "app:1"],
            env: [
              { name: "RELATED_A", value: image },
              { name: "B", value: "app:1" },
            ],
          },
        ],
      },
    });
    const pointers = [{ path: "spec.parts[*].picture" }, { arg: "--helper" }, { env: "RELATED_*" }];
    expect(rewritten(made("app:1"), pointers)).toEqual(made(TARGET.image));
    expect(
      rewritten(
        made("app:1"),
        pointers.map((each) => ({ ...each, kind: "Other" })),
      ),
    ).toEqual(made("app:1"));
  });

  test("that are not in the set are refused, with the nearest that is", () => {
    expect(() => rewritten({ kind: "Pod", spec: pod({ image: "app:2" }) })).toThrow(
      /here names the image docker.io\/library\/app:2, which is not in the image set\s+cause: .*app:1/,
    );
  });

  test("an object with none comes out the same", () => {
    fc.assert(
      fc.property(table, awkwardText, (spec, text) => {
        const made = { kind: "ConfigMap", spec, data: { text: `containers${text}` } };
        expect(rewritten(made)).toEqual(made);
      }),
    );
  });
});

describe("a manifest", () => {
  const [a, b] = [object("ConfigMap", "a"), object("Service", "b")];

  test("may have empty documents, comments and lists in lists", () => {
    const list = { kind: "List", items: [a, { kind: "ServiceList", items: [b] }, { kind: "List" }] };
    expect(parseObjects(`---\n# nothing\n---\n\n---\n{}\n---\n${stringify(list)}---\n`, "m")).toEqual([a, b]);
  });

  test("gives back any data that was written in it", () => {
    fc.assert(
      fc.property(table, awkwardText, (spec, text) => {
        const made = { ...a, spec, text };
        expect(parseObjects(JSON.stringify(made), "m")).toEqual([made]);
      }),
    );
  });

  test("is read as Kubernetes reads it", () => {
    expect(parseObjects(`${stringify(a)}mode: 0644\nenabled: yes\nday: 2024-01-02`, "m")[0]).toMatchObject({
      mode: 420,
      enabled: true,
      day: "2024-01-02",
    });
  });

  test("that is wrong is refused by its line, and never quoted", () => {
    expect(() => parseObjects(`${stringify(a)}---\nkind: Pod\n`, "m")).toThrow(
      /line 7 of m is not a Kubernetes object\s+cause: it has no apiVersion/,
    );
    expect(() => parseObjects('a: 1\nb: "hunter2', "m")).toThrow(/^(?!.*hunter2)m is not valid YAML\s+cause: line 2/s);
    expect(() => placeObjects([a, a], "ns", "m")).toThrow("m has ConfigMap ns/a twice");
    expect(() => placeObjects([], "ns", "m")).toThrow("m holds no object");
  });
});

test("hooks run by weight around the objects, and only at their event", () => {
  const hook = (kind: string, name: string, when: string, weight = "0") =>
    object(kind, name, {}, { "helm.sh/hook": when, "helm.sh/hook-weight": weight });
  const objects = [
    hook("Job", "after", "post-install"),
    object("Deployment", "web"),
    hook("Job", "migrate", "pre-install, pre-upgrade"),
    hook("Job", "first", "pre-upgrade", "-5"),
    hook("Secret", "seed", "pre-install"),
    hook("Job", "bye", "pre-delete"),
    object("ConfigMap", "settings"),
    object("Namespace", "ns"),
  ];
  const order = (event) => stagesOf(objects, 1, event).map((stage) => stage.map(nameOf).join().split(" ")[1]);
  expect(order("install")).toEqual(["ns", "seed", "migrate", "settings", "web", "after"]);
  expect(order("upgrade")).toEqual(["ns", "first", "seed", "migrate", "settings", "web"]);
});

test("a change anywhere in an object is found at its place, and can be put back", () => {
  fc.assert(
    fc.property(tableAndPlace, ([spec, place]) => {
      const live = { spec: replaced(spec, place, "changed"), status: 1, metadata: { resourceVersion: "2" } };
      const [difference, ...more] = differencesOf(live, { spec });
      expect([difference.path, difference.found, more]).toEqual([["spec", ...place], "changed", []]);
      expect(withValueAt({ spec }, difference.path, "changed")).toEqual({ spec: live.spec });
    }),
  );
});

test("any path that a message prints can be written as a pointer", () => {
  fc.assert(
    fc.property(fc.array(fc.oneof(fc.nat(), awkwardText), { minLength: 1 }), (path) => {
      expect(parsePath(formatPath(path))).toEqual(path);
    }),
  );
});
