import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { expect, test, vi } from "vitest";
import { formatReference, parseReference } from "../../src/base/image-reference";
import { collectsImages } from "../../src/images/staging";
import { redirectsOf, targetOf } from "../../src/images/targets";
import { bytesOf, openFiles } from "../../src/oci/files";
import { Meter } from "../../src/oci/meter";
import { RootFs } from "../../src/oci/root-fs";
import { containerdImages } from "../../src/runtime/containerd/images";
import { must } from "../lab/command";
import { scratchFolder } from "../support/cluster-file";
import { images } from "../support/images";
import { fc } from "../support/property";

test("a file is in an image when the last layer that speaks of it, or of a folder above it, adds it", async () => {
  const folders = ["", "a/", "a/b/", "c/"];
  const paths = folders.flatMap((folder) => [`${folder}x`, `${folder}y`]);
  const hides = Object.fromEntries([
    ...[...paths, "a", "a/b"].map((path) => [path.replace(/[^/]+$/, ".wh.$&"), `${path}/`]),
    ...folders.slice(1).map((folder) => [`${folder}.wh..wh..opq`, folder]),
  ]);
  const layer = fc.uniqueArray(fc.constantFrom(...paths, ...paths, ...Object.keys(hides)), { maxLength: 5 });
  await fc.assert(
    fc.asyncProperty(fc.array(layer, { minLength: 1, maxLength: 4 }), async (layers) => {
      const files = layers.map((names) => Object.fromEntries(names.map((name) => [name, { text: "" }])));
      const { document } = await images.manifest((await images.of(files, {})).digest);
      const fs = await RootFs.read(images, document.layers?.map(({ digest }) => digest) ?? [], "none");
      const isThere = (path: string) =>
        layers
          .findLast((names) => names.some((name) => name === path || `${path}/`.startsWith(hides[name])))
          ?.includes(path);
      expect(paths.filter((path) => fs.file(path))).toEqual(paths.filter(isThere));
    }),
  );
});

test("every file of a tar is found where it lies, in each of the formats that tar writes", async () => {
  const part = fc.constantFrom("a", "é b", "x=y", "n".repeat(60), "m".repeat(99));
  const name = fc.array(part, { minLength: 1, maxLength: 2 }).map((parts) => `${parts.join("/")}.`);
  const files = fc.dictionary(name, fc.constantFrom(0, 1, 511, 512, 513, 3000), { minKeys: 1, maxKeys: 4 });
  await fc.assert(
    fc.asyncProperty(files, fc.constantFrom("gnu", "pax", "ustar"), async (sizes, format) => {
      const [folder, tar] = [scratchFolder(), join(scratchFolder(), "a.tar")];
      for (const [path, size] of Object.entries(sizes)) {
        mkdirSync(dirname(join(folder, path)), { recursive: true });
        writeFileSync(join(folder, path), Buffer.alloc(size, path));
      }
      await must(["tar", `--format=${format}`, "-cf", tar, "-C", folder, "."]);
      const opened = await openFiles(tar);
      expect(opened.cut).toBe(false);
      for (const path of Object.keys(sizes))
        expect(await buffer(bytesOf(await opened.locate(path)))).toEqual(readFileSync(join(folder, path)));
    }),
    { numRuns: 40 },
  );
});

test("under any rules, a node that asks for an upstream name is sent to a folder that holds its target", () => {
  const source = fc.constantFrom("busybox:1", "team/app:1", "quay.example/a/b/c:2", "quay.example:8443/ab/c:2");
  const prefix = fc.constantFrom("docker.io", "docker.io/team", "quay.example", "quay.example/a", "quay.example:8443");
  const rules = fc.dictionary(prefix, fc.constantFrom("", "hub", "hub/team", "x/a"));
  fc.assert(
    fc.property(source, rules, fc.constantFrom("", "/p"), (name, stated, below) => {
      const [from, url] = [parseReference(name), `https://m.example${below}`];
      const to = targetOf(from, stated, url);
      expect(parseReference(formatReference(to))).toEqual(to);
      expect(`/${to.path}`.startsWith(`${below}/`)).toBe(true);
      const folders =
        redirectsOf([{ source: name, target: formatReference(to) }], { rules: stated }, url)[from.host] ?? [];
      const reached = folders.some((folder) => [folder, from.path].filter(Boolean).join("/") === to.path);
      expect(reached).toBe(`/${to.path}`.endsWith(`/${from.path}`));
    }),
  );
});

test("the longest rule wins, and a rule matches whole parts of a name", () => {
  const rules = { "quay.example": "q", "quay.example/a": "short", "quay.example/a/b": "long" };
  const pathOf = (name: string) => targetOf(parseReference(`quay.example/${name}`), rules, "https://m.example").path;
  expect(["a/b/c", "a/bc", "ab/c"].map(pathOf)).toEqual(["long/c", "short/bc", "q/ab/c"]);
});

test("progress has bytes, rate and time left, and a try that fails is not counted", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  const shown: string[] = [];
  const meter = new Meter((text) => shown.push(text));
  meter.expect(10 * 2 ** 20);
  async function* slow() {
    vi.advanceTimersByTime(2000);
    yield Buffer.alloc(4 * 2 ** 20);
    throw new Error("lost");
  }
  await expect(buffer(Readable.from(meter.count(slow())))).rejects.toThrow("lost");
  vi.useRealTimers();
  expect([shown, meter.done]).toEqual([["4.0 MiB of 10 MiB, 2.0 MiB/s, 3 s left"], 0]);
});

test("pins matter unless a kubelet can never delete an image, and hold from containerd 1.6.22 and 1.7.3", () => {
  const never = { imageGCHighThresholdPercent: 100, evictionHard: { "nodefs.available": "0%" } };
  const changes = [
    {},
    { imageGCHighThresholdPercent: 99 },
    { imageMaximumGCAge: "1h" },
    { evictionHard: undefined },
    { evictionSoft: { "imagefs.available": "5%" } },
  ];
  expect(changes.map((each) => collectsImages({ ...never, ...each }))).toEqual([false, true, true, true, true]);
  expect(["1.6.21", "1.6.22", "1.7.2", "1.7.3", "2.0.0"].filter(containerdImages.honoursPins)).toEqual([
    "1.6.22",
    "1.7.3",
    "2.0.0",
  ]);
});
