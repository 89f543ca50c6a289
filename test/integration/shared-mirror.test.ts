import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { run } from "../lab/command";
import { pulumiFolder } from "../lab/operator/pulumi";
import { createWorkspace, operatorEnvironment } from "../lab/operator/workspace";
import { chooseSource } from "../lab/sources/source";
import { checkout, isolated, scratchFolder } from "../support/cluster-file";
import { FAULTS, storage } from "../support/damage";
import { images } from "../support/images";
import { before, registry } from "../support/servers";
import { nameAt, signer } from "../support/signing";
import { APP, publishTo, repositoryAt, site } from "../support/site";
import { tool } from "../support/tools";

const UP = "up --yes --skip-preview";

/** The real Pulumi, with the stacks `a` and `b` and an existing mirror on loopback. */
async function stacks() {
  const home = scratchFolder();
  await createWorkspace(home, { pulumi: await pulumiFolder(chooseSource()), kubectl: "unused" });
  const made = await site("edge.bundle", join(home, "stack"));
  copyFileSync(join(__dirname, "../support/image-set-program.js"), made.at("stack.js"));
  const files = storage();
  const link = await before(await registry({ config: { storage: files.config } }));
  made.spec.mirror = { url: link.url };
  const pulumi = async (words: string, expected = 0) => {
    writeFileSync(made.at("cluster.yaml"), stringify(made.spec));
    const options = { cwd: made.at(), env: { ...operatorEnvironment(home), ...isolated } };
    const { code, stdout, stderr } = await run(["pulumi", ...words.split(" "), "--non-interactive"], options);
    expect(code === 0, stdout + stderr).toBe(expected === 0);
    return stdout + stderr;
  };
  for (const name of ["b", "a"]) await pulumi(`stack init ${name}`);
  const tagged = (path: string, tag = "1") => repositoryAt(link.url, `docker.io/team/${path}`).digestOf(tag);
  return { ...made, home, link, files, pulumi, tagged };
}

test("an image that leaves the set stays, and pruning takes only what this stack pushed and no other needs", async () => {
  const { spec, link, publish, ok, pulumi, tagged } = await stacks();
  const names = ["ours", "shared", "theirs"];
  for (const name of names) await publish(`team/${name}`, "1", images.single(name));
  await publishTo(link.url, "docker.io/team/theirs", "1", (await images.single("theirs")).digest);
  spec.images.extra = names.map((name) => `team/${name}:1`);
  await ok("bundle create");
  expect(await pulumi(UP)).toMatch(/pushing 9 images: \d+ B of [\d.]+ KiB/);
  spec.images.extra = ["team/shared:1"];
  await pulumi(`${UP} --stack b`);
  const left = async () => (await Promise.all(names.map((name) => tagged(name)))).map(Boolean);

  spec.images.extra = [];
  await pulumi(UP);
  expect(await left()).toEqual([true, true, true]);
  spec.images.prune = true;
  expect(await pulumi(UP)).toMatch(/pruned docker.io\/team\/ours:1/);
  expect(await left()).toEqual([false, true, true]);

  await pulumi("destroy --yes --skip-preview --stack b");
  expect(await left()).toEqual([false, true, true]);
  await pulumi("destroy --yes --skip-preview");
  expect(await left()).toEqual([false, false, true]);
});

