import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { hashSync } from "bcryptjs";
import { expect, onTestFinished, test } from "vitest";
import { createCa, issueServerCertificate } from "../../src/resources/mirror/certificates";
import { must } from "../lab/command";
import { toolPath } from "../lab/programs";
import { reader, startTokenService, writer } from "../lab/upstream/tokens";
import { FAULTS, storage } from "../support/damage";
import { images } from "../support/images";
import { before, proxy, registry } from "../support/servers";
import { APP, publishTo, repositoryAt, site } from "../support/site";
import { tool } from "../support/tools";

async function bundled() {
  const made = await site();
  await made.ok("bundle create");
  const save = (name: string, text: string, mode?: number) => {
    writeFileSync(made.at(name), text, { mode });
    return made.at(name);
  };
  return { ...made, save };
}

test("a push follows the rules and targets, sends a shared layer once, and a second push sends nothing", async () => {
  const { spec, publish, ok, locked } = await site();
  const link = await before(await registry());
  await publish("team/twin", "1", images.single("app"));
  spec.mirror = { url: `${link.url}/platform` };
  spec.images.rules = { "registry.k8s.io/core": "k8s", "docker.io": "hub" };
  spec.images.extra.push({ image: "team/twin:1", target: "apps/web:stable" });
  await ok("bundle create");
  expect(await ok("mirror push")).toContain("Pushed 9 of 9 images");
  const { layer, digest } = await images.single("app");
  expect(link.seen.filter((line) => line.startsWith("PUT") && line.includes(layer.slice(7)))).toHaveLength(1);
  const served = (name: string) =>
    tool("crane", ["digest", `${new URL(link.url).host}/platform/${name}`]).then((text) => text.trim());
  expect(await Promise.all(["hub/team/app:1", "apps/web:stable", "k8s/etcd:1"].map(served))).toEqual([
    locked(APP)?.digest,
    digest,
    (await images.single("etcd")).digest,
  ]);
  await tool("crane", ["validate", "--remote", `${new URL(link.url).host}/platform/hub/team/app:1`]);

  link.seen.length = 0;
  expect(await ok("mirror push")).toContain("Pushed 0 of 9 images");
  expect(link.seen.filter((line) => !/^(HEAD|GET \S+\/manifests\/|GET \S+ bytes=(\d+)-\2$)/.test(line))).toEqual([]);
});

test("a layer that is altered or cut in the bundle is named, and no tag moves", async () => {
  const { spec, at, refusal } = await bundled();
  spec.mirror = { url: await registry() };
  const file = at(spec.bundle ?? `${spec.name}.bundle`, "blobs", ...(await images.single("app")).layer.split(":"));
  const bytes = readFileSync(file);
  for (const wrong of [Buffer.from(bytes).reverse(), bytes.subarray(1)]) {
    writeFileSync(file, wrong);
    expect(await refusal("mirror push")).toMatch(/is damaged\s+cause: the content of sha256/);
    expect((await fetch(`${spec.mirror.url}/v2/docker.io/team/app/manifests/1`)).status).toBe(404);
  }
});

/** A real registry that has been filled, with its files at hand. */
async function filled(config: object = {}) {
  const made = await bundled();
  const files = storage();
  const url = await registry({ config: { storage: { ...files.config, ...config } } });
  const link = await before(url);
  made.spec.mirror = { url: link.url };
  await made.ok("mirror push");
  const { digest, layer } = await images.single("app");
  const parts = {
    layer,
    config: (await images.manifest(digest)).document.config?.digest ?? "",
    manifest: digest,
    index: (await repositoryAt(link.url, "docker.io/team/app").digestOf("1")) ?? "",
  };
  return { ...made, url, link, files, parts };
}

test("a layer, a config, a manifest or an index of the wrong size is named", async () => {
  const { refusal, files, parts } = await filled();
  for (const [part, fault, cause] of [
    ["layer", "empty", /has 0 bytes, not \d+/],
    ["layer", "longer", /has \d+ bytes, not \d+/],
    ["config", "cut", /has \d+ bytes, not \d+/],
    ["manifest", "longer", /does not match its digest/],
    ["index", "empty", /cannot be read by the registry/],
  ] as const) {
    const undo = files.damage(parts[part], FAULTS[fault]);
    expect(await refusal("mirror verify")).toMatch(
      new RegExp(`team/app:1 is damaged\\s+cause: the \\w+ ${parts[part]} ${cause.source}`),
    );
    undo();
  }
});

