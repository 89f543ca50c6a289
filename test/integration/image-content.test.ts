import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { checkContent } from "../../src/bundle/content-check";
import { kubernetesPath } from "../lab/programs";
import type { Files } from "../lab/upstream/archive";
import { images, program } from "../support/images";
import { registry } from "../support/servers";
import { publishTo, repositoryAt, site } from "../support/site";
import { tool } from "../support/tools";

const PROXY = "registry.k8s.io/core/kube-proxy:1";
const PATH = "usr/local/bin/kube-proxy";
const LOADER: Files = { "lib64/ld-linux-x86-64.so.2": { program: program("loader") } };

async function faultOf(layers: Files[], tag = "v1.34.3", role: "kube-proxy" | "pause" = "kube-proxy", config = {}) {
  const { digest } = await images.of(layers, config);
  const image = { role, source: `k8s.test/${role}:${tag}`, platforms: [{ architecture: "amd64" as const, digest }] };
  return (await checkContent([image], () => images, "here")).get(image)?.reason?.replace("for linux/amd64, ", "");
}

const real = async (name: string): Promise<Files> => ({ [PATH]: { copy: await kubernetesPath(name, "1.34.3") } });

test("the real kube-proxy passes under its own version alone, and the real scheduler not even under its name", async () => {
  const proxy = await real("kube-proxy");
  expect(await faultOf([LOADER, proxy])).toBeUndefined();
  expect(await faultOf([LOADER, proxy], "v1.34.2")).toMatch(/reports .*v1.34.3.*, and the tag says v1.34.2/);
  expect(await faultOf([LOADER, await real("kube-scheduler")])).toBe(`/${PATH} is really kube-scheduler`);
});

const fine = { program: program("fine") };
const shell = { program: readFileSync("/bin/sh") };
test.each<[string, Files[], string | undefined]>([
  ["is whited out", [{ [PATH]: fine }, { "usr/local/bin/.wh.kube-proxy": { text: "" } }], "it has no /usr"],
  ["is under an opaque folder", [{ [PATH]: fine }, { "usr/local/.wh..wh..opq": { text: "" } }], "it has no /usr"],
  ["is added beside the opaque mark", [{ "usr/.wh..wh..opq": { text: "" }, [PATH]: fine }], undefined],
  [
    "lies behind links",
    [{ "opt/bin/real": fine, "opt/bin/kube-proxy": { link: "./real" }, "usr/local": { link: "../../opt" } }],
    undefined,
  ],
  ["is a link to itself", [{ [PATH]: { link: "kube-proxy" } }], "it has no /usr"],
  ["is a link to this machine's shell", [{ [PATH]: { link: "/bin/sh" } }], "it has no /usr"],
  ["may not be run", [{ [PATH]: { text: program("plain") } }], "is not executable"],
  ["is for another processor", [{ [PATH]: { program: program("arm", "arm64") } }], "is built for arm64"],
  ["lacks its loader", [{ [PATH]: shell }], 'needs the loader "/lib'],
  [
    "lacks its interpreter",
    [{ [PATH]: { program: Buffer.from("#!/bin/bash -e\n") } }],
    'needs the interpreter "/bin/bash"',
  ],
  ["is a web page", [{ [PATH]: { program: Buffer.from("<html>") } }], "neither a Linux binary nor a script"],
])("a program that %s", async (_name, layers, fault) => {
  expect(await faultOf(layers)).toEqual(fault && expect.stringContaining(fault));
});

test("an entrypoint is looked for on the image's own PATH", async () => {
  const layers = [{ "opt/pause": fine }];
  expect(await faultOf(layers, "1", "pause", { Entrypoint: ["pause"] })).toBe("it has no pause");
  expect(await faultOf(layers, "1", "pause", { Entrypoint: ["pause"], Env: ["PATH=/bin:/opt"] })).toBeUndefined();
});

test("layers in zstd are read", async () => {
  const { at, url, publish, ok, refusal } = await site();
  for (const [name, command] of [
    ["kube-proxy", ok],
    ["kube-scheduler", refusal],
  ] as const) {
    await publish("plain", "1", images.single(name, "amd64", { note: { text: "zstd" } }));
    const [from, to] = ["plain", "k8s/core/kube-proxy"].map((path) => `docker://${new URL(url).host}/${path}:1`);
    const flags = [
      "--src-tls-verify=false",
      "--dest-tls-verify=false",
      "--dest-compress-format=zstd",
      "--dest-force-compress-format",
    ];
    await tool("skopeo", ["copy", ...flags, from ?? "", to ?? ""], { cwd: at() });
    const { layers } = (await repositoryAt(url, "k8s/core/kube-proxy").manifest("1")).document;
    expect(layers?.[0]?.mediaType).toContain("zstd");
    await command("bundle create --update");
  }
});

test("a kube-proxy tag that holds the scheduler is refused by name at the source", async () => {
  const { publish, refusal } = await site();
  await publish("k8s/core/kube-proxy", "1", images.single("kube-scheduler"));
  expect(await refusal("lock")).toContain(`kube-scheduler:1 and ${PROXY} are the same image`);
  await publish("k8s/core/kube-proxy", "1", images.single("kube-scheduler", "amd64", { rebuilt: { text: "" } }));
  expect(await refusal("bundle create")).toMatch(
    /kube-proxy:1 at its source cannot run as kube-proxy\s+cause: .*it holds kube-scheduler/,
  );
});

test("the same swap is refused in the bundle, where it moves no tag, and in a mirror that another team fills", async () => {
  const { at, spec, ok, refusal } = await site();
  spec.mirror = { url: await registry() };
  await ok("bundle create");
  const [proxy, scheduler] = await Promise.all([images.single("kube-proxy"), images.single("kube-scheduler")]);
  const file = join(at("edge.bundle"), "index.json");
  const index = readFileSync(file, "utf8");
  writeFileSync(file, index.replace(proxy.digest, scheduler.digest));
  for (const command of ["bundle verify", "mirror push"])
    expect(await refusal(command)).toMatch(/the locked \S+kube-proxy:1\s+cause: it holds \S+kube-scheduler:1/);
  expect(await repositoryAt(spec.mirror.url, "registry.k8s.io/core/pause").tags()).toEqual([]);

  writeFileSync(file, index);
  await ok("mirror push");
  await publishTo(spec.mirror.url, "registry.k8s.io/core/kube-proxy", "1", scheduler.digest);
  expect(await refusal("mirror verify")).toMatch(/is not \S+kube-proxy:1\s+cause: it holds \S+kube-scheduler:1/);
});

test("an extra image that cannot start is carried with a remark, since its pod may bring a command", async () => {
  const { publish, ok } = await site();
  await publish("team/app", "1", images.of([{ data: { text: "" } }], { Cmd: ["serve"] }));
  expect(await ok("bundle create")).toMatch(/team\/app:1 at its source may not start\s+cause: .*it has no serve/);
});
