import { copyFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab } from "../lab/lab";
import { lockedBusybox, lockedImages, lockedProgram, pathOf } from "../support/damage";
import { airlock, expectClean, on, preview, startOf, up } from "../support/stack";

// Airlock's own mirror, with files that were damaged on its disk.

const STORAGE = "/var/lib/airlock-registry";
const HASH = { AIRLOCK_HASH_BLOBS: "1" };
let lab: Lab;

const data = (digest: string) => `${STORAGE}/${pathOf(digest)}`;
/** Each file's content, owner and mode. */
const files = () =>
  on(
    lab,
    "mirror",
    `cd ${STORAGE}/docker/registry/v2/blobs; find . -type f -printf '%u %m ' -exec sha256sum {} ';' | sort`,
  );

beforeAll(async () => {
  lab = await Lab.start({ name: "mirror-repair", hosts: ["mirror", "w1"] });
  copyFileSync(join(__dirname, "mirror-program.js"), join(lab.folder, "stack.js"));
  lab.writeSpec({ ...lab.spec(), controlPlanes: [{ name: "unused", address: lab.address("mirror") }] });
  await lab.bundle();
  await up(lab);
});
afterAll(() => lab?.down());

test("cut and empty layers, configs and manifests are drift, and one up repairs all with no restart", async () => {
  const [sound, started] = [await files(), await startOf(lab, "mirror", "airlock-registry-pull")];
  const { platforms } = lockedBusybox(lab);
  const [first, second] = lockedImages(lab).filter(({ role }) => role.startsWith("kube-"));
  const tagged = `$(cat ${STORAGE}/docker/registry/v2/repositories/${second.source.replace(":", "/_manifests/tags/")}/current/link)`;
  // Busybox's manifest hides that its layer is damaged too.
  const cut = [platforms[0].digest, platforms[0].layers[0], first.platforms[0].layers[0]];
  await on(lab, "mirror", `truncate -s 100 ${cut.map(data).join(" ")}; : > ${data(first.platforms[0].config)}`);
  await on(lab, "mirror", `d=${tagged}; : > ${STORAGE}/docker/registry/v2/blobs/sha256/\${d:7:2}/\${d:7}/data`);

  const damaged = await files();
  const drift = Object.keys((await preview(lab)).drift).join();
  for (const name of [lab.busybox, first.source, second.source]) expect(drift).toContain(name);
  expect(await files()).toBe(damaged);
  expect(await up(lab)).toContain(`repaired the blob ${platforms[0].layers[0]}`);
  expect([await files(), await startOf(lab, "mirror", "airlock-registry-pull")]).toEqual([sound, started]);
  await expectClean(lab);
});

test("a layer of the right size and other bytes is found by hashing, and the finding's command repairs it", async () => {
  const sound = await files();
  const [layer] = lockedBusybox(lab).platforms[0].layers;
  await on(lab, "mirror", `printf damage | dd of=${data(layer)} bs=1 seek=100 conv=notrunc`);
  const { code, output } = await airlock(lab, ["drift", "--hash-blobs"]);
  expect([code, output]).toEqual([
    2,
    expect.stringMatching(/does not match its digest.*disturbs: +nothing.*AIRLOCK_HASH_BLOBS=1 pulumi up/s),
  ]);
  await up(lab, HASH);
  expect(await files()).toBe(sound);
});

test("a cut program in the mirror's storage is replaced before a node fetches it", async () => {
  const digest = lockedProgram(lab, "runc");
  await on(
    lab,
    "mirror",
    `runuser -u airlock-registry -- sh -c 'mkdir -p ${dirname(data(digest))}; printf cut > ${data(digest)}'`,
  );
  const output = await up(lab, { WITH_NODE: "1" });
  expect(output).toContain(`repaired the blob ${digest}`);
  expect(output).not.toContain("binaries over SSH");
  expect(await on(lab, "mirror", `sha256sum < ${data(digest)}`)).toContain(digest.slice(7));
});