test("a push does not claim to have repaired what the registry keeps, deletes nothing, and its advice works", async () => {
  const { ok, refusal, files, parts, link } = await filled();
  for (const [part, fault] of [
    ["layer", "cut"],
    ["manifest", "longer"],
  ] as const) {
    files.damage(parts[part], FAULTS[fault]);
    const refused = await refusal("mirror push");
    expect(refused).toMatch(/cannot repair \S+team\/app\s+cause: .*a new upload did not replace it/);
    files.remove(/the file (\S+)\)/.exec(refused)?.[1] ?? "");
    await ok("mirror push");
    await tool("crane", ["validate", "--remote", `${new URL(link.url).host}/docker.io/team/app@${parts.manifest}`]);
  }
  expect(link.seen.filter((line) => line.startsWith("DELETE"))).toEqual([]);
});

test("a cut blob is found in a registry that remembers its old size", async () => {
  const { spec, url, refusal, files, parts } = await filled({ cache: { blobdescriptor: "inmemory" } });
  spec.mirror = { url };
  files.damage(parts.layer, FAULTS.cut);
  expect(await refusal("mirror verify")).toMatch(/is damaged\s+cause: the blob \S+ ends before its \d+ bytes/);
});

test("a blob of the right size and other bytes is found by hashing, and repaired where an upload replaces it", async () => {
  const { ok, refusal, files, parts, link } = await filled();
  files.damage(parts.layer, FAULTS.altered);
  await ok("mirror verify");
  expect(await refusal("mirror verify --hash-blobs")).toContain(`the blob ${parts.layer} does not match its digest`);
  expect(await refusal("mirror push --hash-blobs")).toContain("cannot repair");
  // Distribution with its file gone at that moment is a registry that overwrites.
  link.fault = ({ method }) => void (method === "POST" && files.remove(files.pathOf(parts.layer)));
  expect(await ok("mirror push --hash-blobs")).toContain(`repaired the blob ${parts.layer}`);
  await ok("mirror verify --hash-blobs");
});

test("a new image gets no tag while a layer that it shares with another is damaged", async () => {
  const { spec, publish, ok, refusal, files, parts, link } = await filled();
  await publish("team/twin", "1", images.single("app"));
  spec.images.extra = ["team/twin:1"];
  await ok("bundle create");
  files.damage(parts.layer, FAULTS.cut);
  expect(await refusal("mirror push")).toMatch(/cannot repair \S+team\/twin/);
  expect(await repositoryAt(link.url, "docker.io/team/twin").digestOf("1")).toBeUndefined();
});

test("a registry that fails for another reason is not called damaged", async () => {
  const { refusal, link } = await filled();
  link.fault = ({ url }, reply) => url?.includes("team/app/") && reply.writeHead(500, { "retry-after": "0" }).end();
  expect(await refusal("mirror verify")).toMatch(/^HEAD \S+ failed\s+cause: the server answered 500/);
});

test("a second implementation, crane's registry, is filled and verified", async () => {
  const { spec, ok } = await bundled();
  const child = spawn(await toolPath("crane"), ["registry", "serve", "--address", "127.0.0.1:0"]);
  onTestFinished(() => void child.kill());
  const port = await new Promise((resolve) =>
    createInterface(child.stderr).on("line", (line) => resolve(/port (\d+)/.exec(line)?.[1])),
  );
  spec.mirror = { url: `http://127.0.0.1:${port}` };
  await ok("mirror push");
  expect(await ok("mirror verify --hash-blobs")).toContain("has all 8 images");
});

