import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { archive, digestOf } from "../lab/upstream/archive";
import { program } from "../support/images";
import { site } from "../support/site";

const RELEASE = "/kubernetes-sigs/cri-tools/releases/download/v1.34.0/crictl-v1.34.0-linux-amd64.tar.gz";

async function withCrictl() {
  const made = await site();
  const { bytes } = await archive({ crictl: { program: program("crictl") } });
  const publish = () =>
    made.downloads.set(RELEASE, bytes).set(`${RELEASE}.sha256`, Buffer.from(digestOf(bytes).slice(7)));
  const locked = () => made.lock().binaries.flatMap(({ name, version }) => (name === "crictl" ? version : []));
  return { ...made, bytes, publish, locked, text: () => readFileSync(made.at("edge.lock.json"), "utf8") };
}

test("a spec that takes nothing from GitHub gets crictl only where it names a source", async () => {
  const { at, spec, ok, refusal, bytes, locked } = await withCrictl();
  expect(await ok("bundle create")).toContain("Nodes get no crictl. To bundle it, set upstream.binaries.crictl.");
  spec.upstream.binaries.crictl = "crictl-{version}.tgz";
  expect(await refusal("bundle create")).toContain("crictl-1.34.0.tgz");
  writeFileSync(at("crictl-1.34.0.tgz"), bytes);
  await ok("bundle create");
  expect(locked()).toEqual(["1.34.0"]);
  await ok("bundle verify");
});

test("a proxy that lacks crictl gives a warning, and its lock stays as it is until crictl is asked for", async () => {
  const { spec, web, ok, publish, locked, text } = await withCrictl();
  spec.upstream.sites = { "github.com": web };
  expect(await ok("bundle create --check")).toContain("Not checked: crictl");
  expect(await ok("bundle create")).toMatch(/Warning: nodes get no crictl: cannot download .*\n.*404/);
  const before = text();
  publish();
  expect(await ok("bundle create")).toContain("add --update crictl");
  expect(text()).toBe(before);
  expect(await ok("bundle create --update crictl")).toContain("Added crictl 1.34.0 for amd64");
  expect(locked()).toEqual(["1.34.0"]);
});

test("a new lock has crictl, and a bundle is never made without the one that its lock has", async () => {
  const { spec, web, downloads, ok, refusal, publish, locked } = await withCrictl();
  spec.upstream.sites = { "github.com": web };
  publish();
  await ok("lock");
  expect(locked()).toEqual(["1.34.0"]);
  downloads.delete(RELEASE);
  expect(await refusal("bundle create")).toContain("set upstream.binaries.crictl");
});
