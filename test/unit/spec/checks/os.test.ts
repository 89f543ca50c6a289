import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { Secrets } from "../../../../src/base";
import { ORIGINS } from "../../../../src/images/downloads";
import { userFile } from "../../../../src/render/os";
import { parseCluster } from "../../../../src/spec/checks/cluster";
import { pathFault } from "../../../../src/spec/checks/os";
import { loadClusterFile } from "../../../../src/spec/file/cluster-file";
import { checkOsFiles, mergeOs, readOs } from "../../../../src/spec/file/os";
import { IPV6_SYSCTLS } from "../../../../src/spec/names";
import { formatPath } from "../../../../src/spec/problems";
import { osSchema } from "../../../../src/spec/schema/os";
import { must } from "../../../lab/command";
import { airlock, clusterFile, planOf, scratchFolder, smallCluster } from "../../../support/cluster-file";
import { awkwardText, fc } from "../../../support/property";

const said = (problems) => problems.map(({ path, message }) => `${formatPath(path)}: ${message}`);
const problemsIn = (changes: object) => said(parseCluster({ ...smallCluster, ...changes }).problems);
const read = (os: object, secrets?: Secrets) => readOs(osSchema.parse(os), secrets);
const file = (fields: object) => ({ files: [{ path: "/etc/a", content: "", ...fields }] });