test("another team fills a mirror from the request list, and a bundle of programs alone is enough", async () => {
  const { at, url, spec, ok, refusal } = await site();
  const link = await before(await registry());
  Object.assign(spec, { mirror: { url: link.url, readOnly: true }, carry: { images: false } });
  await ok("bundle create");
  expect(readdirSync(at("edge.bundle/blobs/sha256"))).not.toContain((await images.single("app")).layer.slice(7));
  await ok("bundle verify");
  expect(await refusal("mirror verify")).toMatch(/the mirror lacks \S+team\/app:1[\s\S]*airlock mirror request/);
  expect(await refusal("mirror push")).toContain("the mirror is read-only");

  const [head, ...rows] = (await ok("mirror request --format csv")).trim().split("\n");
  expect(head).toBe("source,target,digest");
  for (const [source = "", target = "", digest] of rows.map((row) => row.split(","))) {
    const path = source.replace("registry.k8s.io", "k8s").replace("docker.io/", "").replace(":1", "");
    // With a platform, crane puts that platform's own manifest under the tag, as `docker pull` and `push` do.
    await tool("crane", ["copy", "--platform", "linux/amd64", `${new URL(url).host}/${path}@${digest}`, target]);
  }
  expect(await repositoryAt(link.url, "docker.io/team/app").digestOf("1")).toBe((await images.single("app")).digest);
  link.seen.length = 0;
  await ok("mirror verify");
  expect(link.seen.filter((line) => !/^(GET|HEAD)/.test(line))).toEqual([]);
});

test("a tag that someone else has put there is moved only when that is asked for", async () => {
  const { spec, ok, refusal } = await bundled();
  spec.mirror = { url: await registry() };
  await publishTo(spec.mirror.url, "docker.io/team/app", "1", (await images.single("theirs")).digest);
  expect(await refusal("mirror push")).toContain("delete that tag, or add --overwrite");
  await ok("mirror push --overwrite");
  await ok("mirror verify");
});

test("a token login works with tokens that expire during the push, and a reader may verify but not push", async () => {
  const { at, spec, ok, refusal } = await bundled();
  const { auth, stop } = await startTokenService(at(), { seconds: 1 });
  onTestFinished(stop);
  const link = await before(await registry({ config: { auth } }));
  spec.mirror = { url: link.url, pull: reader };
  expect(await refusal("mirror push")).toMatch(
    /was refused\s+cause: the server answered 401[\s\S]*check the credentials/,
  );
  spec.mirror.push = writer;
  const { layer } = await images.single("app");
  const isUpload = (line = "") => line.includes(`digest=${encodeURIComponent(layer)}`);
  link.fault = ({ url }) => isUpload(url) && link.seen.filter(isUpload).length === 1 && sleep(2500);
  await ok("mirror push");
  expect(link.seen.filter(isUpload)).toHaveLength(2);
  await ok("mirror verify");
  spec.mirror.pull = { ...reader, password: "wrong-canary" };
  expect(await refusal("mirror verify")).toMatch(/^(?!.*canary).*refused the credentials/s);
});

test("a login comes from Docker's credential file or its helper, for a mirror and for a source", async () => {
  const { at, spec, env, save, ok, refusal } = await bundled();
  const path = save("htpasswd", `writer:${hashSync(writer.password, 4)}\n`);
  const url = await registry({ config: { auth: { htpasswd: { realm: "test", path } } } });
  const { host } = new URL(url);
  spec.mirror = { url, pull: "docker" };
  mkdirSync(at("docker"));
  Object.assign(env, { DOCKER_CONFIG: at("docker"), PATH: `${at()}:${process.env.PATH}` });
  await tool("crane", ["auth", "login", host, "--username", "writer", "--password-stdin"], {
    env,
    input: writer.password,
  });
  await ok("mirror push");

  save(
    "docker/config.json",
    `\ufeff${JSON.stringify({ credHelpers: { [host]: "vault" } }, null, 1).replaceAll("\n", "\r\n")}`,
  );
  expect(await refusal("mirror verify")).toMatch(
    /docker-credential-vault gave no credentials .*\s+cause: it is not on PATH/,
  );
  const answer = JSON.stringify({ Username: "writer", Secret: writer.password });
  save("docker-credential-vault", `#!/bin/sh\n[ "$1 $(cat)" = "get ${host}" ] && echo '${answer}'`, 0o755);
  await ok("mirror verify");
  spec.upstream.registries["docker.io"] = `${url}/docker.io`;
  await ok("lock --update");
});

