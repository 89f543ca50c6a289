import { expect, onTestFinished, test } from "vitest";
import type { Script } from "../../src/base";
import { refuseSharedMirror } from "../../src/host/decommission/mirror";
import { writeClaim } from "../../src/oci/registry/claims";
import { REGISTRY_STORAGE } from "../../src/render/registry";
import { must } from "../lab/command";
import { startRegistry } from "../lab/programs";
import { scratchFolder } from "../support/cluster-file";
import { repositoryAt } from "../support/site";

test("a mirror is not decommissioned while its storage has another stack's claim on an image", async () => {
  const storage = scratchFolder();
  const registry = await startRegistry({ config: { storage: { filesystem: { rootdirectory: storage } } } });
  onTestFinished(() => registry.stop());
  const run = (_action: string, { text }: Script) =>
    must(["sh", "-eu"], { input: text.replaceAll(REGISTRY_STORAGE, storage) });
  const causes = async () => (await refuseSharedMirror({ name: "mirror", run } as never)).map(({ reason }) => reason);
  const images = [{ path: "team/app", tag: "1", digests: [`sha256:${"1".repeat(64)}`] }];
  const claim = (owner: string, needs: typeof images) =>
    writeClaim(repositoryAt(registry.url, "team/claims"), { owner, needs, pushed: images });

  expect(await causes()).toEqual([]);
  // Two sites from one template, each with a state of its own.
  await claim("edge/site (images, 1)", []);
  await claim("edge/site (images, 2)", images);
  expect(await causes()).toEqual(["edge/site (images, 2) has a claim there"]);
  await claim("edge/site (images, 2)", []);
  expect(await causes()).toEqual([]);

  await claim("edge/lost (images, 3)", images);
  const [{ fix }] = await refuseSharedMirror({ name: "mirror", run } as never);
  await must(["sh", "-c", fix.match(/run (rm -r \S+) on the mirror/)[1]]);
  expect(await causes()).toEqual([]);
});
