import { generateKeyPairSync } from "node:crypto";
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { expect, test } from "vitest";
import { Bundle } from "../../src/bundle/bundle";
import { contentsOf } from "../../src/bundle/contents";
import { Store } from "../../src/bundle/store";
import { formatLock, parseLock } from "../../src/images/lock";
import { referrersTag } from "../../src/oci/attachments";
import { Meter } from "../../src/oci/meter";
import { referrersOf } from "../../src/oci/registry/attachments";
import { archive } from "../lab/upstream/archive";
import { images, program } from "../support/images";
import { before, registry } from "../support/servers";
import { nameAt, referrersRegistry, signer } from "../support/signing";
import { APP, publishTo, repositoryAt, site } from "../support/site";
import { tool } from "../support/tools";

const REQUIRE = { require: [{ images: ["docker.io/team"], publicKeyFiles: ["acme.pub"] }] };

/** A site whose `team/app:1`, an index of three platforms, its publisher can sign. */
async function publishing() {
  const made = await site();
  const index = await images.index("app", ["amd64", "arm64", "s390x"]);
  const acme = await signer(made.at(), "acme");
  return { ...made, index, acme, app: nameAt(made.url, `team/app@${index}`) };
}

test("cosign verifies both of its formats at the mirror, from and to registries with and without the referrers API", async () => {
  const { at, url, app, index, acme, spec, ok, refusal, locked } = await publishing();
  const platform = (await images.single("app")).digest;
  for (const format of ["tags", "bundle"] as const) {
    await acme.sign(format, app);
    await acme.attest(format, app);
  }
  await acme.sign("bundle", nameAt(url, `team/app@${platform}`));
  await acme.cosign("attach", "sbom", "--sbom", "report.json", app);
  await acme.sign("tags", app, "--attachment=sbom");

  const withApi = await referrersRegistry();
  Object.assign(spec, { signatures: { carry: true, ...REQUIRE }, mirror: { url: withApi } });
  expect(await ok("bundle create")).toContain("pause:1 has no signature, attestation or SBOM at its source");
  expect(await ok("bundle verify")).toContain("The publishers' signatures are valid, on 1 of 8 images.");
  expect(await ok("bundle inspect")).toMatch(/SBOM +of docker.io\/team\/app:1 +sha256:/);
  const first = locked(APP);
  const passesAt = async (mirror: string) => {
    spec.mirror.url = mirror;
    expect(await ok("mirror push")).toContain("Pushed 8 of 8 images and 7 of 7 attachments");
    expect(await ok("mirror verify --hash-blobs")).toContain("has all 8 images and 7 attachments");
    const there = nameAt(mirror, APP);
    const results = await Promise.all([
      ...(["tags", "bundle"] as const).flatMap((each) => [
        acme.verifies(each, there),
        acme.verifiesAttestation(each, there),
      ]),
      acme.verifies("bundle", nameAt(mirror, `docker.io/team/app@${platform}`)),
      acme.verifies("tags", there, "--attachment=sbom"),
    ]);
    expect(results).toEqual(Array(6).fill(true));
    expect(await acme.cosign("download", "sbom", there)).toContain("SPDX-2.3");
    return repositoryAt(mirror, "docker.io/team/app").tags();
  };
  expect(await passesAt(withApi)).not.toContain(referrersTag(index));

  // The first mirror becomes the upstream.
  spec.upstream.registries["docker.io"] = `${withApi}/docker.io`;
  for (const name of ["edge.lock.json", "edge.bundle"]) rmSync(at(name), { recursive: true });
  await ok("bundle create");
  expect(locked(APP)).toEqual(first);
  const without = await registry();
  expect(await passesAt(without)).toContain(referrersTag(index));
  const filtered = ["discover", "--plain-http", "--artifact-type=application/vnd.dev.sigstore.bundle.v0.3+json"];
  const { manifests } = JSON.parse(await tool("oras", [...filtered, "--format=json", nameAt(without, APP)]));
  expect(manifests).toHaveLength(2);

  await signer(at(), "other");
  copyFileSync(at("other.pub"), at("acme.pub"));
  expect(await refusal("bundle verify")).toContain(`${APP} is not signed by acme.pub`);
});