test("a lost signature is drift that up repairs, and pruning takes signatures only with their image", async () => {
  const { at, url, spec, link, files, ok, pulumi, locked } = await stacks();
  const acme = await signer(at(), "acme");
  for (const format of ["tags", "bundle"] as const) await acme.sign(format, nameAt(url, "team/app:1"));
  spec.signatures = { carry: true };
  spec.images.prune = true;
  await ok("bundle create");
  await pulumi(UP);
  const mirror = repositoryAt(link.url, "docker.io/team/app");
  const attached = (locked(APP)?.attachments ?? []).map(({ digest }) => digest);
  const [tag] = (await mirror.tags()).filter((each) => each.endsWith(".sig"));
  const { descriptor, document } = await mirror.manifest(tag);
  await mirror.deleteManifest(descriptor.digest);
  files.remove(files.pathOf(document.layers?.[0].digest ?? ""));
  expect(await pulumi("preview --expect-no-changes", 1)).toMatch(/tag \S+\.sig\s+found: +\(missing\)/);
  await pulumi(UP);
  expect(await acme.verifies("tags", nameAt(link.url, APP))).toBe(true);

  await mirror.putManifest("theirs", await mirror.manifest("1"));
  spec.images.extra = [];
  await pulumi(UP);
  expect(await acme.verifies("bundle", nameAt(link.url, "docker.io/team/app:theirs"))).toBe(true);
  await mirror.deleteManifest(locked(APP)?.digest ?? "");
  await pulumi("destroy --yes --skip-preview");
  expect(await mirror.tags()).toEqual([]);
  expect(await Promise.all(attached.map((digest) => mirror.digestOf(digest)))).toEqual([undefined, undefined]);
});

test("two stacks that want different images under one tag get an error, and one alone may move its own", async () => {
  const { spec, publish, ok, pulumi, tagged, locked } = await stacks();
  await ok("bundle create");
  await pulumi(UP);
  const first = locked(APP)?.digest;
  await publish("team/app", "1", images.single("newer"));
  await ok("bundle create --update");
  spec.images.overwrite = true;
  expect(await pulumi("preview --stack b", 1)).toMatch(
    /two stacks want different images under \S+team\/app:1\s+cause: airlock-cluster\/a \(images, \w+\) needs/,
  );
  expect(await tagged("app")).toBe(first);
  spec.images.overwrite = false;
  await pulumi(UP);
  expect(await tagged("app")).toBe((await images.single("newer")).digest);
});

test("a push that failed makes no tag ours, so an image that another team then puts there is not moved", async () => {
  const { link, ok, pulumi } = await stacks();
  await ok("bundle create");
  link.fault = ({ method, url }, reply) =>
    method === "PUT" && url?.includes("team/app/manifests") && reply.writeHead(403).end();
  await pulumi(UP, 1);
  link.fault = undefined;
  await publishTo(link.url, "docker.io/team/app", "1", (await images.single("theirs")).digest);
  expect(await pulumi(UP, 1)).toContain("someone else put it there");
});

test("a read-only mirror is never written to: a wrong image is refused at first, and later reported", async () => {
  const { spec, link, ok, pulumi } = await stacks();
  await ok("bundle create");
  await ok("mirror push");
  const put = async (name: string) =>
    publishTo(link.url, "registry.k8s.io/core/kube-proxy", "1", (await images.single(name)).digest);
  const writesOf = async (words: string, code?: number) => {
    link.seen.length = 0;
    const said = await pulumi(words, code);
    expect(link.seen.filter((line) => !/^(GET|HEAD)/.test(line))).toEqual([]);
    return said;
  };
  const swapped = /is not \S+kube-proxy:1\s+cause: it holds \S+kube-scheduler:1/;
  Object.assign(spec, { mirror: { url: link.url, readOnly: true }, bundle: "left-behind" });
  await put("kube-scheduler");
  expect(await writesOf(UP, 1)).toMatch(swapped);
  await put("kube-proxy");
  await writesOf(UP);
  await put("kube-scheduler");
  expect(await writesOf("preview --expect-no-changes")).toMatch(
    /tag \S+kube-proxy:1\s+found: +it holds \S+kube-scheduler:1/,
  );
});

