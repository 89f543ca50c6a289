import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { fromLock, openBundle, readLock } from "../../src/bundle/bundle";
import { pushImage } from "../../src/oci/push";
import { Registry } from "../../src/oci/registry";
import { CORE_ROLES } from "../../src/spec/names";
import { must } from "../lab/command";
import { startRegistry } from "../lab/programs";
import { archive, digestOf } from "../lab/upstream/archive";
import { airlock, clusterFile, scratchFolder, smallCluster } from "../support/cluster-file";
import { Images, serve } from "../support/upstream";

const images = new Images();
const APP = "docker.io/team/app:1";
const ARCHIVES = {
  containerd: ["containerd", "containerd-shim-runc-v2", "ctr"],
  "cni-plugins": ["bridge", "host-local", "loopback", "portmap"],
};

/** An ELF header for amd64 (0x3e) or arm64 (0xb7), and a name. Every byte is ASCII for amd64. */
function program(name: string, machine: number = 0x3e): Buffer {
  const header = Buffer.alloc(64);
  header.write("\x7fELF\x02\x01\x01");
  header.writeUInt16LE(machine, 18);
  return Buffer.concat([header, Buffer.from(name)]);
}

/** A folder with a cluster's spec, in which every image and program has an upstream on this machine. */
async function site(bundle: string = "edge.bundle") {
  const folder = scratchFolder();
  const at = (...names: string[]) => join(folder, ...names);
  const { url, stop } = await startRegistry();
  onTestFinished(stop);
  const repository = (path: string) => new Registry(url, {}).repository(path);
  const publish = (path: string, tag: string, digest: string) => pushImage(images, digest, repository(path), tag);
  await Promise.all([
    ...CORE_ROLES.map((role) => publish(`k8s/core/${role}`, "1", images.single(role).digest)),
    publish("team/app", "1", images.index("app", ["amd64", "arm64", "s390x"])),
  ]);

  const downloads = new Map(["kubeadm", "kubelet"].map((name) => [`/1.34.3/amd64/${name}`, program(name)]));
  for (const [name, programs] of Object.entries(ARCHIVES)) {
    const files = [...programs, "unused"].map((each) => [`bin/${each}`, { text: program(each).toString() }]);
    downloads.set(`/${name}.tgz`, (await archive(Object.fromEntries(files))).bytes);
  }
  for (const name of ["kubectl", "runc"]) writeFileSync(at(`${name}.amd64`), program(name));
  const web = await serve(({ url: path = "" }, response) =>
    response.writeHead(downloads.has(path) ? 200 : 404).end(downloads.get(path)),
  );
  const upstream = {
    registries: { "registry.k8s.io": `${url}/k8s`, "docker.io": url },
    binaries: {
      kubeadm: `${web}/{version}/{arch}/kubeadm`,
      kubelet: `${web}/{version}/{arch}/kubelet`,
      kubectl: "kubectl.{arch}",
      runc: "runc.{arch}",
      containerd: `${web}/containerd.tgz`,
      "cni-plugins": `${web}/cni-plugins.tgz`,
    },
  };
  const overrides = Object.fromEntries(CORE_ROLES.map((role) => [role, { tag: "1" }]));
  const carry = (...extra: string[]) => {
    const policy = { repository: "registry.k8s.io/core", overrides, extra };
    clusterFile(stringify({ ...smallCluster, bundle, upstream, images: policy }), folder);
  };
  carry(APP);

  const attempt = (...flags: string[]) => airlock("bundle", "create", at("cluster.yaml"), ...flags);
  const create = async (...flags: string[]) => expect(await attempt(...flags)).toMatchObject({ code: 0 });
  const refusal = async (...flags: string[]) => {
    const { code, stderr } = await attempt(...flags);
    expect(code).toBe(1);
    return stderr;
  };
  const lockFile = at("edge.lock.json");
  const locked = (source: string) => fromLock(lockFile, (lock) => lock.imageDigest(source));
  return { at, stop, repository, publish, downloads, carry, create, refusal, lockFile, locked };
}

