import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { openBundle } from "../../src/bundle/bundle";
import { CORE_ROLES } from "../../src/spec/names";
import { must } from "../lab/command";
import { archive, digestOf } from "../lab/upstream/archive";
import { images, program } from "../support/images";
import { APP, ARCHIVES, repositoryAt, site } from "../support/site";
import { tool } from "../support/tools";

const FORMS = ["edge.bundle", "edge.bundle.tar"];

test.each(FORMS)("%s holds what the lock names, and a rerun needs no upstream", async (name) => {
  const { at, upstream, downloads, ok, lock, locked } = await site(name);
  await ok("bundle create");
  const bundle = await openBundle(at(name));
  for (const role of CORE_ROLES)
    expect(locked(`registry.k8s.io/core/${role}:1`)?.digest).toBe((await images.single(role)).digest);
  const files = lock().binaries.flatMap((each) => each.files);
  expect(files.map((file) => file.name).sort()).toEqual(
    ["kubeadm", "kubelet", "kubectl", "runc", ...Object.values(ARCHIVES).flat()].sort(),
  );
  for (const file of files) expect(await buffer(await bundle.open(file.digest))).toEqual(program(file.name));
  expect(await ok("bundle verify")).toContain("matches the digests in");

  rmSync(at("runc.amd64"));
  const written = () => [
    readFileSync(at("edge.lock.json")),
    readFileSync(name.endsWith(".tar") ? at(name) : at(name, "index.json")),
    readdirSync(at()),
  ];
  const first = written();
  upstream.fault = (_asked, reply) => reply.writeHead(403).end();
  downloads.clear();
  expect(await ok("bundle create")).toContain("Not checked for moved tags");
  expect(written()).toEqual(first);
});

test("skopeo, crane and oras read a bundle's images and programs", async () => {
  const { at, url, spec, ok, locked } = await site();
  await ok("bundle create");
  spec.bundle = "edge.bundle.tar";
  await ok("bundle create");
  const [cwd, host, { digest } = { digest: "" }] = [at(), new URL(url).host, locked(APP)];
  for (const [index, from] of [`oci:edge.bundle:${APP}`, `oci-archive:edge.bundle.tar:${APP}`].entries()) {
    const flags = ["--all", "--preserve-digests", "--dest-tls-verify=false"];
    await tool("skopeo", ["copy", ...flags, from, `docker://${host}/by/skopeo:${index}`], { cwd });
    expect(await repositoryAt(url, "by/skopeo").digestOf(String(index))).toBe(digest);
  }
  await tool("crane", ["push", "--index", "edge.bundle", `${host}/by/crane:all`], { cwd });
  expect(await repositoryAt(url, "by/crane").digestOf(digest)).toBe(digest);
  for (const form of FORMS) {
    await tool("oras", ["pull", "--oci-layout", `${form}:kubelet-1.34.3-amd64`, "--output", `${form}.out`], { cwd });
    expect(readFileSync(at(`${form}.out`, "kubelet"))).toEqual(program("kubelet"));
    await tool("oras", ["cp", "--from-oci-layout", "--to-plain-http", `${form}@${digest}`, `${host}/by/oras:1`], {
      cwd,
    });
    expect(await repositoryAt(url, "by/oras").digestOf("1")).toBe(digest);
  }
});

test("an index keeps its digest beside a copy with the wanted platforms, and stays whole if a digest pins it", async () => {
  const { at, spec, publish, ok, locked } = await site();
  const whole = await images.index("pinned", ["amd64", "arm64"]);
  await publish("team/pinned", "1", whole);
  spec.images.extra.push(`team/pinned@${whole}`);
  await ok("bundle create");
  const bundle = await openBundle(at("edge.bundle"));
  const sourceDigest = await images.index("app", ["amd64", "arm64", "s390x"]);
  expect(locked(APP)).toMatchObject({
    sourceDigest,
    digest: await images.index("app", ["amd64"]),
    platforms: [{ digest: (await images.single("app")).digest }],
  });
  expect(await bundle.sizeOf(sourceDigest)).toBeDefined();
  expect(await bundle.sizeOf((await images.single("app", "arm64")).layer)).toBeUndefined();
  expect(locked(`docker.io/team/pinned@${whole}`)?.digest).toBe(whole);
  expect(await bundle.sizeOf((await images.single("pinned", "arm64")).layer)).toBeDefined();
});

