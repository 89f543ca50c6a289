import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { archive, digestOf } from "../lab/upstream/archive";
import { images, program } from "../support/images";
import { serve } from "../support/servers";
import { ARCHIVES, site } from "../support/site";

const tarOf = async (names: string[], more = {}) =>
  (await archive({ ...Object.fromEntries(names.map((name) => [name, { program: program(name) }])), ...more })).bytes;

test("a new lock gets containerd 2.3, and one of the first release keeps its own, byte for byte", async () => {
  const { at, spec, ok, lock } = await site();
  const containerds = () => lock().binaries.flatMap(({ name, version }) => (name === "containerd" ? version : []));
  await ok("lock");
  expect(containerds()).toEqual(["2.3.9"]);

  const { containerd: _, ...first } = JSON.parse(
    readFileSync(at("edge.lock.json"), "utf8").replaceAll("2.3.9", "2.2.10"),
  );
  const text = `${JSON.stringify(first, null, 2)}\n`;
  writeFileSync(at("edge.lock.json"), text);
  await ok("bundle create --update");
  expect(readFileSync(at("edge.lock.json"), "utf8")).toBe(text);

  spec.workers = [{ ...spec.workers[0], runtime: { version: "2.3.9" } }];
  for (const _run of [1, 2]) await ok("lock");
  expect(containerds()).toEqual(["2.2.10", "2.3.9"]);
});

test("the bundle for an upgrade to etcd 3.7 carries 3.6.11, and a new cluster's does not", async () => {
  const { spec, downloads, publish, ok, lock } = await site();
  delete spec.images.overrides.etcd;
  for (const tag of ["3.6.8-0", "3.6.11-0", "3.7.0-0"])
    await publish("k8s/core/etcd", tag, images.single("etcd", "amd64", { tag: { text: tag } }));
  const etcdsAt = async (version: string) => {
    spec.kubernetesVersion = version;
    for (const name of ["kubeadm", "kubelet"]) downloads.set(`/${version}/amd64/${name}`, program(name));
    await ok("lock");
    return lock().images.flatMap(({ source }) => /etcd:(.*)/.exec(source)?.[1] ?? []);
  };
  expect(await etcdsAt("1.37.3")).toEqual(["3.7.0-0"]);
  expect(await etcdsAt("1.36.8")).toEqual(["3.6.8-0"]);
  for (const _run of [1, 2]) expect(await etcdsAt("1.37.3")).toEqual(["3.6.11-0", "3.7.0-0"]);
  expect(await ok("plan")).toContain("etcd:3.6.11-0");
  expect(await etcdsAt("1.37.4")).toEqual(["3.7.0-0"]);
});

test("of the files named crio in CRI-O's archive, the program is taken", async () => {
  const { at, spec, ok, lock } = await site();
  const others = { "cri-o/completions/bash/crio": { text: "complete" }, "cri-o/etc/crio": { text: "OPTIONS=" } };
  writeFileSync(
    at("crio.tgz"),
    await tarOf(
      ["crio", "pinns", "conmon"].map((name) => `cri-o/bin/${name}`),
      others,
    ),
  );
  Object.assign(spec, { runtime: { kind: "cri-o" } }).upstream.binaries["cri-o"] = "crio.tgz";
  await ok("bundle create");
  expect(lock().binaries.find(({ name }) => name === "cri-o").files[0].digest).toBe(
    digestOf(program("cri-o/bin/crio")),
  );
});

test("more CNI plugins are taken out of the download that the lock has, and one that it lacks is named", async () => {
  const { spec, downloads, ok, refusal, lock } = await site();
  downloads.set("/cni-plugins.tgz", await tarOf([...ARCHIVES["cni-plugins"], "macvlan", "static"]));
  await ok("bundle create");
  spec.runtime = { cniPlugins: ["static", "macvlan", "bridge"] };
  await ok("bundle create");
  const { files } = lock().binaries.find(({ name }) => name === "cni-plugins");
  expect(files.map(({ name }) => name)).toEqual([...ARCHIVES["cni-plugins"], "macvlan", "static"]);
  spec.runtime.cniPlugins.push("tap", "dummy");
  expect(await refusal("bundle create")).toMatch(/no file named dummy or tap\s+fix: .*runtime.cniPlugins/);
});

test("--check asks for the official paths and every image, names all that is missing, and downloads nothing", async () => {
  const { at, spec, upstream, ok, refusal } = await site();
  const asked: string[] = [];
  const web = await serve(({ method, url = "", headers }, reply) => {
    asked.push(`${method} ${headers.range ?? ""} ${url}`);
    // An address that is signed for GET alone.
    const isSigned = url.includes("/github/");
    reply.writeHead(url.includes("v9.9.9") ? 404 : isSigned && method === "HEAD" ? 403 : 200).end();
  });
  Object.assign(spec.upstream, { binaries: {}, sites: { "dl.k8s.io": `${web}/k8s`, "github.com": `${web}/github/` } });
  expect(await ok("bundle create --check")).toContain("All 22 sources are available");
  expect(asked).toContain("HEAD  /k8s/release/v1.34.3/bin/linux/amd64/kubeadm.sha256");
  expect(asked).toContain("GET bytes=0-0 /github/opencontainers/runc/releases/download/v1.4.1/runc.amd64");
  expect([...asked, ...upstream.seen].filter((each) => !/^HEAD|bytes=0-0/.test(each))).toEqual([]);

  spec.runtime = { runcVersion: "9.9.9" };
  spec.images.extra.push("docker.io/team/app:2");
  spec.carry = { packages: ["lost.deb"] };
  const said = await refusal("bundle create --check");
  for (const part of ["4 of 24 sources", "v9.9.9/runc.amd64", "cannot find docker.io/team/app:2", "lost.deb"])
    expect(said).toContain(part);
  expect([at("edge.lock.json"), at("edge.bundle")].filter(existsSync)).toEqual([]);
});