test.each(["edge.bundle", "edge.bundle.tar"])(
  "%s holds what the lock names, and a rerun needs no upstream",
  async (name) => {
    const { at, stop, downloads, create, lockFile, locked } = await site(name);
    await create();
    const lock = readLock(lockFile);
    const bundle = await openBundle(at(name));
    const held = async (digest: string) => buffer(await bundle.open(digest));
    for (const role of CORE_ROLES) {
      expect(locked(`registry.k8s.io/core/${role}:1`)).toBe(images.single(role).digest);
      expect(String(await held(images.single(role).layer))).toBe(`${role} for amd64`);
    }
    const files = lock.binaries.flatMap((each) => each.files);
    expect(files.map((file) => file.name).sort()).toEqual(
      ["kubeadm", "kubelet", "kubectl", "runc", ...Object.values(ARCHIVES).flat()].sort(),
    );
    for (const file of files) expect(await held(file.digest)).toEqual(program(file.name));
    expect(lock.binaries.find((each) => each.name === "containerd")?.digest).toBe(
      digestOf(downloads.get("/containerd.tgz") ?? Buffer.alloc(0)),
    );

    const tar = name.endsWith(".tar");
    const entries = tar ? (await must(["tar", "-tf", at(name)])).split("\n") : readdirSync(at(name));
    expect(entries).toEqual(expect.arrayContaining(["oci-layout", "index.json"]));
    const written = () => [
      readFileSync(lockFile),
      readFileSync(tar ? at(name) : at(name, "index.json")),
      readdirSync(at()),
    ];
    rmSync(at("runc.amd64"));
    const first = written();
    await stop();
    downloads.clear();
    await create();
    expect(written()).toEqual(first);
  },
);

test("an index is cut down to the nodes' platforms, unless a digest pins it", async () => {
  const { at, publish, repository, carry, create, lockFile, locked } = await site();
  const whole = images.index("pinned", ["amd64", "arm64"]);
  await publish("team/pinned", "1", whole);
  carry(APP, `team/pinned@${whole}`);
  await create();
  const bundle = await openBundle(at("edge.bundle"));
  expect(readLock(lockFile).images.find(({ source }) => source === APP)).toMatchObject({
    sourceDigest: images.index("app", ["amd64", "arm64", "s390x"]),
    digest: images.index("app", ["amd64"]),
  });
  expect(await bundle.sizeOf(images.single("app", "arm64").layer)).toBeUndefined();
  expect(locked(`docker.io/team/pinned@${whole}`)).toBe(whole);
  // A registry refuses an index whose children are missing.
  for (const digest of [locked(APP), whole]) {
    await pushImage(bundle, digest, repository("mirror/app"), "1");
    expect(await repository("mirror/app").digestOf("1")).toBe(digest);
  }
});

test("one run lists all that cannot be gathered, and writes no lock", async () => {
  const { at, publish, downloads, carry, refusal, lockFile } = await site();
  await publish("team/arm", "1", images.index("arm", ["arm64"]));
  carry("team/arm:1", "team/app:2");
  rmSync(at("runc.amd64"));
  writeFileSync(at("kubectl.amd64"), program("kubectl", 0xb7));
  for (const path of ["/1.34.3/amd64/kubeadm", "/containerd.tgz"])
    downloads.set(path, Buffer.from("<html>Please sign in</html>"));
  downloads.delete("/1.34.3/amd64/kubelet");
  downloads.set("/cni-plugins.tgz", (await archive({ README: { text: "" } })).bytes);
  const stderr = await refusal();
  for (const fault of [
    /team\/arm:1 has no build for linux\/amd64\s+cause: it has linux\/arm64/,
    /team\/app:2: .*\s+cause: the server answered 404/,
    /runc\.amd64\s+cause: there is no such file/,
    /kubectl is not a Linux program for amd64/,
    /kubeadm is not a Linux program for amd64/,
    /amd64\/kubelet\s+cause: the server answered 404/,
    /containerd .*\s+cause: it cannot be unpacked/,
    /the archive holds no file named bridge/,
  ]) {
    expect(stderr).toMatch(fault);
  }
  expect(existsSync(lockFile)).toBe(false);
});

