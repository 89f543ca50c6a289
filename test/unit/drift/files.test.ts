import { parse as parseToml, stringify as toToml } from "smol-toml";
import { describe, expect, test } from "vitest";
import { diffContent, succeeding } from "../../../src/drift/content";
import { diffDropIns } from "../../../src/drift/drop-ins";
import { compareFile } from "../../../src/drift/files";
import { blend } from "../../../src/files/blend";
import { type TextFile, yamlText } from "../../../src/files/managed";
import { settingsOf } from "../../../src/files/settings";
import { parseSurvey } from "../../../src/host/survey/parse";
import { containerdConfig } from "../../../src/runtime/containerd/config";
import { runtimeUnit } from "../../../src/runtime/unit-files";
import { fc, replaced, tableAndPlace } from "../../support/property";

const onDisk = (text: string) => ({ mode: "644", owner: "root:root", text });
const mended = (file: TextFile, text: string) => diffContent(file, onDisk(text))[0]?.repair.mended?.([]) ?? text;

describe.each([
  ["toml", (data: unknown) => toToml(data)],
  ["yaml", (data: unknown) => yamlText([data])],
  ["json", (data: unknown) => JSON.stringify(data)],
] as const)("blending %s", (format, write) => {
  test("gives the wanted settings when none is kept, and the found ones when all are", () => {
    fc.assert(
      fc.property(tableAndPlace, ([data, at]) => {
        const texts = [write(replaced(data, at, "edited")), write(data)];
        for (const [found = "", wanted = ""] of [texts, texts.toReversed()]) {
          expect(
            settingsOf(
              format,
              blend(format, found, wanted, () => false),
            ),
          ).toEqual(settingsOf(format, wanted));
          expect(
            settingsOf(
              format,
              blend(format, found, wanted, () => true),
            ),
          ).toEqual(settingsOf(format, found));
        }
      }),
    );
  });
});

test("a kept flag stays beside one that is mended", () => {
  const keeps = (setting: string) => setting === "A[--v]";
  expect(blend("flags", 'A="--v 2 --b=0"', 'A="--b=1"', keeps)).toBe('A="--b=1 --v=2"\n');
});

describe("containerd's config", () => {
  const config = (settings = {}) => containerdConfig("2.2.10", "pause:1", settings);

  test("keeps others' settings with their types, and loses those that would stop the CRI", () => {
    const theirs = 'oom_score = 1\nratio = 1.0\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n';
    const text = mended(config(), theirs + config().text.replace("pause:1", "pause:0"));
    expect(parseToml(text)).toEqual({ ...parseToml(config().text), oom_score: 1, ratio: 1 });
    expect(text).toContain("ratio = 1.0");
    expect(diffContent(config(), onDisk(text))).toEqual([]);
  });

  test("loses a setting that the spec no longer has", () => {
    const before = config({ debug: { level: "info" } });
    expect(mended(config(), before.text)).toBe(before.text);
    expect(mended(succeeding(config(), [before]) as TextFile, before.text)).toBe(config().text);
  });

  test.each([
    ["1.7.27", '[plugins."io.containerd.grpc.v1.cri"]\nother = 1\n', "(erased by this import)"],
    ["2.2.10", '[plugins."io.containerd.cri.v1.images"]\nother = 1\npinned_images.sandbox = "x"\n', "x"],
    ["2.2.10", 'version = 2\n[plugins."io.containerd.grpc.v1.cri"]\nother = 1\nsandbox_image = "x"\n', "x"],
  ])("under %s is overridden by an import, whose repair keeps the rest of it", (version, text, found) => {
    const file = containerdConfig(version, "pause:1", {});
    const diff = (imports: string, other: string) =>
      diffDropIns(
        file,
        new Map([
          [file.path, onDisk(imports + file.text)],
          ["/etc/containerd/conf.d/a.toml", onDisk(other)],
        ]),
      );
    const imports = 'imports = ["conf.d/*.toml"]\n';
    expect(diff("", text)).toEqual([]);
    const [first] = diff(imports, text);
    expect(first).toMatchObject({ setting: expect.stringContaining("sandbox"), found, wanted: "pause:1" });
    const repaired = first?.repair.mended?.([]) ?? "";
    expect([repaired.includes("other = 1"), diff(imports, repaired)]).toEqual([true, []]);
  });
});

test("a unit keeps the lines that others add, also in a list of ours", () => {
  const unit = runtimeUnit("containerd.service", "containerd");
  const edited = unit.text.replace("Restart=always", 'Restart=no\nEnvironment="A=b c" \\\n  D=e\nNice=1');
  expect(diffContent(unit, onDisk(edited)).map(({ setting }) => setting)).toEqual(["Service.Restart"]);
  expect(settingsOf("ini", mended(unit, edited))).toEqual(
    settingsOf("ini", edited.replace("Restart=no", "Restart=always")),
  );
});

test("a drop-in loses only the item that overrides ours, and a huge one is a finding", () => {
  const unit = runtimeUnit("containerd.service", "containerd");
  const diff = (found: object) => diffDropIns(unit, new Map([[`${unit.path}.d/a.conf`, found as never]]));
  const [finding] = diff(onDisk(`[Service]\nEnvironment="PATH=/opt" 'NO_PROXY=a, b'\n`));
  expect([...settingsOf("ini", finding?.repair.mended?.([]) ?? "")]).toEqual([
    ["Service.Environment[NO_PROXY]", "a, b"],
  ]);
  expect(diff({ mode: "644", owner: "root:root" })).toMatchObject([{ found: "larger than 1 MiB" }]);
});

test("a program that started without its config is a finding, and a login in a key is not shown", () => {
  const file = containerdConfig("2.2.10", "pause:1", {});
  const subjects = (text: string, started: [string, object][]) => {
    const units = new Map([["containerd.service", { state: "active" }]]);
    const survey = {
      units,
      files: new Map([[file.path, onDisk(text)]]),
      started: new Map([["containerd.service", new Map(started)]]),
    };
    return compareFile("w1", { ...file, shared: false }, survey as never).map(
      ({ subject, disturbs }) => `${subject}: ${disturbs}`,
    );
  };
  expect(subjects(file.text, [])).toEqual([`${file.path}, as running: runtime restart`]);
  expect(subjects(`${file.text}["https://bob:hunter2@a"]`, [[file.path, onDisk(file.text)]])).toEqual([
    `${file.path} "https://(secret)@a": nothing`,
  ]);
});

test("a replaced binary is told in words, with the date of its change", () => {
  const path = "/usr/local/bin/kubelet";
  const output = [
    ...[`program ${path}`, "755 root:root sha256:other\n"],
    ...[`signature ${path}`, "12 2001-01-01 00:00:00.000000000 +0100 2026-03-04 05:06:07.890000000 +0100"],
  ].join("\0");
  const survey = parseSurvey(output);
  expect(survey && compareFile("w1", { path, mode: "755", digest: "sha256:locked" }, survey)).toMatchObject([
    {
      found: "a different binary, last changed on 2026-03-04 (sha256:other)",
      wanted: "the binary from the bundle (sha256:locked)",
    },
  ]);
});
