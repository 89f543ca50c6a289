import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { stringify } from "yaml";
import { formatBaseline, readBaseline } from "../../src/cli/review/baseline-file";
import { QUERIES } from "../../src/host/reviewer/queries";
import { Lab, type Spec } from "../lab/lab";
import { installPlugins } from "../lab/operator/plugins";
import {
  askAsReviewer,
  asReviewer,
  createReviewerKey,
  expectSameFindings,
  reviewByBaseline,
  reviewerFolder,
  writeBaseline,
} from "../support/review";
import { airlock, expectClean, on, preview, succeeds, up } from "../support/stack";

// The tests run in order, each from where the last one ended.

const HOSTS = ["mirror", "cp1", "w1"];
const MARKERS = {
  "encryption-key": btoa("MARKER of the encryption key 32B"),
  "api-server-file": "the MARKER-file of the API server\n",
  "os-file": "MARKER-of-os\n",
  proxy: "http://ops:MARKER-of-proxy@127.0.0.1:3128",
  "chart-value": "MARKER-of-chart",
};
/** These stand in the spec as plain text, and only their names say that they are secret. */
const UNMARKED = { runtime: "MARKER-of-runtime", manifest: "MARKER-of-manifest" };
let lab: Lab;
let spec: Spec;

function writeSpec() {
  lab.writeSpec(spec);
  const file = join(lab.folder, "cluster.yaml");
  writeFileSync(file, readFileSync(file, "utf8").replace(/FROM_FILE_/g, "!file "));
}

const sha256 = (text: string) => createHash("sha256").update(text).digest("hex");

/** The planted secrets, those that Airlock and kubeadm made, and what would confirm a guess at one. */
async function secrets() {
  const keys = "/etc/kubernetes/pki/*.key /etc/airlock/registry/tls.key /var/lib/kubelet/pki/*.key";
  const script = `for f in ${keys}; do sed -n 3p $f; done 2> /dev/null
    sed -n 's/.*client-key-data: .\\{200\\}\\(.\\{40\\}\\).*/\\1/p' /etc/kubernetes/*.conf 2> /dev/null
    grep -rhoE 'Basic [^"]+' /etc/containerd/certs.d 2> /dev/null | cut -c 7-; cut -d : -f 2 /etc/airlock/registry/*.htpasswd 2> /dev/null; true`;
  const made = (await Promise.all(HOSTS.map((host) => on(lab, host, `set +e; ${script}`)))).join("\n").split("\n");
  const passwords = made.flatMap(
    (text) => /^[\w-]+:([\w-]{16,})$/.exec(Buffer.from(text, "base64").toString())?.[1] ?? [],
  );
  expect([made.length > 15, passwords.length > 0]).toEqual([true, true]);
  const planted = Object.values(MARKERS).flatMap((text) => [text.trim(), btoa(text), sha256(text).slice(0, 16)]);
  return [...new Set(["MARKER", ...planted, ...made, ...passwords])].filter(Boolean);
}

/** A text, and whatever it holds in Base64. */
function decoded(text: string, depth = 3): string {
  const inner = (text.match(/[A-Za-z0-9+/\n]{24,}/g) ?? []).map((part) => Buffer.from(part, "base64").toString());
  return [text, ...(depth > 0 ? inner.map((part) => decoded(part, depth - 1)) : [])].join("\n");
}

async function expectNoSecretAnywhere() {
  const texts = { baseline: readFileSync(join(reviewerFolder(lab), "site.json"), "utf8") };
  for (const host of HOSTS)
    for (const word of ["survey", ...Object.keys(QUERIES)])
      texts[`${host} ${word}`] = (await askAsReviewer(lab, host, word)).stdout;
  for (const format of ["text", "json", "markdown", "html", "prometheus"])
    texts[format] = (await asReviewer(lab, "--baseline=site.json", `--format=${format}`)).stdout;
  texts["a preview's report"] = (await airlock(lab, ["drift", "--key=reviewer"])).output;
  const all = await secrets();
  const leaks = Object.entries(texts).flatMap(([place, text]) => {
    const whole = decoded(text);
    const around = (secret: string) => whole.slice(Math.max(0, whole.indexOf(secret) - 80)).slice(0, 160);
    return all.filter((secret) => whole.includes(secret)).map((secret) => `${place}: ${around(secret)}`);
  });
  expect(leaks).toEqual([]);
  // The search does see into a survey.
  expect(decoded(texts["cp1 survey"])).toMatch(/--encryption-provider-config[\s\S]*airlock-secret-/);
}