test.each([
  [file({ path: "etc/a" }), /^os.files\[0\].path: must be a file's absolute path/],
  [file({ path: "/etc/../etc/kubernetes/admin.conf" }), /path: must be a file's absolute path/],
  [file({ path: "/etc/a/" }), /path: must be a file's absolute path/],
  [file({ path: "/etc/a\nb" }), /path: must be a file's absolute path/],
  [file({ path: "/etc/containerd/config.toml" }), /path: Airlock manages this path itself; use runtime.settings/],
  [file({ path: "/etc/kubernetes" }), /path: Airlock manages this path itself/],
  [file({ path: "/proc/sys/vm/swappiness" }), /use os.sysctls/],
  [file({ mode: 640 }), /mode: must be three or four octal digits in quotes/],
  [file({ mode: "0680" }), /mode: must be three or four octal digits/],
  [file({ mode: "0666" }), /mode: would let every user change the file/],
  [file({ source: "./a" }), /^os.files\[0\]: give either content or source/],
  [file({ owner: "-R" }), /owner: must be the name or the number/],
  [file({ restarts: ["--all"] }), /restarts\[0\]: must be a systemd unit or a static pod/],
  [{ files: [...file({}).files, ...file({ path: "/etc/a/b" }).files] }, /files\[1\].path: it collides with/],
  [{ sysctls: { "vm/max_map_count": 1 } }, /must be a sysctl's name with dots/],
  [{ sysctls: { "net.core./": 1 } }, /must be a sysctl's name with dots/],
  [{ sysctls: { "kernel.hostname": "a\nb" } }, /must be .*one line/],
  [{ sysctls: { "net.ipv4.ip_forward": 0 } }, /^os.sysctls\["net.ipv4.ip_forward"\]: Kubernetes needs it at 1/],
  [{ modules: ["iscsi_tcp.ko"] }, /modules\[0\]: must be a module's name/],
  [{ hostsEntries: { "a b": "192.0.2.1" } }, /must be one host name/],
  [{ hostsEntries: { a: "ntp.site" } }, /hostsEntries.a: must be an IP address/],
  [
    { ...file({ path: "/etc/hosts" }), hostsEntries: { a: "192.0.2.1" } },
    /hostsEntries: os.files writes \/etc\/hosts too/,
  ],
  [{ timeServers: ["a iburst"] }, /timeServers\[0\]: must be one host name/],
])("%j is refused at its place", (os, message) => {
  expect(problemsIn({ os })).toEqual([expect.stringMatching(message)]);
});

test("a node's os is checked too, and the mirror's machine may turn forwarding off", () => {
  const os = { sysctls: { "net.ipv4.ip_forward": 0 } };
  expect(problemsIn({ workers: [{ ...smallCluster.workers[0], os }] })).toEqual([
    expect.stringMatching(/^workers\[0\].os.sysctls/),
  ]);
  expect(problemsIn({ mirror: { host: { address: "192.0.2.5", os } } })).toEqual([]);
  expect(problemsIn({ mirror: { host: { address: "192.0.2.11", os } } })).toEqual([
    expect.stringMatching(/is a node too/),
  ]);
});

test("a mount unit is refused only where Airlock writes one of that name for a bind mount", () => {
  const os = file({ path: "/etc/systemd/system/var-lib-kubelet.mount" });
  const worker = { ...smallCluster.workers[0], os };
  expect(problemsIn({ os, dataDisks: { kubelet: "/var/lib/kubelet", etcd: "/mnt/data" } })).toEqual([]);
  expect(problemsIn({ os, dataDisks: { kubelet: "/mnt/data" } })).toEqual([
    expect.stringMatching(/^os.files\[0\].path: .* for dataDisks.kubelet/),
  ]);
  expect(problemsIn({ workers: [worker], dataDisks: { kubelet: "/mnt/data" } })).toEqual([
    expect.stringMatching(/^workers\[0\].os.files\[0\].path/),
  ]);
  const exempt = { ...worker, dataDisks: { kubelet: false } };
  expect(problemsIn({ workers: [exempt], dataDisks: { kubelet: "/mnt/data" } })).toEqual([]);
});

test("every path that Airlock writes is refused, and its neighbours are not", async () => {
  const kinds = ["containerd", "cri-o", "docker"];
  const workers = kinds.map((kind, at) => ({
    name: `w${at}`,
    address: `192.0.2.2${at}`,
    runtime: { kind, ...(kind === "docker" && { source: "host" }) },
  }));
  const { nodes } = await planOf({ workers, virtualAddress: "192.0.2.10", mirror: { host: { address: "192.0.2.5" } } });
  const programs = Object.values(ORIGINS).flatMap(({ folder, programs }) =>
    programs.map((name) => `${folder}/${name}`),
  );
  expect([...nodes.flatMap(({ files }) => Object.keys(files)), ...programs].filter((path) => !pathFault(path))).toEqual(
    [],
  );
  const free = [
    "/etc/kubernetes/manifests/mine.yaml",
    "/etc/kubernetes/psa.yaml",
    "/var/lib/kubelet/seccomp/a.json",
    "/usr/local/bin/kubectx",
    "/etc/sysctl.d/50-a.conf",
  ];
  expect(free.filter(pathFault)).toEqual([]);
});

test("a file's bytes arrive as they are, whatever they hold", () => {
  const source = join(scratchFolder(), "source");
  const bytesOf = (fields: object) => {
    const { files } = JSON.parse(JSON.stringify(read({ files: [{ path: "/a", ...fields }] })));
    return Buffer.from(userFile("/a", files["/a"]).text, "latin1");
  };
  fc.assert(
    fc.property(
      fc.oneof(
        fc.uint8Array(),
        awkwardText.map((text) => Buffer.from(`\ufeff${text}\r\n`)),
      ),
      (bytes) => {
        writeFileSync(source, bytes);
        expect(bytesOf({ source })).toEqual(Buffer.from(bytes));
      },
    ),
  );
  fc.assert(fc.property(awkwardText, (content) => void expect(bytesOf({ content })).toEqual(Buffer.from(content))));
});

test("content from !file keeps its byte order mark and its line endings", () => {
  const folder = scratchFolder();
  writeFileSync(join(folder, "cron"), "\ufeffone line\r\n");
  const spec = clusterFile(`${stringify(smallCluster)}os: { files: [{ path: /a, content: !file ./cron }] }`, folder);
  expect(loadClusterFile(spec, { secrets: new Secrets(), config: () => undefined }).os.files[0].content).toBe(
    "\ufeffone line\r\n",
  );
});

test("a secret, what holds one and a private key are secret files, which only root may read", () => {
  const secrets = new Secrets();
  secrets.add("hunter-two");
  const contents = ["plain", "password=hunter-two", "-----BEGIN EC PRIVATE KEY-----\n"];
  const stated = [...contents.map((content) => ({ content })), { content: "a\0secret", secret: true }];
  const { files } = read({ files: stated.map((each, at) => ({ path: `/${at}`, ...each })) }, secrets);
  expect(Object.values(files).map(({ mode }) => mode)).toEqual(["644", "600", "600", "600"]);
  expect(secrets.within(files)).toHaveLength(3);
});

const level = fc
  .record({
    files: fc.uniqueArray(fc.record({ path: fc.constantFrom("/a", "/b"), content: fc.string() }), {
      selector: ({ path }) => path,
    }),
    sysctls: fc.dictionary(fc.constantFrom("vm.a", "vm.b"), fc.nat()),
    modules: fc.subarray(["a", "b"]),
    timeServers: fc.option(fc.subarray(["a", "b"]), { nil: undefined }),
  })
  .map((os) => read(os));

test("the narrowest level that states a thing decides it, and modules add up", () => {
  fc.assert(
    fc.property(fc.array(level, { maxLength: 3 }), (levels) => {
      const merged = mergeOs(...levels);
      const last = (pick) => levels.map(pick).findLast((each) => each !== undefined);
      expect(merged?.files["/a"]).toEqual(last(({ files }) => files["/a"]));
      expect(merged?.sysctls["vm.a"]).toEqual(last(({ sysctls }) => sysctls["vm.a"]));
      expect(merged?.timeServers ?? []).toEqual(last(({ timeServers }) => timeServers) ?? []);
      expect(merged?.modules.includes("a") ?? false).toBe(levels.some(({ modules }) => modules.includes("a")));
    }),
  );
  expect(mergeOs(read({}), undefined)).toBeUndefined();
});

test("a file that is missing, too large or no CA is named by its place", async () => {
  const folder = scratchFolder();
  const at = (name: string) => join(folder, name);
  const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"];
  await must([
    "openssl",
    "req",
    "-x509",
    ...key,
    "-subj",
    "/CN=Site CA",
    "-keyout",
    at("ca.key"),
    "-out",
    at("ca.pem"),
  ]);
  const signed = ["-CA", at("ca.pem"), "-CAkey", at("ca.key"), "-addext", "basicConstraints=CA:FALSE"];
  await must([
    "openssl",
    "req",
    "-x509",
    ...key,
    "-subj",
    "/CN=web",
    "-keyout",
    at("web.key"),
    "-out",
    at("web.pem"),
    ...signed,
  ]);
  writeFileSync(at("chain.pem"), ["web.key", "web.pem", "ca.pem"].map((name) => readFileSync(at(name))).join(""));
  writeFileSync(at("large"), Buffer.alloc(2 ** 20 + 1));
  const os = {
    files: [
      { path: "/a", source: at("none") },
      { path: "/b", source: at("large") },
    ],
    trustedCaFiles: ["ca.key", "web.pem", "chain.pem"].map(at),
  };
  expect(said(checkOsFiles(osSchema.parse(os)))).toEqual([
    expect.stringMatching(/^os.files\[0\].source: .*there is no such file/),
    expect.stringMatching(/^os.files\[1\].source: .*the limit is 1 MiB/),
    expect.stringMatching(/^os.trustedCaFiles\[0\]: .*it holds no certificate/),
    expect.stringMatching(/^os.trustedCaFiles\[1\]: .*is a server's certificate.*CN=Site CA/),
  ]);
  expect(read({ trustedCaFiles: [at("chain.pem")] }).trustedCas).toEqual([readFileSync(at("ca.pem"), "utf8")]);
  const { code, stderr } = await airlock(
    "plan",
    clusterFile(stringify({ ...smallCluster, os: { trustedCaFiles: ["./web.pem"] } }), folder),
  );
  expect([code, stderr]).toEqual([1, expect.stringContaining("os.trustedCaFiles[0]")]);
});

test.each(Object.keys(IPV6_SYSCTLS))("a cluster with IPv6 may not turn off %s, which Airlock sets", (key) => {
  const node = (name: string, last: number) => [{ name, address: `fd00::${last}` }];
  const network = { podCidr: "fd10::/56", serviceCidr: "fd11::/112" };
  const cluster = { controlPlanes: node("cp1", 11), workers: node("w1", 21), network };
  expect(problemsIn({ ...cluster, os: { sysctls: { [key]: 0 } } })).toEqual([expect.stringContaining("needs it at 1")]);
});
