import { writeFileSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { archive } from "../lab/upstream/archive";
import { newest, registryProgram } from "../lab/upstream/binaries";
import { images, program } from "../support/images";
import { registry } from "../support/servers";
import { nameAt, signer } from "../support/signing";
import { APP, repositoryAt, site } from "../support/site";

test("cosign verifies an index with platforms left out, in Distribution 3 as Airlock's own mirror sets it up", async () => {
  const { at, url, spec, ok } = await site();
  const acme = await signer(at(), "acme");
  const formats = ["tags", "bundle"] as const;
  for (const format of formats) await acme.sign(format, nameAt(url, "team/app:1"));
  writeFileSync(at("registry.tgz"), (await archive({ registry: { program: program("registry") } })).bytes);
  spec.upstream.binaries.registry = "registry.tgz";
  Object.assign(spec, { signatures: { carry: true }, mirror: { host: { address: "192.0.2.5" } } });
  await ok("bundle create");

  const config = { validation: { manifests: { indexes: { platforms: "none" } } } };
  // It would otherwise send traces to a collector that is not there.
  vi.stubEnv("OTEL_TRACES_EXPORTER", "none");
  spec.mirror = { url: await registry({ program: await registryProgram(newest.registry), config }) };
  await ok("mirror push");
  await ok("mirror verify");
  const unneeded = await images.single("app", "s390x");
  expect(await repositoryAt(spec.mirror.url, "docker.io/team/app").digestOf(unneeded.digest)).toBeUndefined();
  for (const format of formats) expect(await acme.verifies(format, nameAt(spec.mirror.url, APP))).toBe(true);
});