test("manifests, charts and packages are locked, carried, listed in the inventory and extracted", async () => {
  const { at, url, web, spec, downloads, ok, refusal, lock } = await site("edge.bundle.tar");
  const chart = (await archive({ "web/Chart.yaml": { text: "name: web\n" } })).bytes;
  writeFileSync(at("web.tgz"), chart);
  const pushed = `${new URL(url).host}/charts/web:1.0.0`;
  await tool("oras", ["push", "--plain-http", pushed, "web.tgz:application/vnd.cncf.helm.chart.content.v1.tar+gzip"], {
    cwd: at(),
  });
  mkdirSync(at("deb/DEBIAN"), { recursive: true });
  writeFileSync(
    at("deb/DEBIAN/control"),
    "Package: tool\nVersion: 1\nArchitecture: all\nMaintainer: test\nDescription: a tool\n",
  );
  await must(["dpkg-deb", "--build", at("deb"), at("tool_1_all.deb")]);
  writeFileSync(at("deploy.yaml"), "kind: Local\r\n");
  downloads.set("/deploy.yaml", Buffer.from("<html>Sign in"));
  spec.carry = {
    manifests: ["deploy.yaml", `${web}/deploy.yaml`],
    charts: ["oci://docker.io/charts/web:1.0.0"],
    packages: ["tool_1_all.deb", "web.tgz"],
  };
  expect(await refusal("bundle create")).toMatch(/it is not YAML or JSON[\s\S]*it is not a .deb or an .rpm/);
  downloads.set("/deploy.yaml", Buffer.from("kind: Remote\n"));
  spec.carry.packages.pop();
  await ok("bundle create");

  await ok("bundle extract edge.bundle.tar --out out");
  const extracted = [
    "manifests/deploy.yaml",
    "manifests/2-deploy.yaml",
    "charts/web-1.0.0.tgz",
    "packages/tool_1_all.deb",
  ];
  const originals = [
    readFileSync(at("deploy.yaml")),
    Buffer.from("kind: Remote\n"),
    chart,
    readFileSync(at("tool_1_all.deb")),
  ];
  expect(extracted.map((name) => readFileSync(at("out", name)))).toEqual(originals);
  const inventory = JSON.parse(await ok("bundle inspect --format cyclonedx"));
  expect(inventory.bomFormat).toBe("CycloneDX");
  expect(inventory.components.map(({ hashes }) => `sha256:${hashes[0].content}`)).toEqual(
    expect.arrayContaining(
      [...originals, program("ctr")].map(digestOf).concat(lock().images.map((each) => each.sourceDigest)),
    ),
  );

  downloads.set("/deploy.yaml?ref=2", Buffer.from("kind: Second\n"));
  spec.carry.manifests[1] += "?ref=2";
  expect(await ok("bundle create")).toContain("Changed the manifest 2-deploy.yaml");

  writeFileSync(at("deploy.yaml"), "kind: Edited\n");
  expect(await refusal("bundle create")).toContain("--update deploy.yaml");
});

test.each(FORMS)("verify names what is altered or cut in %s, and a rerun mends it", async (name) => {
  const { at, ok, refusal, lock } = await site(name);
  await ok("bundle create");
  const { digest = "" } = lock().binaries.find((each) => each.name === "runc") ?? {};
  const file = name.endsWith(".tar") ? at(name) : at(name, "blobs", ...digest.split(":"));
  writeFileSync(file, readFileSync(file, "latin1").replace("\0\0\0runc", "\0\0\0RUNC"), "latin1");
  expect(await refusal("bundle verify")).toMatch(/is damaged\s+cause: .* it is part of runc/);
  await ok("bundle create");
  await ok("bundle verify");
  if (name.endsWith(".tar")) truncateSync(file, statSync(file).size - 2048);
  else rmSync(file);
  expect(await refusal("bundle verify")).toMatch(/it was cut short|lacks sha256.*\s.*part of runc/);
  await ok("bundle create");
  await ok("bundle verify");
});

test("a lost connection goes on in mid-blob, in this run or the next, and a busy server is asked again", async () => {
  const { upstream, publish, ok, refusal } = await site("edge.bundle.tar");
  const large = await images.single("large", "amd64", { data: { text: randomBytes(3 * 2 ** 20) } });
  await publish("team/app", "1", large.digest);
  const ranges = () =>
    upstream.seen
      .filter((line) => line.includes(large.layer))
      .map((line) => Number(/bytes=(\d+)/.exec(line)?.[1] ?? 0));
  upstream.fault = ({ url }, reply) =>
    url?.includes(large.layer) && (ranges().length > 2 ? reply.writeHead(403).end() : 2 ** 20);
  await refusal("bundle create");
  expect(ranges().map((offset) => offset > 0)).toEqual([false, true, true]);

  upstream.seen.length = 0;
  const statuses = [429, 503];
  upstream.fault = (_asked, reply) =>
    statuses.length > 0 && reply.writeHead(statuses.pop() ?? 0, { "retry-after": "0" }).end();
  await ok("bundle create");
  expect(ranges()).toEqual([expect.toSatisfy((offset: number) => offset > 2 ** 20)]);
  expect(upstream.seen.filter((line) => line.includes("/blobs/"))).toHaveLength(1);
  await ok("bundle verify");
});

test("a full disk is named, and no lock is written", async () => {
  const { at, spec, publish, refusal } = await site();
  await publish("team/app", "1", images.single("large", "amd64", { data: { text: randomBytes(2 ** 21) } }));
  mkdirSync(at("stick"));
  spec.bundle = "stick/edge.bundle";
  const onSmallDisk = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=1m none stick && exec "$@"', "sh"];
  expect(await refusal("bundle create", onSmallDisk)).toMatch(
    /lock is unchanged[\s\S]*stick\/edge.bundle\s+cause: the disk is full/,
  );
  expect(readdirSync(at())).not.toContain("edge.lock.json");
});

test("a folder or a tar that is not a bundle is left alone", async () => {
  const { at, spec, refusal } = await site();
  mkdirSync(at("photos"));
  for (const file of ["photos/cat.jpg", "photos.tar"]) writeFileSync(at(file), "cat");
  for (spec.bundle of ["photos", "photos.tar"])
    expect(await refusal("bundle create")).toContain("it is not an Airlock bundle");
  expect(readdirSync(at("photos"))).toEqual(["cat.jpg"]);
  expect(readFileSync(at("photos.tar"), "utf8")).toBe("cat");
});