test("a moved tag and a changed download are not followed until --update", async () => {
  const { at, publish, create, refusal, locked } = await site();
  await create();
  const before = locked(APP);
  await publish("team/app", "1", images.single("newer").digest);
  writeFileSync(at("runc.amd64"), program("newer"));
  // With the bundle gone, only the lock remembers.
  rmSync(at("edge.bundle"), { recursive: true });
  expect(await refusal()).toMatch(/cannot bundle runc[\s\S]*the lock says[\s\S]*--update/);
  writeFileSync(at("runc.amd64"), program("runc"));
  await create();
  expect(locked(APP)).toBe(before);
  await create("--update");
  expect(locked(APP)).toBe(images.single("newer").digest);
  expect(await (await openBundle(at("edge.bundle"))).sizeOf(images.single("app").layer)).toBeUndefined();
});

test.each(["edge.bundle", "edge.bundle.tar"])(
  "a damaged blob in %s gets no tag, and a rerun mends it",
  async (name) => {
    const { at, repository, create, locked } = await site(name);
    await create();
    const file = name.endsWith(".tar") ? at(name) : at(name, "blobs", ...images.single("app").layer.split(":"));
    writeFileSync(file, readFileSync(file, "latin1").replace("app for amd64", "APP for amd64"), "latin1");
    const mirror = repository("mirror/app");
    const push = async () => pushImage(await openBundle(at(name)), locked(APP), mirror, "1");
    await expect(push()).rejects.toThrow(/is damaged[\s\S]*airlock bundle create/);
    expect(await mirror.digestOf("1")).toBeUndefined();
    await create();
    await push();
    expect(await mirror.digestOf("1")).toBe(locked(APP));
  },
);

test("a folder or a tar that is not a bundle is left alone", async () => {
  const [folder, tar] = [await site("photos"), await site("photos.tar")];
  mkdirSync(folder.at("photos"));
  writeFileSync(folder.at("photos", "cat.jpg"), "cat");
  writeFileSync(tar.at("photos.tar"), "cat");
  for (const { refusal } of [folder, tar]) expect(await refusal()).toContain("it is not an Airlock bundle");
  expect(readdirSync(folder.at("photos"))).toEqual(["cat.jpg"]);
  expect(readFileSync(tar.at("photos.tar"), "utf8")).toBe("cat");
});

test("a lock or a bundle of a later format is refused and kept, even with --update", async () => {
  const { at, create, refusal, lockFile } = await site();
  await create();
  for (const file of [lockFile, at("edge.bundle", "index.json")]) {
    const current = readFileSync(file, "utf8");
    const later = current.replace(/(format": ?"?)1/, "$12");
    writeFileSync(file, later);
    for (const flags of [[], ["--update"]]) expect(await refusal(...flags)).toContain("it has format 2");
    expect(readFileSync(file, "utf8")).toBe(later);
    writeFileSync(file, current);
  }
  writeFileSync(lockFile, '{"name": "a package.json"}');
  expect(await refusal("--update")).toContain("it is not an Airlock lock");
});

test("a lock names all that it lacks", async () => {
  const { create, lockFile } = await site();
  await create();
  expect(() =>
    fromLock(lockFile, (lock) => [
      lock.imageDigest("docker.io/team/app:2"),
      lock.imageDigest(APP, "arm64"),
      lock.programs({ name: "kubeadm", version: "1.34.4", architecture: "amd64" }),
    ]),
  ).toThrow(
    /lacks docker.io\/team\/app:2\s+and \S+app:1 for arm64\s+and kubeadm 1.34.4 for amd64\s+fix: +run `airlock/,
  );
});
