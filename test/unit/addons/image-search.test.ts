import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { doubtsAbout, withAddonImages } from "../../../src/addons/carried";
import { imagesIn, withReplacements } from "../../../src/addons/found-images";
import { mapImages } from "../../../src/addons/image-places";
import { imagesSchema } from "../../../src/spec/schema/images";
import { awkwardText, fc, table } from "../../support/property";

const DIGEST = `sha256:${"a".repeat(64)}`;
const thing = (spec, kind = "Thing") => ({ apiVersion: "x.test/v1", kind, metadata: { name: "t" }, spec });
const container = (fields) => thing({ containers: [fields] }, "Pod");
const variables = (values) => container({ env: Object.entries(values).map(([name, value]) => ({ name, value })) });
const configMap = (data, kind = "ConfigMap") => ({ apiVersion: "v1", kind, metadata: { name: "t" }, data });
const search = (object, more = {}, charts = []) =>
  imagesIn({ name: "a", imagesAt: [], excludeImages: [], ...more } as never, [object], charts);
/** A doubtful image ends in `?`. */
const found = (...args: Parameters<typeof search>) =>
  search(...args).images.map(
    ({ image, how }) => image.replace(/^docker.io\/(library\/)?/, "") + (how === "doubtful" ? "?" : ""),
  );

describe("an image is carried from", () => {
  test.each([
    ["a flag", container({ args: ["--helper-image=team/x:1"] }), "team/x:1"],
    ["the word after a flag", container({ command: ["run", "--helperImage", "x:1"] }), "x:1"],
    ["a script", container({ args: ["run --helper-image=team/x:1 --quick"] }), "team/x:1"],
    ["a flag that does not say image", container({ args: ["--reloader=quay.io/a/x:v1"] }), "quay.io/a/x:v1"],
    ["a variable", variables({ RELATED_IMAGE_POLICY: "team/x:1" }), "team/x:1"],
    ["a digest", variables({ HELPER: `a.test/x@${DIGEST}` }), `a.test/x@${DIGEST}`],
    [
      "lines in a variable",
      variables({ BROKER_IMAGES: "7.0=a.test/x:7.0\n7.1=a.test/x:7.1\n" }),
      "a.test/x:7.0 a.test/x:7.1",
    ],
    ["commas in a variable", variables({ IMAGES: "a/x:1, a/y:2,z:3" }), "a/x:1 a/y:2 z:3"],
    ["JSON in a variable", variables({ CONFIG: '{"helper":{"image":"a/x:1"}}' }), "a/x:1"],
    [
      "variables in a flag",
      container({ env: [{ name: "R", value: "a.test" }], args: ["--image=$(R)/x:1"] }),
      "a.test/x:1",
    ],
    ["a custom resource", thing({ engine: { image: "a/x:1" }, version: "2" }), "a/x:1"],
    ["a map of images", thing({ images: { web: "a/x:1", db: "y:2" } }), "a/x:1 y:2"],
    [
      "a ConfigMap's value",
      configMap({ "queue-sidecar-image": "a/x:1", plugin: "ghcr.io/a/y:2" }),
      "a/x:1 ghcr.io/a/y:2",
    ],
    ["YAML in a ConfigMap", configMap({ "c.yaml": "# image: old/x:0\nhelper:\n  image: a/x:1\n" }), "a/x:1"],
    ["TOML in a ConfigMap", configMap({ "c.toml": '[helper]\n# image = "old/x:0"\nimage = "a/x:1"\n' }), "a/x:1"],
    ["a label that is also a verb", variables({ VERIFY_IMAGE: "a/x:1", STATUS_IMAGE: "a/y:1" }), "a/x:1 a/y:1"],
    ["a map of images, under any key", thing({ images: { verify: "a/x:1", host: "store:9000" } }), "a/x:1"],
    [
      "keys with no blank",
      variables({ IMAGES: "a:a.test/x:1", MORE_IMAGES: "{b: a.test/y:1}" }),
      "a.test/x:1 a.test/y:1",
    ],
    ["a script's default", container({ args: ["pull $" + "{IMG:-a.test:5000/x:1} now"] }), "a.test:5000/x:1"],
    [
      "a project's field",
      thing({ image: { registry: "a.test", namespace: "b", name: "x", tag: "1" } }),
      "a.test/b/x:1",
    ],
    [
      "a global registry",
      thing({ global: { imageRegistry: "a.test" }, image: { repository: "b/x", tag: "1" } }),
      "a.test/b/x:1",
    ],
    ["a registry's flag", container({ args: ["--registry=a.test/b", "--image=x:1"] }), "a.test/b/x:1"],
    ["three fields", thing({ p: { repository: "a.test/b", image: "x", version: "v2" } }), "a.test/b/x:v2"],
    ["a chart's fields", thing({ image: { registry: "a.test", repository: "b/x", tag: 3 } }), "a.test/b/x:3"],
    ["fields with a digest", thing({ image: { repository: "b/x", tag: "1", digest: DIGEST } }), `b/x:1@${DIGEST}`],
    ["a digest as the version", thing({ repository: "a.test", image: "x", version: DIGEST }), `a.test/x@${DIGEST}`],
    ["a name and a tag", thing({ image: { name: "b/x", tag: "1" } }), "b/x:1"],
    ["two variables", variables({ X_IMAGE: "b/x", X_IMAGE_TAG: "1", Y_IMAGE: "b/y", Y_TAG: "2" }), "b/x:1 b/y:2"],
    ["two flags", container({ args: ["--image-repository=b/x", "--image-tag", "1"] }), "b/x:1"],
    ["a base image", thing({ baseImage: "a.test/x", version: "v1" }), "a.test/x:v1"],
    [
      "a mesh's hub and tag",
      configMap({
        values: JSON.stringify({
          global: { hub: "a.test/m", tag: "1.2", proxy: { image: "proxy" } },
          cni: { image: "cni" },
        }),
      }),
      "a.test/m/cni:1.2 a.test/m/proxy:1.2",
    ],
  ])("%s", (_name, object, images) => expect(found(object).join(" ")).toBe(images));
});

