import { cpSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { pathWithChartTools } from "../lab/programs";
import { checkout } from "../support/cluster-file";
import { images } from "../support/images";
import { site } from "../support/site";

const pod = (image: string) =>
  stringify({ apiVersion: "v1", kind: "Pod", metadata: { name: "p" }, spec: { containers: [{ name: "c", image }] } });

async function siteWithAddons() {
  const made = await site();
  const { at, spec, env } = made;
  env.PATH = await pathWithChartTools();
  cpSync(join(checkout, "examples/addons/shop"), at("shop"), { recursive: true });
  mkdirSync(at("k"));
  writeFileSync(at("k/pod.yaml"), pod("team/kustomized:1"));
  writeFileSync(
    at("k/kustomization.yaml"),
    stringify({ resources: ["pod.yaml"], images: [{ name: "team/kustomized", newTag: "2" }] }),
  );
  writeFileSync(at("m.yaml"), `\uFEFF---\n\n---\n${pod("team/plain:1")}`.replaceAll("\n", "\r\n"));
  made.downloads.set("/remote.yaml", Buffer.from(pod("team/remote:1")));
  spec.addons = [
    { name: "chart", chart: "shop", values: { image: "team/charted:1" } },
    { name: "kustomized", kustomize: "k" },
    { name: "plain", manifest: "m.yaml" },
    { name: "remote", manifest: `${made.web}/remote.yaml` },
  ];
  const planned = async () => {
    const { stdout, stderr } = await made.attempt("plan --json");
    expect(stdout, stderr).not.toBe("");
    return JSON.parse(stdout).images.flatMap(({ role, source }) =>
      role === "addon" ? source.replace("docker.io/team/", "") : [],
    );
  };
  return { ...made, planned };
}

test("the images of a chart, a kustomization and manifests join the plan, the lock and the bundle, which then serves alone", async () => {
  const { at, spec, refusal, ok, lock, publish, planned, locked, downloads } = await siteWithAddons();
  const all = ["charted:1", "kustomized:2", "plain:1", "remote:1"];
  expect(await planned()).toEqual(all.slice(0, 3));
  for (const name of all) await publish(`team/${name.split(":")[0]}`, name.split(":")[1], images.single(name));
  await ok("bundle create");
  expect(all.filter((name) => !locked(`docker.io/team/${name}`))).toEqual([]);
  const first = lock();
  await ok("bundle create");
  expect(lock()).toEqual(first);

  downloads.clear();
  for (const name of ["shop", "k", "m.yaml"]) rmSync(at(name), { recursive: true });
  expect(await planned()).toEqual(all);
  expect(await ok("plan")).toContain("The add-on plain is taken from the bundle, since m.yaml does not exist");
  spec.addons[3].manifest += "?ref=2";
  expect(await refusal("plan")).toMatch(/the add-on remote: .*\s+cause: the lock edge.lock.json does not have it/);
});

test("a chart that does not render, a pointer at nothing and a missing tool are each named", async () => {
  const { spec, env, refusal } = await siteWithAddons();
  spec.addons = [{ name: "chart", chart: "shop", values: { greeting: "" } }];
  expect(await refusal("plan")).toMatch(
    /the add-on chart: cannot render the chart shop\s+cause: .*shop.yaml:\d+.*greeting must be set/,
  );
  env.PATH = "";
  expect(await refusal("plan")).toContain("helm is not on PATH");
  spec.addons = [{ name: "plain", manifest: "m.yaml", imagesAt: [{ env: "HELPER" }] }];
  expect(await refusal("plan")).toContain("imagesAt[0] points at no image");
  spec.addons = [{ name: "plain", manifest: "n.yaml" }];
  expect(await refusal("plan")).toMatch(/cannot read n.yaml\s+cause: there is no such file/);
});

test("an image outside the pods is carried, its failure says where it is named, and a lock of the first release only warns", async () => {
  const { at, spec, attempt, ok, refusal, publish, lock, locked } = await siteWithAddons();
  const settings = { helperImage: "team/helper:1", other: "team/maybe:1.0" };
  writeFileSync(
    at("m.yaml"),
    stringify({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "c" }, data: settings }),
  );
  spec.addons = [{ name: "plain", manifest: "m.yaml" }];
  expect(await refusal("lock")).toMatch(/plain names it in ConfigMap default\/c data.helperImage; .*excludeImages/);
  await publish("team/helper", "1", images.single("helper"));
  expect(await ok("bundle create")).toContain("may need docker.io/team/maybe:1.0, which is not carried");
  expect(await ok("plan")).toMatch(/team\/helper:1\n +found in plain: ConfigMap default\/c data.helperImage/);

  const { searchedAddons: _marker, images: all, ...rest } = lock();
  const older = { ...rest, images: all.filter(({ source }) => !source.includes("helper")) };
  writeFileSync(at("edge.lock.json"), JSON.stringify(older));
  expect((await attempt("plan --json")).stderr).toMatch(/names docker.io\/team\/helper:1 in .*, and the lock lacks it/);
  spec.mirror = { url: "https://mirror.test" };
  expect(await ok("mirror request")).not.toContain("helper");
  await ok("bundle create");
  expect(locked("docker.io/team/helper:1")).toBeDefined();
  expect(await ok("plan")).not.toContain("lacks");
});
