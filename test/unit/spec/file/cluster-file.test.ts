import { join, resolve } from "node:path";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { hasUnknown, UNKNOWN } from "../../../../src/base/unknown";
import { planCluster } from "../../../../src/cli/plan";
import { parseCluster } from "../../../../src/spec/checks/cluster";
import { loadClusterFile } from "../../../../src/spec/file/cluster-file";
import { formatPath } from "../../../../src/spec/problems";
import { airlock, clusterFile, scratchFolder, smallCluster } from "../../../support/cluster-file";
import { fc, placesIn, replaced, table } from "../../../support/property";

const node = (name: string, address: string) => ({ name, address });
const small = stringify(smallCluster);
const full = {
  ...smallCluster,
  endpoint: "api.example:6443",
  ssh: { user: "ops", port: 22, privateKeyFile: "key" },
  mirror: { url: "https://harbor.example/a", port: 1, pushPort: 2, pull: { username: "u", password: "p" } },
  images: { pullPolicy: "Always", alwaysPullAtBoot: true, overrides: { etcd: { tag: "1" } }, extra: ["busybox"] },
  runtime: { version: "1.7.1", settings: { debug: { level: "info" }, imports: ["a"] } },
  network: { podCidr: "10.1.0.0/16", serviceCidr: "10.2.0.0/16", cni: "bridge" },
  dns: { upstreams: ["192.0.2.53"] },
  kubelet: { maxPods: 50 },
  kubeProxy: { mode: "ipvs" },
  patches: [{ target: "etcd", type: "json", patch: [{ op: "remove", path: "/a" }] }],
  workers: [{ ...node("w1", "192.0.2.21"), labels: { a: "b" }, taints: [{ key: "a", effect: "NoSchedule" }] }],
  upstream: { registries: { "docker.io": "https://cache.example" }, binaries: { runc: "runc" } },
};

function problemsOf(changes: object): string[] {
  const { problems } = parseCluster({ ...smallCluster, ...changes });
  return problems.map(({ path, message }) => `${formatPath(path)}: ${message}`);
}

function refusalOf(content: string | Buffer): string {
  try {
    loadClusterFile(clusterFile(content));
  } catch (error) {
    return (error as Error).message;
  }
  throw new Error("the file was accepted");
}

describe("any input", () => {
  test("an unknown value at any place is no problem, and stays unknown", () => {
    for (const place of placesIn(full)) {
      const { value, problems } = parseCluster(replaced(full, place, UNKNOWN));
      expect({ place, problems, unknown: hasUnknown(value) }).toEqual({ place, problems: [], unknown: true });
    }
  });

  test("an unknown value hides no problem elsewhere", () => {
    expect(problemsOf({ network: UNKNOWN, workers: [node("cp1", UNKNOWN)] })).toEqual([
      "workers[0].name: another node has the name cp1",
    ]);
  });

  test("anything at any place gives problems or a plan, and never a crash", () => {
    const anything = fc.oneof(table, fc.jsonValue({ maxDepth: 2 }), fc.constantFrom([null], { toString: 1 }, [[]]));
    fc.assert(
      fc.property(fc.constantFrom(...placesIn(full)), anything, (place, junk) => {
        const { value, problems } = parseCluster(replaced(full, place, junk));
        if (problems.length === 0) expect(planCluster(value).nodes[0]?.name).toBeTruthy();
        else expect(JSON.stringify(problems)).not.toContain(UNKNOWN);
      }),
      { numRuns: 1000 },
    );
  });

  test("values that only a program can pass are refused without a crash", () => {
    const odd = fc.anything({ withBigInt: true, withDate: true, withMap: true, withNullPrototype: true, maxDepth: 2 });
    fc.assert(
      fc.property(fc.constantFrom(...placesIn(full).slice(2)), odd, (place, junk) => {
        const { problems } = parseCluster(replaced({ ...full, name: "Bad" }, place, junk));
        expect(problems[0]?.path).toEqual(["name"]);
      }),
      { numRuns: 1000 },
    );
  });
});