test("a cut blob is drift in a preview that has no bundle and writes nothing, and up does not pass over it", async () => {
  const { spec, link, files, ok, pulumi } = await stacks();
  await ok("bundle create");
  await pulumi(UP);
  const { layer } = await images.single("app");
  files.damage(layer, FAULTS.cut);
  link.seen.length = 0;
  Object.assign(spec, { bundle: "left-behind", lock: "edge.lock.json" });
  expect(await pulumi("preview --expect-no-changes", 1)).toMatch(
    /team\/app:1\s+found: +the blob \S+ has \d+ bytes, not/,
  );
  expect(link.seen.filter((line) => !/^(GET|HEAD)/.test(line))).toEqual([]);
  spec.bundle = "edge.bundle";
  expect(await pulumi(UP, 1)).toMatch(
    /cannot repair \S+team\/app\s+cause: .*\s+fix: +have the registry's administrators/,
  );

  spec.mirror.readOnly = true;
  expect(await pulumi("preview")).toMatch(/Needs manual action:\s+mirror: tag \S+team\/app:1\s+found: +the blob/);
  spec.mirror.readOnly = false;
  files.remove(files.pathOf(layer));
  await pulumi(UP);
  await pulumi("preview --expect-no-changes");
});

test("up refuses a lock or a bundle that is not signed, and with no mirror a bundle with a swapped image", async () => {
  const { at, spec, env, ok, pulumi } = await stacks();
  env.COSIGN_PASSWORD = "";
  await tool("cosign", ["generate-key-pair"], { cwd: at(), env });
  Object.assign(spec, { publicKeyFile: "cosign.pub", mirror: undefined, bundle: "unsigned.bundle" });
  await ok("bundle create");
  expect(await pulumi("preview", 1)).toContain("the lock edge.lock.json is not signed");
  await ok("lock --sign cosign.key");
  expect(await pulumi(UP, 1)).toContain("the bundle unsigned.bundle is not signed");

  spec.bundle = "edge.bundle";
  await ok("bundle create");
  const index = readFileSync(at("edge.bundle/index.json"), "utf8");
  const [proxy, scheduler] = await Promise.all([images.single("kube-proxy"), images.single("kube-scheduler")]);
  writeFileSync(at("edge.bundle/index.json"), index.replace(proxy.digest, scheduler.digest));
  expect(await pulumi(UP, 1)).toMatch(/the locked \S+kube-proxy:1\s+cause: it holds \S+kube-scheduler:1/);
  writeFileSync(at("edge.bundle/index.json"), index);
  await pulumi(UP);
});

test("a lock that is bad or missing fails a preview with its cause, and with no warning of Node's", async () => {
  const { at, spec, pulumi } = await stacks();
  copyFileSync(join(checkout, "stack.js"), at("stack.js"));
  Object.assign(spec, { drift: { live: false }, controlPlanes: [{ name: "cp1", address: "127.0.0.11" }], workers: [] });
  for (const [text, cause] of [
    [undefined, "cannot read the lock"],
    ["{ bad", "is not valid JSON"],
  ]) {
    if (text) writeFileSync(at("edge.lock.json"), text);
    const said = await pulumi("preview", 1);
    expect(said).toContain(cause);
    expect(said).not.toMatch(/Warning|\(node:\d+\)/);
  }
});

test("under the Automation API, each run of one process sees an add-on as it is then", async () => {
  const { at, home, spec, publish, ok } = await stacks();
  const OTHER = "docker.io/team/other:1";
  await publish("team/other", "1", images.single("other"));
  delete spec.mirror;
  spec.images.extra = [APP, OTHER];
  await ok("bundle create");
  spec.images.extra = [];
  spec.addons = [{ name: "pod", manifest: "pod.json" }];
  writeFileSync(at("cluster.yaml"), stringify(spec));
  const options = { cwd: at(), env: { ...operatorEnvironment(home), ...isolated } };
  const program = join(__dirname, "../support/inline-program.js");
  const { stdout, stderr } = await run([process.execPath, program, APP, OTHER], options);
  expect(stdout.trim().split("\n"), stderr).toEqual([APP, OTHER]);
});