test("lock refuses an image that is unsigned, only attested, signed by another key, or has another image's signature", async () => {
  const { at, url, app, index, acme, spec, publish, ok, refusal, locked } = await publishing();
  spec.signatures = REQUIRE;
  await acme.attest("bundle", app);
  expect(await refusal("lock")).toMatch(/team\/app:1 is not signed by acme.pub\s+cause: no cosign signature of/);

  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const other = await signer(at(), "other", privateKey.export({ type: "pkcs1", format: "pem" }).toString());
  await other.sign("bundle", app);
  expect(await refusal("lock")).toContain("has a signature, but none by that key");

  const { digest: older } = await images.single("older");
  await publish("team/app", "0", older);
  await acme.sign("tags", nameAt(url, `team/app@${older}`));
  const upstream = repositoryAt(url, "team/app");
  await upstream.putManifest(`${referrersTag(index)}.sig`, await upstream.manifest(`${referrersTag(older)}.sig`));
  expect(await refusal("bundle create")).toContain(`by that key is for ${older}, and it is ${index}`);
  expect(existsSync(at("edge.lock.json"))).toBe(false);

  const either = { images: ["docker.io/team/app"], publicKeyFiles: ["acme.pub", "other.pub"] };
  spec.signatures = { require: [either, ...REQUIRE.require] };
  expect(await refusal("lock")).toContain("is not signed by acme.pub\n");
  spec.signatures = { require: [{ ...either, images: ["docker.io/team/ap"] }] };
  expect(await refusal("lock")).toContain("signatures.require[0].images: docker.io/team/ap matches no image");
  spec.signatures = { require: [{ ...either, publicKeyFiles: ["acme.key"] }] };
  expect(await refusal("lock")).toMatch(/not a public key in PEM\s+fix: .*signatures.require\[0\].publicKeyFiles/);
  spec.signatures = { require: [either] };
  await ok("lock");
  expect(locked(APP)?.signedBy).toHaveLength(1);
  expect(locked("registry.k8s.io/core/pause:1")).not.toHaveProperty("attachments");

  // At the site, a changed key or rule needs a new lock.
  const before = { signatures: spec.signatures, mirror: spec.mirror };
  spec.mirror = { url: "https://mirror.test" };
  await ok("mirror request");
  spec.signatures = { require: [either, ...REQUIRE.require] };
  expect(await refusal("mirror request")).toContain(`it has no signature by acme.pub for ${APP}`);
  spec.signatures = { require: [{ ...either, images: ["docker.io/taem"] }] };
  expect(await refusal("mirror request")).toContain("matches no image");
  Object.assign(spec, before);
  await ok("plan");

  // A key's path is relative to the spec, as every other is.
  mkdirSync(at("sub"));
  for (const name of ["cluster.yaml", "acme.pub", "other.pub", "kubectl.amd64", "runc.amd64"])
    renameSync(at(name), at("sub", name));
  await ok("lock sub/cluster.yaml");
});

test("nothing changes until the spec asks, the lock then fixes the signatures, and a delta brings a new one", async () => {
  const { at, app, index, acme, upstream, spec, ok, refusal, locked } = await publishing();
  spec.mirror = { url: await registry() };
  await ok("bundle create");
  const plain = readFileSync(at("edge.lock.json"), "utf8");
  await acme.sign("tags", app);
  await acme.attest("tags", app);
  await ok("bundle create --update");
  expect(readFileSync(at("edge.lock.json"), "utf8")).toBe(plain);
  expect(upstream.seen.filter((line) => /referrers|sha256-/.test(line))).toEqual([]);

  spec.signatures = { carry: true, except: ["registry.k8s.io"] };
  for (const command of ["mirror push", "bundle verify"])
    expect(await refusal(command)).toContain(`it was made without the signatures of ${APP}\n  fix`);
  await ok("bundle create");
  expect(locked(APP)?.digest).toBe(index);
  copyFileSync(at("edge.lock.json"), at("old.lock.json"));
  await acme.sign("bundle", app);
  spec.bundle = "site.tar";
  await ok("bundle create");
  expect(readFileSync(at("edge.lock.json"))).toEqual(readFileSync(at("old.lock.json")));

  spec.bundle = "edge.bundle.tar";
  expect(await ok(`bundle create --update ${APP}`)).toMatch(/Added the referrer sha256:\w+ of docker.io\/team\/app:1/);
  await ok("bundle delta --since old.lock.json --out delta");
  const delta = await Bundle.open(at("delta"));
  const held: Record<string, string> = {};
  for (const { kind, digest } of locked(APP)?.attachments ?? []) {
    const [layer] = (await delta.manifest(digest)).document.layers ?? [];
    if (await delta.sizeOf(layer.digest)) held[kind] = layer.digest;
  }
  expect(Object.keys(held)).toEqual(["referrer"]);
  await ok("bundle merge site.tar delta");
  expect(readFileSync(at("site.tar")).equals(readFileSync(at("edge.bundle.tar")))).toBe(true);

  await ok("bundle merge site.tar delta --out merged");
  rmSync(at("merged/blobs/sha256", held.referrer.slice(7)));
  expect(await refusal("bundle verify merged")).toContain(`lacks ${held.referrer}`);
});