test("the command lists every problem at once, each with its path and line", async () => {
  const file = clusterFile(`name: Edge
kubernetesVersion: 1.30
images:
  pullpolicy: Never
controlPlanes:
  - { name: cp1, address: 192.0.2.11 }
workers:
  - name: cp1
    adress: 192.0.2.21
`);
  const { code, stdout, stderr } = await airlock("plan", file, "--json");
  expect([code, stdout]).toEqual([1, ""]);
  expect(stderr.trimEnd().split("\n")).toEqual([
    `${file} has 6 problems:`,
    expect.stringContaining("  name (line 1): must be lower-case"),
    "  kubernetesVersion (line 2): must be a full version, such as 1.37.3",
    '  images.pullpolicy (line 4): unknown key; did you mean "pullPolicy"?',
    '  workers[0].adress (line 9): unknown key; did you mean "address"?',
    "  workers[0].address (line 8): is required",
    "  workers[0].name (line 8): another node has the name cp1",
  ]);
});

test.each<[string, object]>([
  ['control_planes: unknown key; did you mean "controlPlanes"?', { control_planes: [] }],
  ["network.zzz: unknown key; the keys here are podCidr, serviceCidr, cni", { network: { zzz: 1 } }],
  [
    'images.pullPolicy: must be Always or IfNotPresent or Never; did you mean "Never"',
    { images: { pullPolicy: "never" } },
  ],
  [
    "images.overrides.pause.tag: must be a string; put it in quotes",
    { images: { overrides: { pause: { tag: 3.1 } } } },
  ],
  ["images.pullPolicy: Always needs a mirror", { images: { pullPolicy: "Always" } }],
  ["images.alwaysPullAtBoot: can be used only with pullPolicy: Always", { images: { alwaysPullAtBoot: true } }],
  ["kubernetesVersion: this release supports", { kubernetesVersion: "1.30.9" }],
  ["controlPlanes: needs at least one node", { controlPlanes: [] }],
  ["endpoint: is required with more", { controlPlanes: [node("a", "192.0.2.1"), node("b", "192.0.2.2")] }],
  ["workers[0].address: another node has", { workers: [node("w1", "192.0.2.11")] }],
  ["mirror: give either host", { mirror: {} }],
  ["mirror.caFile: can be used only with url", { mirror: { host: { address: "192.0.2.5" }, caFile: "ca.pem" } }],
  ["mirror.pushPort: must differ", { mirror: { host: { address: "192.0.2.5" }, port: 5001 } }],
  ["mirror.url: a runtime reads harbor/", { mirror: { url: "https://harbor:443/platform" } }],
  ["network.serviceCidr: overlaps podCidr", { network: { podCidr: "10.96.0.0/16" } }],
  ["network.podCidr: is too small", { network: { podCidr: "10.1.0.0/24" } }],
  ["network.podCidr: 192.0.0.0/16 holds 192.0.2.11 (controlPlanes[0])", { network: { podCidr: "192.0.0.0/16" } }],
  ["network.podCidr: 10.244.0.0/16 holds 10.244.0.5 (mirror.host)", { mirror: { host: { address: "10.244.0.5" } } }],
  ["dns.upstreams: in CoreDNS's pod a loopback", { dns: { upstreams: ["127.0.0.53"] } }],
  ["kubelet.cgroupDriver: Airlock sets this", { kubelet: { cgroupDriver: "cgroupfs" } }],
  ["runtime.settings.a.sandbox_image: the image policy", { runtime: { settings: { a: { sandbox_image: "x" } } } }],
  ["runtime.settings.imports[0]: needs a value", { runtime: { settings: { imports: [null] } } }],
  ["patches[0].patch.a[0].image: a patch cannot", { patches: [{ target: "etcd", patch: { a: [{ image: "x" }] } }] }],
  ["patches[0].patch: a patch of type json is a list", { patches: [{ target: "etcd", type: "json", patch: {} }] }],
  ["ignorePreflightErrors[0]: name each check", { ignorePreflightErrors: ["All"] }],
  [
    "upstream.registries.dockerhub: must be a registry",
    { upstream: { registries: { dockerhub: "https://a.example" } } },
  ],
])("a spec is refused with: %s", (problem, changes) => {
  expect(problemsOf(changes)).toEqual([expect.stringContaining(problem)]);
});

test.each(["hosts", "host", "targetHosts", "checks", "preflight", "volumes", "tls"])(
  "the unknown key %s gets the list of keys, and not one that means something else",
  (key) => {
    expect(problemsOf({ [key]: [] })).toEqual([expect.stringMatching(/the keys here are .*controlPlanes, workers/)]);
  },
);

test.each([
  ["forgetHost", "forgetHosts"],
  ["frogetHosts", "forgetHosts"],
  ["ignoreChecks", "ignoreHostChecks"],
  ["version", "kubernetesVersion"],
  ["nmae", "name"],
  ["shh", "ssh"],
])("the unknown key %s suggests %s", (key, meant) => {
  expect(problemsOf({ [key]: [] })).toEqual([`${key}: unknown key; did you mean "${meant}"?`]);
});