beforeAll(async () => {
  lab = await Lab.start({ name: "baseline", hosts: HOSTS });
  await installPlugins(lab.home);
  for (const [name, text] of Object.entries(MARKERS)) writeFileSync(join(lab.folder, name), text);
  writeFileSync(join(lab.folder, "keyring"), Buffer.from("\x30\x82\x01\x02\x03\x00 token=abc", "latin1"));
  const secret = (name: string, text: string) => ({
    ...{ apiVersion: "v1", kind: "Secret" },
    ...{ metadata: { name }, stringData: { key: text } },
  });
  const settings = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "shop" }, data: { colour: "red" } };
  writeFileSync(
    join(lab.folder, "shop.yaml"),
    stringify({ kind: "List", items: [secret("shop", UNMARKED.manifest), settings] }),
  );
  mkdirSync(join(lab.folder, "till/templates"), { recursive: true });
  writeFileSync(join(lab.folder, "till/Chart.yaml"), stringify({ apiVersion: "v2", name: "till", version: "1.0.0" }));
  const till = { ...settings, metadata: { name: "till" }, data: { pin: "is {{ .Values.pin }}" } };
  writeFileSync(join(lab.folder, "till/templates/till.yaml"), stringify(till));
  spec = lab.spec();
  Object.assign(spec, {
    drift: { reviewerKey: await createReviewerKey(lab) },
    os: {
      files: [
        { path: "/etc/acme/licence", content: "FROM_FILE_os-file" },
        { path: "/etc/acme/keyring", source: "./keyring" },
      ],
    },
    apiServer: {
      encryptionKeys: [{ name: "key1", secretKey: "FROM_FILE_encryption-key" }],
      files: [{ name: "policy.conf", content: "FROM_FILE_api-server-file" }],
    },
    addons: [
      { name: "shop", manifest: "./shop.yaml" },
      { name: "till", chart: "./till", values: { pin: "FROM_FILE_chart-value" } },
    ],
  });
  spec.workers[0].labels = { "site.example/has-secret": "vault" };
  spec.runtime.proxy = { url: "FROM_FILE_proxy" };
  spec.runtime.settings.plugins["io.containerd.site.v1.example"] = { password: UNMARKED.runtime };
  writeSpec();
  await lab.bundle({ PATH: `${lab.home}/bin:${process.env.PATH}` });
  await up(lab);
});
afterAll(() => lab?.down());

test("a site is reviewed from its baseline and the reviewer's key alone", async () => {
  await expectClean(lab);
  expect(await writeBaseline(lab)).toContain("the site baseline, with 3 machines");
  const { code, report } = await expectSameFindings(lab);
  expect([code, report.findings]).toEqual([0, []]);
  expect(report.site).toMatchObject({ reachable: true, versions: ["1.34.3"], nodes: { ready: 2, total: 2 } });
});

test("no secret is in the baseline, in all that the reviewer's key can get, or in a report", expectNoSecretAnywhere);