test("the site's own signatures survive a push, and what the mirror loses is named and put back", async () => {
  const { at, app, index, acme, spec, ok, refusal } = await publishing();
  const link = await before(await registry());
  const [there, mirror] = [nameAt(link.url, APP), repositoryAt(link.url, "docker.io/team/app")];
  const ours = await signer(at(), "site");
  await publishTo(link.url, "docker.io/team/app", "1", index);
  for (const format of ["tags", "bundle"] as const) {
    await acme.sign(format, app);
    await ours.sign(format, there);
  }
  await acme.cosign("attach", "sbom", "--sbom", "report.json", app);
  await ours.cosign("attach", "sbom", "--sbom", "site.pub", there);
  Object.assign(spec, { signatures: REQUIRE, mirror: { url: link.url } });
  await ok("bundle create");
  expect(await refusal("mirror verify")).toMatch(/lacks \S+\.sig\s+cause: a locked signature is missing/);
  expect(await refusal("mirror push")).toMatch(/\.sbom is not [\s\S]*add --overwrite/);
  await ok("mirror push --overwrite");
  const passes = [acme, ours].flatMap((each) => [each.verifies("tags", there), each.verifies("bundle", there)]);
  expect(await Promise.all(passes)).toEqual([true, true, true, true]);
  link.seen.length = 0;
  expect(await ok("mirror push")).toContain("Pushed 0 of 8 images and 0 of 3 attachments");
  expect(link.seen.filter((line) => !/^(GET|HEAD)/.test(line))).toEqual([]);

  // Distribution leaves a deleted referrer on the list, and refuses a new list that names it.
  for (const { digest } of await referrersOf(mirror, index)) await mirror.deleteManifest(digest);
  expect(await ok("mirror push")).toContain("1 of 3 attachments");
  await mirror.deleteManifest((await mirror.digestOf(referrersTag(index))) ?? "");
  expect(await refusal("mirror verify")).toContain(`its entry among the referrers of ${index} is missing`);
  await ok("mirror push");
  expect(await acme.verifies("bundle", there)).toBe(true);

  await publishTo(link.url, "docker.io/team/app", "1", (await images.single("app")).digest);
  expect(await refusal("mirror verify")).toContain(`the signed index ${index} is missing`);
});

test("a bundle for Airlock's own mirror has only the needed platforms, and a registry that refuses those is named", async () => {
  const { at, app, index, acme, spec, ok, refusal, locked } = await publishing();
  await acme.sign("bundle", app);
  Object.assign(spec, { signatures: REQUIRE, mirror: { host: { address: "192.0.2.5" } } });
  writeFileSync(at("registry.tgz"), (await archive({ registry: { program: program("registry") } })).bytes);
  spec.upstream.binaries.registry = "registry.tgz";
  await ok("bundle create");
  expect(locked(APP)?.digest).not.toBe(index);
  spec.mirror = { url: await registry() };
  expect(await refusal("mirror push")).toMatch(/app:1 cannot hold the signed index[\s\S]*with this mirror in the spec/);
  expect(await repositoryAt(spec.mirror.url, "docker.io/team/app").digestOf("1")).toBeUndefined();
});

test("signatures come from an OCI layout too", async () => {
  const { at, url, app, acme, spec, ok, locked } = await publishing();
  await acme.sign("bundle", app);
  await tool("oras", ["cp", "-r", "--from-plain-http", "--to-oci-layout", nameAt(url, "team/app:1"), at("saved:1")]);
  Object.assign(spec, { signatures: REQUIRE });
  spec.images.extra = [{ image: APP, from: "saved" }];
  spec.upstream.registries["docker.io"] = await registry();
  await ok("bundle create");
  expect(locked(APP)?.attachments).toMatchObject([{ kind: "referrer" }]);
});

test("syft lists the packages of an image in the bundle", async () => {
  const { at, spec, publish, ok } = await site("edge.bundle.tar");
  const files = {
    "etc/os-release": { text: "ID=alpine\nVERSION_ID=3.20.0\n" },
    "lib/apk/db/installed": { text: "P:libshop\nV:1.2.3-r0\nA:x86_64\n\n" },
    "usr/local/bin/shop": { program: program("shop") },
  };
  await publish("team/shop", "1", images.of([files], { Cmd: ["shop"] }));
  spec.images.extra.push("team/shop:1");
  await ok("bundle create");
  expect(await ok("bundle extract --images --out scan")).toContain("9 image archives");
  const scan = async (name: string) => {
    const file = readdirSync(at("scan/images")).find((each) => each.startsWith(`docker.io_team_${name}_1_amd64_`));
    const options = { cwd: at(), env: { SYFT_CHECK_FOR_APP_UPDATE: "false" } };
    return JSON.parse(await tool("syft", ["scan", `oci-archive:scan/images/${file}`, "--output=json"], options));
  };
  expect((await scan("shop")).artifacts).toMatchObject([{ name: "libshop", version: "1.2.3-r0" }]);
  expect((await scan("app")).source.metadata.manifestDigest).toBe((await images.single("app")).digest);
});

test("bundle verify refuses a lock that puts other content under a signed digest", async () => {
  const { at, app, acme, spec, ok, refusal, lock, locked } = await publishing();
  await acme.sign("tags", app);
  spec.signatures = REQUIRE;
  await ok("bundle create");
  const { digest, platforms } = locked("registry.k8s.io/core/pause:1");
  const swapped = lock().images.map((image) => (image.source === APP ? { ...image, digest, platforms } : image));
  const text = formatLock({ ...lock(), images: swapped });
  const store = await Store.open(at("edge.bundle"), new Meter());
  await store.finish(await contentsOf(store, { lock: parseLock(text, "it"), text }));
  writeFileSync(at("edge.lock.json"), text);
  expect(await refusal("bundle verify")).toContain(`${APP} is not what its publisher signed`);
});