describe("the file", () => {
  const utf16 = Buffer.from(`\ufeff${small}`, "utf16le");

  test.each<[string, string | Buffer]>([
    ["a byte order mark", `\ufeff${small}`],
    ["CRLF", small.replaceAll("\n", "\r\n")],
    ["CR", small.replaceAll("\n", "\r")],
    ["UTF-16LE", utf16],
    ["UTF-16BE", Buffer.from(utf16).swap16()],
    ["keys that have no value", `${small}mirror:\nimages:\n`],
    ["a merge key", small.replace("name: edge", "<<: { name: edge }")],
    ["a v before the version", small.replace("1.34.3", "v1.34.3")],
  ])("means the same with %s", (_form, content) => {
    const folder = scratchFolder();
    expect(loadClusterFile(clusterFile(content, folder))).toEqual(loadClusterFile(clusterFile(small, folder)));
  });

  test("is the base of its relative paths, and leaves other locations as they are", () => {
    const folder = scratchFolder();
    const changes = {
      ssh: { privateKeyFile: "~/key", knownHostsFile: "../hosts" },
      mirror: { url: "https://harbor.example", caFile: "ca.pem" },
      workers: [{ ...node("w1", "192.0.2.21"), ssh: { privateKeyFile: "keys/w1" } }],
      upstream: { binaries: { runc: "runc.{arch}", kubeadm: "https://files.example/kubeadm" } },
    };
    const spec = loadClusterFile(clusterFile(stringify({ ...smallCluster, ...changes }), folder));
    const { bundle, lock, ssh, mirror, workers, upstream } = spec;
    const paths = [bundle, lock, ssh?.knownHostsFile, mirror?.caFile, workers[0]?.ssh?.privateKeyFile];
    expect([...paths, upstream.binaries.runc].map((path) => resolve(path ?? ""))).toEqual(
      ["edge.bundle", "edge.lock.json", "../hosts", "ca.pem", "keys/w1", "runc.{arch}"].map((to) => join(folder, to)),
    );
    expect([ssh?.privateKeyFile, upstream.binaries.kubeadm]).toEqual(["~/key", "https://files.example/kubeadm"]);
  });

  const tenfold = (level: number) => `a${level + 1}: &a${level + 1} [${Array(10).fill(`*a${level}`).join()}]\n`;
  test.each<[string, string | Buffer, string]>([
    ["is not UTF-8", Buffer.from("# caf\xe9", "latin1"), "save it as UTF-8"],
    ["is too large", Buffer.alloc(16 * 2 ** 20 + 1, " "), "16 MiB"],
    ["is nested too deeply", `kubelet: ${"[".repeat(100)}${"]".repeat(100)}`, "more than 64 levels"],
    ["contains itself", "kubelet: &a { b: *a }", "contains itself"],
    ["expands without bound", `a0: &a0 [x]\n${[0, 1, 2, 3, 4, 5, 6, 7].map(tenfold).join("")}`, "alias count"],
    ["holds two documents", `${small}---\n${small}`, "a file holds one cluster"],
    ["repeats a key", `name: a\n${small}`, "line 2: Map keys must be unique"],
    ["is a list", "- a", "(top level): must be a map"],
    ["has a no-break space after a key", small.replace("name: ", "name:\u00a0"), "line 1: it has a no-break space"],
  ])("is refused when it %s", (_fault, content, cause) => {
    expect(refusalOf(content)).toContain(cause);
  });

  test.each([
    "ssh: { passphrase: [hunter2] }",
    'ssh: { passphrase: "hunter2 }',
    "ssh: { passphrase:hunter2 }",
    "ssh:\n  passphrase: *hunter2",
    "ssh:\n  passphrase: |hunter2",
    "ssh:\n  passphrase: !hunter2 rest",
    "ssh:\n  passphrase: ]hunter2",
    'ssh:\n  passphrase: "a"hunter2',
    'ssh:\n  passphrase: "\\Uhunter2x"',
    "mirror: { url: 'https://ops:hunter2@harbor.example' }",
  ])("is refused by line, with no secret quoted: %j", (text) => {
    const refusal = refusalOf(`${small}${text}\n`);
    expect(refusal).toMatch(/line (9|10)\b/);
    expect(refusal).not.toContain("hunter");
  });
});