test("a changed secret is found, and is not shown either", async () => {
  const kubectl = "kubectl --kubeconfig /etc/kubernetes/admin.conf";
  const folder = "/etc/airlock/kubeadm/api-server";
  const cases = [
    [
      "cp1",
      `sed -i 's/secret: .*/secret: ${btoa("MARKER of somebody else, also 32")}/' ${folder}/encryption.yaml`,
      /encryption.yaml/,
    ],
    ["cp1", `echo MARKER-by-hand > ${folder}/files/policy.conf`, /policy.conf/],
    ["cp1", `${kubectl} patch secret shop -p 'stringData: {key: MARKER-by-hand}'`, /Secret default.shop/],
    ["cp1", `${kubectl} patch configmap till -p 'data: {pin: MARKER-by-hand}'`, /ConfigMap default.till/],
    ["cp1", `${kubectl} patch configmap shop -p 'data: {colour: blue}'`, /ConfigMap default.shop/],
    ["w1", "echo MARKER-by-hand > /etc/acme/licence", /licence/],
    ["w1", "sed -i s/MARKER-of-runtime/MARKER-by-hand/ /etc/containerd/config.toml", /config.toml .*password/],
    ["w1", "sed -i s/MARKER-of-proxy/MARKER-by-hand/ $(grep -rl MARKER-of-proxy /etc)", /PROXY|proxy/],
    [
      "w1",
      `sed -i 's/Basic [^"]*/Basic ${btoa("ops:MARKER-by-hand")}/' /etc/containerd/certs.d/docker.io/hosts.toml`,
      /Authorization/,
    ],
    ["mirror", "sed -i '1s/.$/#/' /etc/airlock/registry/push.htpasswd", /push.htpasswd/],
  ] as const;
  for (const [host, script] of cases) await on(lab, host, script);
  const { code, lines } = await expectSameFindings(lab);
  expect([code, cases.filter(([, , place]) => !lines.some((line) => place.test(line)))], lines.join("\n")).toEqual([
    2,
    [],
  ]);
  await expectNoSecretAnywhere();
});

test("a repair leaves the baseline up to date, and a change of the program makes it old", async () => {
  await up(lab);
  expect((await reviewByBaseline(lab)).lines).toEqual([]);
  writeFileSync(join(lab.folder, "proxy"), MARKERS.proxy.replace("of-proxy", "of-the-next-proxy"));
  await up(lab);
  const old = await reviewByBaseline(lab);
  expect([old.report.site.hasOldBaseline, old.lines]).toEqual([
    true,
    expect.arrayContaining(["warning baseline: the baseline"]),
  ]);
  await writeBaseline(lab);
  expect((await reviewByBaseline(lab)).lines).toEqual([]);
  await expectNoSecretAnywhere();
});

test("a preview names an add-on that leaves the spec", async () => {
  const left = spec.addons.pop();
  writeSpec();
  const output = await succeeds(lab, ["preview"]);
  spec.addons.push(left);
  writeSpec();
  expect(output).toContain("- add-on till, with all its objects");
});

test("a machine whose masks are gone tells the reviewer nothing, until pulumi up has put them back", async () => {
  await on(lab, "w1", "rm /var/lib/airlock/masks/runtime.sed");
  expect((await askAsReviewer(lab, "w1", "survey")).stdout.length).toBeLessThan(100);
  expect(await reviewByBaseline(lab)).toMatchObject({ code: 1, lines: ["unknown w1: cannot inspect the host"] });
  expect((await preview(lab)).steps).toEqual(["update baseline-runtime-w1"]);
  await up(lab);
  expect((await reviewByBaseline(lab)).lines).toEqual([]);
});

test("in a fleet, a baseline of another stack or a damaged one is named, and holds up no other site", async () => {
  const path = (file: string) => join(reviewerFolder(lab), file);
  writeFileSync(path("cut.json"), readFileSync(path("site.json")).subarray(0, 5000));
  writeFileSync(path("foreign.json"), formatBaseline({ ...readBaseline(path("site.json")), name: "twin", keyId: "0" }));
  const { code, stdout } = await asReviewer(lab, "--baseline", "site.json", "cut.json", "foreign.json");
  expect(code).toBe(1);
  expect(stdout).toMatch(/baseline +1\.34\.3 +2 of 2 Ready +none +in 36\d days/);
  expect(stdout).toMatch(/cannot read the baseline cut.json\s+.*damaged or cut short/);
  expect(stdout).toContain("the baseline foreign.json is not of these machines");
});

test("a host that is off is unknown, and a site that is off is out of reach", async () => {
  await lab.powerOff("w1");
  expect((await reviewByBaseline(lab)).lines[0]).toBe("unknown w1: cannot reach 10.77.0.21 on port 22");
  await Promise.all(HOSTS.map((host) => lab.powerOff(host)));
  const { code, stdout } = await asReviewer(lab, "--baseline=site.json", "--format=prometheus");
  expect([code, stdout]).toEqual([1, expect.stringContaining('airlock_site_reachable{site="baseline"} 0')]);
});
