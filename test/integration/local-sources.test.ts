import { mkdirSync, readFileSync, statSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { must } from "../lab/command";
import { archive } from "../lab/upstream/archive";
import { images } from "../support/images";
import { APP, site } from "../support/site";
import { tool } from "../support/tools";

/** A site whose app is in no registry any more, once `save` has copied it elsewhere. */
async function savedSite() {
  const made = await site();
  const source = `${new URL(made.url).host}/team/app:1`;
  made.upstream.fault = ({ url }, reply) => url?.includes("team/app") && reply.writeHead(404).end();
  const copy = (to: string, ...flags: string[]) =>
    tool("skopeo", ["copy", "--src-tls-verify=false", ...flags, `docker://${source}`, to], { cwd: made.at() });
  const zipped = (name: string) => {
    writeFileSync(made.at(`${name}.gz`), gzipSync(readFileSync(made.at(name))));
    return `${name}.gz`;
  };
  return { ...made, source, copy, zipped };
}

test("an OCI layout or archive, plain or gzipped, gives the registry's own digests", async () => {
  const { spec, copy, zipped, ok, locked } = await savedSite();
  await copy("oci:layout:1", "--all", "--preserve-digests");
  await copy(`oci-archive:app.tar:${APP}`, "--all", "--preserve-digests");
  for (const from of ["layout", "app.tar", zipped("app.tar")]) {
    spec.images.extra = [{ image: APP, from }];
    spec.bundle = `${from}.bundle`;
    await ok("bundle create --update");
    expect(locked(APP)?.sourceDigest).toBe(await images.index("app", ["amd64", "arm64", "s390x"]));
  }
  await ok("bundle verify");
});

test("an old docker save archive keeps the image's id, and cannot give an image that a digest names", async () => {
  const { at, spec, copy, zipped, ok, refusal, locked } = await savedSite();
  await copy(`docker-archive:app.tar:${APP}`);
  const { digest } = await images.single("app");
  const { config } = (await images.manifest(digest)).document;
  for (const from of ["app.tar", zipped("app.tar")]) {
    spec.upstream.archives = [from];
    spec.bundle = `${from}.bundle`;
    await ok("bundle create --update");
    expect(locked(APP)?.platforms[0]?.config).toBe(config?.digest);
  }
  await tool("skopeo", ["copy", `oci:${spec.bundle}:${APP}`, "docker-archive:again.tar"], { cwd: at() });

  spec.images.extra = [
    { image: `team/app@${digest}`, from: "app.tar" },
    { image: "team/web:1", from: "app.tar" },
  ];
  expect(await refusal("lock")).toMatch(
    /`docker save` drops a registry's digest[\s\S]*it holds docker.io\/team\/app:1/,
  );
});

test("crane's archive, with compressed layers, and the new docker save form, which has both indexes, are read", async () => {
  const { at, source, spec, copy, ok, locked } = await savedSite();
  const { digest } = await images.single("app");
  await tool("crane", ["pull", source, "crane.tar"], { cwd: at() });
  const name = `${source.replace(/:1$/, "")}:1`;
  spec.images.extra = [{ image: name, from: "crane.tar" }];
  await ok("bundle create");
  expect(locked(name)?.platforms[0]?.layers).toEqual([(await images.single("app")).layer]);

  // Docker 25 and later name an image as containerd does, and list only the platforms that they hold.
  await copy("oci:saved:1", "--preserve-digests");
  const index = JSON.parse(readFileSync(at("saved/index.json"), "utf8"));
  index.manifests[0].annotations["io.containerd.image.name"] = APP;
  writeFileSync(at("saved/index.json"), JSON.stringify(index));
  writeFileSync(at("saved/manifest.json"), "[]");
  await must(["tar", "-czf", at("saved.tgz"), "-C", at("saved"), "."]);
  Object.assign(spec.upstream, { archives: ["saved.tgz"] });
  spec.images.extra = [APP];
  await ok("bundle create");
  expect(locked(APP)?.digest).toBe(digest);
});

test("an archive that is cut, of another kind, or that points outside itself is refused", async () => {
  const { at, spec, copy, refusal } = await savedSite();
  await copy(`docker-archive:cut.tar:${APP}`);
  truncateSync(at("cut.tar"), statSync(at("cut.tar")).size / 2);
  writeFileSync(at("export.tgz"), (await archive({ "bin/sh": { text: "" } })).bytes);
  writeFileSync(at("secret"), "{}");
  const listing = (Config: string, tag: string) =>
    JSON.stringify([{ Config, RepoTags: [`team/app:${tag}`], Layers: [] }]);
  writeFileSync(
    at("link.tgz"),
    (await archive({ "manifest.json": { text: listing("c", "3") }, c: { link: at("secret") } })).bytes,
  );
  for (const [folder, text] of Object.entries({ dots: listing("../secret", "4"), linked: listing("c", "5") })) {
    mkdirSync(at(folder));
    writeFileSync(at(folder, "manifest.json"), text);
  }
  symlinkSync(at("secret"), at("linked/c"));
  spec.images.extra = ["cut.tar", "export.tgz", "link.tgz", "dots", "linked"].map((from, index) => ({
    image: `team/app:${index + 1}`,
    from,
  }));
  const said = await refusal("bundle create");
  for (const fault of [
    /cut.tar\s+cause: it was cut short/,
    /not `docker export`/,
    /link.tgz lacks c/,
    /dots lacks ..\/secret/,
    /linked lacks c/,
  ])
    expect(said).toMatch(fault);
});