describe("an image is doubtful if", () => {
  test.each([
    [
      "its part is off",
      thing({ gds: { enabled: false, repository: "a.test", image: "x", version: "1" } }),
      "a.test/x:1?",
    ],
    ["it has no tag", thing({ image: "a.test/x" }), "a.test/x:latest?"],
    ["only its shape says so", thing({ helper: "a.test/x:1.2", other: "team/y:3" }), "a.test/x:1.2? team/y:3?"],
    ["it is one word", variables({ HELPER_IMAGE: "busybox" }), "busybox:latest?"],
    ["its tag may be a port", variables({ HELPER_IMAGE: "x:6379" }), "x:6379?"],
    ["it is split in TOML", configMap({ c: '[image]\nrepository = "a.test/x"\ntag = "1"\n' }), "a.test/x:1?"],
    ["it stands in prose", configMap({ hint: "try quay.io/a/x:1 first" }), "quay.io/a/x:1?"],
    ["it is at a mirror already", thing({ image: "m.test:5000/docker.io/a/x:1" }), "m.test:5000/docker.io/a/x:1?"],
    [
      "it is in a Secret",
      configMap({ image: btoa("a.test/x:1"), images: btoa("user:hunter2") }, "Secret"),
      "a.test/x:1?",
    ],
    [
      "it is a definition's default",
      thing(
        { properties: { image: { default: "a/x:1", description: "like a.test/y:1" } } },
        "CustomResourceDefinition",
      ),
      "a/x:1?",
    ],
  ])("%s", (_name, object, images) => expect(found(object).join(" ")).toBe(images));
});

describe("no image, and no change, comes from", () => {
  test.each([
    [
      "addresses",
      variables({ DB: "redis:6379", IMAGE_HOST: "store:80", IMAGE: "a.test:5000", X: "10.0.0.1:80", N: "10.0.0.0/8" }),
    ],
    [
      "ports and logins",
      variables({ IMAGE_CACHE: "redis:6379", IMAGE_CREDENTIALS: "a/robot:hunter2", IMAGE_X: "robot:hunter2" }),
    ],
    ["an alert", thing({ expr: 'up{image="quay.io/a/x:1"}', other: "sum by (image) (job:pulls)" })],
    ["lists of a policy", thing({ bannedImages: ["quay.io/a/x:1"], imageDenyList: ["a/x:1"], "(image)": "a/x:1" })],
    ["URLs", variables({ IMAGE_URL: "https://a.test/x:1", DISK_IMAGE: "https://a.test/x.img", C: "oci://a.test/x:1" })],
    ["paths", variables({ IMAGE: "/var/x:1", LOGO_IMAGE: "static/logo.png", M: "./a:/b" })],
    [
      "times and roles",
      configMap({ at: "12:30", role: "system:masters", day: "2024/01/02:10", arn: "arn:aws:iam::1:role/x" }),
    ],
    ["taints and labels", container({ args: ["--taint=node.k8s.io/gpu:NoSchedule", "--label=k8s.io/role:worker"] })],
    ["templates", configMap({ a: "image: {{ .Hub }}/x:1", b: "image: a.test/x:$TAG", image: "a.test/x:%s" })],
    ["settings about images", thing({ imagePullPolicy: "Always", imagePullSecret: "ns/key", imageTag: "1.2" })],
    ["a chart's source", thing({ repository: "https://a.test/charts", name: "x", version: "1.0" })],
    ["a policy's pattern", thing({ require: { containers: [{ image: "a.test/*" }, { image: "!*:latest" }] } })],
    [
      "a policy's rule",
      thing({ validate: { pattern: { containers: [{ image: "x:1" }] } }, allowedImages: ["quay.io/a/x:1"] }),
    ],
    ["a mesh's placeholder", container({ image: "auto" })],
  ])("%s", (_name, object) => {
    expect(found(object)).toEqual([]);
    expect(mapImages(object, [], () => ({ image: "changed" }))).toEqual(object);
  });
});

