import { X509Certificate } from "node:crypto";
import { appendFileSync, copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { checkout } from "../lab/cache";
import { run } from "../lab/command";
import { Lab, type Spec } from "../lab/lab";
import { installPlugins } from "../lab/operator/plugins";
import { installAirlock } from "../lab/operator/workspace";
import { toolPath } from "../lab/programs";
import { RELEASES, releasedBuild } from "../lab/release";
import { builtCertManager, builtMetricsServer, certManager, metricsServer } from "../lab/upstream/addons";
import { eventually } from "../lab/wait";
import { images } from "../support/images";
import { expectOnEachNode, fleetOperator, OPERATOR_IMAGES } from "../support/operator";
import { registry } from "../support/servers";
import { nameAt, signer } from "../support/signing";
import { publishTo } from "../support/site";
import { airlockSucceeds, editSpec, expectClean, kubectl, succeeds, up } from "../support/stack";

// The tests run in order, on one cluster that the first release has built.

let lab: Lab;
let spec: Spec;
const at = (name: string) => join(lab.folder, name);
const edit = (change: (spec: Spec) => unknown) => editSpec(lab, change, spec);
const bundle = () => lab.bundle({ PATH: `${lab.home}/bin:${process.env.PATH}` });
const password = async () => (await kubectl(lab, "get", "secret/login", "-n", "fleet")).data.password;
const operatorPods = async () =>
  (await kubectl(lab, "get", "pods", "-n", "fleet", "-l", "app=fleet")).items.map(({ metadata }) => metadata.uid);

const LOGIN = `apiVersion: v1
kind: Secret
metadata: { name: login }
data: { password: {{ randAlphaNum 20 | b64enc }} }
`;

beforeAll(async () => {
  await builtMetricsServer();
  await builtCertManager();
  const released = await releasedBuild(RELEASES[0]);
  lab = await Lab.start({ name: "published", hosts: ["mirror", "cp1", "w1"] });
  await installPlugins(lab.home);
  await installAirlock(lab.home, released);
  const { addon, archives } = await fleetOperator(lab);
  writeFileSync(at("fleet/templates/login.yaml"), LOGIN);
  spec = lab.spec();
  edit(() => {
    spec.upstream = { registries: spec.upstream.registries, binaries: lab.standIn.binaries, archives };
    spec.addons = [addon];
  });
  await bundle();
  await up(lab);
  await installAirlock(lab.home, checkout);
}, 60 * 60_000);
afterAll(() => lab?.down());

test("with a lock of the first release, up warns of the images that it lacks, and changes neither pod nor password", async () => {
  await expectOnEachNode(lab, "agent", 2, /ImagePull/);
  const before = [await operatorPods(), await password()];
  const output = await up(lab);
  for (const image of [OPERATOR_IMAGES.agent, OPERATOR_IMAGES.probe]) expect(output).toContain(`names ${image} in`);
  expect([await operatorPods(), await password()]).toEqual(before);
  await succeeds(lab, ["preview", "--expect-no-changes"]);
});

test("the next bundle has the images from an argument and from split fields", async () => {
  await bundle();
  await up(lab);
  await lab.must(["kubectl", "delete", "pods", "-n", "fleet", "-l", "app=probe"]);
  for (const app of ["agent", "probe"]) await expectOnEachNode(lab, app, 2, /running/);
});

test("images missing names the image that only a program knows, and one delta closes the gap", async () => {
  await expectOnEachNode(lab, "sweeper", 2, /ImagePull/);
  const overSsh = await lab.run(["airlock", "images", "missing", "--site", "--format=json"]);
  expect([overSsh.code, JSON.parse(overSsh.stdout)]).toMatchObject([
    2,
    [{ image: OPERATOR_IMAGES.sweeper, failsToPull: true, pods: [expect.any(String), expect.any(String)] }],
  ]);
  const { stdout } = await lab.run(["airlock", "images", "missing", "--kubeconfig", "kubeconfig"]);
  const { extra } = parse(stdout).images;
  expect(extra).toEqual([OPERATOR_IMAGES.sweeper]);

  // The connected machine has a lock and a bundle of its own.
  edit(() => spec.images.extra.push(...extra));
  expect(await airlockSucceeds(lab, ["images", "missing"])).toContain("cannot pull an image that the plan has");
  copyFileSync(at("published.lock.json"), at("connected.lock.json"));
  writeFileSync(
    at("connected.yaml"),
    JSON.stringify({ ...spec, lock: "connected.lock.json", bundle: "connected.bundle" }),
  );
  await lab.withUpstream(async () => {
    for (const words of [
      "create connected.yaml",
      "delta connected.yaml --since published.lock.json --out update.tar",
    ]) {
      const argv = [process.execPath, join(lab.home, "bin/airlock"), "bundle", ...words.split(" ")];
      const { code, stderr } = await run(argv, {
        cwd: lab.folder,
        env: { PATH: `${lab.home}/bin:${process.env.PATH}` },
      });
      expect(code, stderr).toBe(0);
    }
  });
  expect(readFileSync(at("update.tar")).length).toBeLessThan(10 * 2 ** 20);
  await airlockSucceeds(lab, ["bundle", "merge", "cluster.yaml", "update.tar"]);
  await up(lab);
  await lab.must(["kubectl", "delete", "pods", "-n", "fleet", "-l", "app=sweeper"]);
  await expectOnEachNode(lab, "sweeper", 2, /running/);
  expect(await airlockSucceeds(lab, ["images", "missing"])).toContain("The plan has all their images");
});

test("metrics-server and cert-manager work from their own charts, and the next preview is clean", async () => {
  const published = [await metricsServer(lab.folder), await certManager(lab.folder)];
  const object = (kind: string, spec: object) => ({
    apiVersion: "cert-manager.io/v1",
    kind,
    metadata: { name: "site" },
    spec,
  });
  const items = [
    object("Issuer", { selfSigned: {} }),
    object("Certificate", { secretName: "site", dnsNames: ["shop.site.test"], issuerRef: { name: "site" } }),
  ];
  writeFileSync(at("site.json"), items.map((each) => JSON.stringify(each)).join("\n"));
  edit(() => {
    spec.upstream.archives.push(...published.flatMap(({ archives }) => archives));
    // With no `after`: it waits for the add-on that defines its objects.
    spec.addons.push(...published.map(({ addon }) => addon), { name: "site", manifest: "./site.json" });
  });
  expect(await bundle()).not.toContain("Warning");
  await up(lab);
  await eventually("kubectl top", 180, async () =>
    expect(await lab.must(["kubectl", "top", "nodes"])).toMatch(/cp1 +\d+m[\s\S]*w1 +\d+m/),
  );
  await lab.must(["kubectl", "wait", "certificate/site", "--for=condition=Ready", "--timeout=120s"]);
  const { data } = await kubectl(lab, "get", "secret/site");
  expect(new X509Certificate(atob(data["tls.crt"])).subjectAltName).toBe("DNS:shop.site.test");
  const { spec: controller } = await kubectl(lab, "get", "deployment/cert-manager", "-n", "cert-manager");
  expect(controller.template.spec.containers[0].args.join(" ")).toContain(
    `--acme-http01-solver-image=${lab.address("mirror")}:5000/quay.io/jetstack/cert-manager-acmesolver:`,
  );
  await expectClean(lab);
});

test("cosign verifies a required signature at Airlock's own mirror, as the guide says to", async () => {
  const [url, { digest }, acme] = [await registry(), await images.single("shop"), await signer(lab.folder, "acme")];
  await publishTo(url, "acme/shop", "1", digest);
  await acme.sign("tags", nameAt(url, `acme/shop@${digest}`));
  appendFileSync(at("stack.js"), "exports.mirror = cluster.mirrorPullAccess;\n");
  edit(() => {
    spec.upstream.registries["ghcr.io"] = url;
    spec.images.extra.push("ghcr.io/acme/shop:1");
    spec.signatures = { require: [{ images: ["ghcr.io/acme"], publicKeyFiles: ["acme.pub"] }] };
  });
  await bundle();
  await up(lab);
  const mirror = `${lab.address("mirror")}:5000`;
  const guide = readFileSync(join(checkout, "docs/guides/image-signatures.md"), "utf8");
  const login = /^field\(\)[^`]*/m.exec(guide)[0].replace("192.0.2.5:5000", mirror);
  const verify = `cosign verify --key acme.pub --insecure-ignore-tlog --registry-cacert mirror-ca.crt ${mirror}/ghcr.io/acme/shop:1`;
  const script = `cosign() { '${await toolPath("cosign")}' "$@"; }\n${login}${verify}`;
  expect(await lab.must(["sh", "-ec", script])).toContain(digest);
  await expectClean(lab);
});

test("a certificate that a chart has made is replaced at its end, and the chart's password stays", async () => {
  const expired = '{{ (genSelfSignedCert "fleet" nil nil 0).Cert | b64enc }}';
  writeFileSync(
    at("fleet/templates/tls.yaml"),
    `apiVersion: v1\nkind: Secret\nmetadata: { name: tls }\ndata: { crt: ${expired} }\n`,
  );
  const certificate = async () => (await kubectl(lab, "get", "secret/tls", "-n", "fleet")).data.crt;
  const before = await password();
  await up(lab);
  const first = await certificate();
  expect(await up(lab)).toContain("certificate of the add-on fleet");
  expect([(await certificate()) === first, await password()]).toEqual([false, before]);
});