test("a private CA is trusted when it is named, also through a proxy, and a certificate with no SAN is refused", async () => {
  const { at, spec, save, ok, refusal } = await bundled();
  const ca = await createCa();
  const server = await issueServerCertificate(ca, "127.0.0.1");
  const tls = { certificate: save("tls.crt", server.certificate), key: save("tls.key", server.privateKey) };
  const through = await proxy();
  spec.mirror = { url: await registry({ config: { http: { tls } } }) };
  expect(await refusal("mirror push")).toContain("mirror.caFile");
  Object.assign(spec.mirror, { caFile: save("ca.crt", ca.certificate), proxy: through.url });
  await ok("mirror push");
  expect(through.asked).toContain(new URL(spec.mirror.url).host);

  const old = { certificate: at("old.crt"), key: at("old.key") };
  const subject = ["-subj", "/CN=localhost", "-keyout", old.key, "-out", old.certificate];
  await must(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-config", "/dev/null", ...subject]);
  const url = (await registry({ config: { http: { tls: old } } })).replace("127.0.0.1", "localhost");
  spec.mirror = { url, caFile: old.certificate };
  expect(await refusal("mirror verify")).toContain("its certificate has no subject alternative name");
  spec.mirror = { url: (await registry()).replace("http:", "https:") };
  expect(await refusal("mirror verify")).toContain("the server speaks plain HTTP");
});

test("upstreams are reached through the shell's proxy, and a mirror is not", async () => {
  const { spec, env, upstream, ok } = await site();
  const through = await proxy();
  Object.assign(env, {
    no_proxy: "",
    NO_PROXY: "",
    http_proxy: through.url,
    npm_config_proxy: "",
    npm_config_no_proxy: "",
  });
  spec.mirror = { url: await registry() };
  await ok("bundle create");
  await ok("mirror push");
  expect(through.asked).toContain(new URL(upstream.url).host);
  expect(through.asked).not.toContain(new URL(spec.mirror.url).host);
});

test("an upload that keeps failing is named and gets no tag, and a rerun outlasts passing faults and sends the rest", async () => {
  const { spec, publish, ok, refusal } = await site();
  const large = await images.single("large", "amd64", { data: { text: randomBytes(2 ** 21) } });
  await publish("team/app", "1", large.digest);
  const link = await before(await registry());
  spec.mirror = { url: link.url };
  await ok("bundle create");
  const isLarge = (url = "") => url.includes(`digest=${encodeURIComponent(large.layer)}`);
  link.fault = ({ url }, reply) => isLarge(url) && reply.writeHead(502, { "retry-after": "0" }).end("Bad Gateway");
  expect(await refusal("mirror push")).toMatch(/PUT \S+ failed\s+cause: the server answered 502/);
  expect(await repositoryAt(link.url, "docker.io/team/app").digestOf("1")).toBeUndefined();

  let tries = 0;
  link.fault = (asked, reply) => {
    if (!isLarge(asked.url) || ++tries > 2) return false;
    return tries === 1 ? reply.writeHead(429).end() : asked.once("data", () => asked.socket.destroy());
  };
  await ok("mirror push");
  const others = link.seen
    .filter((line) => !isLarge(line))
    .flatMap((line) => /^PUT .*digest=(\S+)/.exec(line)?.[1] ?? []);
  expect([tries, others.length]).toEqual([3, new Set(others).size]);
  await ok("mirror verify");
});

test("a mirror whose disk is full says so", async () => {
  const { at, spec, publish, ok, refusal } = await site();
  await publish("team/app", "1", images.single("large", "amd64", { data: { text: randomBytes(2 ** 21) } }));
  mkdirSync(at("disk"));
  const script = `mount -t tmpfs -o size=1m none ${at("disk")} && exec "$@"`;
  const url = await registry({
    config: { storage: { filesystem: { rootdirectory: at("disk") } } },
    launch: (argv) => spawn("unshare", ["--mount", "sh", "-c", script, "sh", ...argv]),
  });
  spec.mirror = { url };
  await ok("bundle create");
  expect(await refusal("mirror push")).toMatch(/its disk is full|free disk space/);
});