test("a pointer takes a list, and the whole of a split name", () => {
  expect(found(variables({ B: "7.0=a/x:7.0\n7.1=a/x:7.1" }), { imagesAt: [{ env: "B" }] })).toEqual([
    "a/x:7.0",
    "a/x:7.1",
  ]);
  const split = thing({ enabled: false, repository: "a.test", image: "x", version: "1" });
  expect(found(split, { imagesAt: [{ path: "spec.image" }] })).toEqual(["a.test/x:1"]);
});

test("a chart's annotations count, unless its values have chosen another image or it has a condition", () => {
  const listed = [{ image: "a.test/x:1" }, { image: "a.test/y:1" }, { image: "a.test/z:1", condition: "z.enabled" }];
  const charts = [{ name: "c", annotations: { "helm.sh/images": stringify(listed), images: "no list" } }];
  expect(found(container({ image: "b.test/x:2" }), {}, charts)).toEqual(["a.test/y:1", "a.test/z:1?", "b.test/x:2"]);
});

test("the user can exclude any image, and include a doubtful one", () => {
  const object = container({ image: "x:1", args: ["--image=a.test/y:1", "--other=b.test/z:1"] });
  expect(found(object, { excludeImages: ["docker.io/library/x:1", "a.test/*"] })).toEqual(["b.test/z:1?"]);
  expect(search(object, { excludeImages: ["x:1", "a.test/y"] }).warnings).toEqual([
    expect.stringContaining("excludes x:1, but Pod t runs it"),
    expect.stringContaining("no image that matches a.test/y"),
  ]);
  const addons = [{ name: "a", ...search(object) }] as never;
  expect(withAddonImages(imagesSchema.parse({}), addons).extra).toHaveLength(2);
  expect(doubtsAbout(imagesSchema.parse({}), addons)).toEqual([
    expect.stringMatching(/b.test\/z:1.*\n.*Pod t spec.containers\[0\].args\[1\]\n.*images.extra: - b.test\/z:1\n/),
  ]);
  expect(doubtsAbout(imagesSchema.parse({ extra: ["b.test/z:1"] }), addons)).toEqual([]);
});

test("whole names are replaced where they stand, and the text around them stays", () => {
  fc.assert(
    fc.property(fc.constantFrom(",", ", ", "\n", ";", "\r\n"), (separator) => {
      const made = (x, y) =>
        variables({ IMAGES: [`1=${x}`, y].join(separator), NOTE: "a/x:1 is old", A_IMAGE: "a/x", A_TAG: "1" });
      const object = made("a/x:1", "a/x:10");
      expect(withReplacements(object, search(object).replacements, (name) => `m/${name}`)).toEqual(
        made("m/a/x:1", "m/a/x:10"),
      );
    }),
  );
});

test("a text in which a rule names the image too is not changed", () => {
  const { images, replacements } = search(configMap({ c: "image: a/x:1\ndeny: [a/x:1]" }));
  expect([images.length, replacements]).toEqual([1, []]);
});

test("the search fails on no data", () => {
  fc.assert(
    fc.property(table, awkwardText, (spec, text) => {
      const object = thing({ ...spec, image: text, repository: text, tag: text, env: [{ name: text, value: text }] });
      expect(withReplacements(object, search(object).replacements, (name) => name)).toEqual(object);
    }),
  );
});
