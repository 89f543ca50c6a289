import { randomBytes } from "node:crypto";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { generateIdentity, identityToRecipient } from "age-encryption";
import { expect, test, vi } from "vitest";
import { encrypter, readBackup, writeBackup } from "../../../../src/cli/backup/file";
import { BACKUP_PASSPHRASE } from "../../../../src/spec/names";
import { must } from "../../../lab/command";
import { scratchFolder } from "../../../support/cluster-file";

const files = {
  "backup.json": Buffer.from("{}"),
  "pki/ca.key": Buffer.from("canary"),
  "etcd.db": randomBytes(300_000),
};

async function written(sealing: object, content: Record<string, Buffer> = files) {
  const path = join(scratchFolder(), "backup");
  await writeBackup(path, await encrypter(sealing), async (add) => {
    for (const [name, bytes] of Object.entries(content)) await add({ name }, bytes);
  });
  return path;
}

async function read(path: string, identity?: string) {
  const found = {};
  await readBackup(path, identity, async (name, content) => Object.assign(found, { [name]: await buffer(content) }));
  return found;
}

test("a plain backup is a tar that only its owner can read", async () => {
  const path = await written({});
  expect(await must(["tar", "-xzOf", path, "pki/ca.key"])).toBe("canary");
  expect(statSync(path).mode & 0o777).toBe(0o600);
  expect(await read(path)).toEqual(files);
});

test("one that is encrypted to a key opens with that key's file as people save it, and with no other", async () => {
  const [own, other] = [await generateIdentity(), await generateIdentity()];
  const path = await written({ recipient: [await identityToRecipient(own)] });
  writeFileSync(`${path}.own`, `\ufeff# created: today\r\n\r\n${own}\r\n`);
  writeFileSync(`${path}.other`, other);
  expect(await read(path, `${path}.own`)).toEqual(files);
  await expect(read(path, `${path}.other`)).rejects.toThrow("cannot decrypt");
  vi.stubEnv(BACKUP_PASSPHRASE, "");
  await expect(read(path)).rejects.toThrow("is encrypted, and no --identity is given");
  await expect(encrypter({ recipient: [own] })).rejects.toThrow("not an age public key");
  await expect(encrypter({ encrypt: true })).rejects.toThrow(`${BACKUP_PASSPHRASE} is not set`);
});

test("one that is cut short anywhere, or has a bit changed, is refused", async () => {
  const identity = await generateIdentity();
  for (const sealing of [{}, { recipient: [await identityToRecipient(identity)] }]) {
    const path = await written(sealing);
    writeFileSync(`${path}.key`, identity);
    const whole = readFileSync(path);
    const flipped = Buffer.from(whole);
    flipped[200_000] ^= 1;
    for (const bytes of [flipped, ...[0, 5, 100, 150_000, -1].map((end) => whole.subarray(0, end))]) {
      writeFileSync(path, bytes);
      await expect(read(path, `${path}.key`)).rejects.toThrow(/^cannot (read the backup|decrypt)/);
    }
  }
});

test("a tar with any other name is refused, so that no path of its own reaches a host", async () => {
  await expect(read(await written({}, { "../../etc/passwd": Buffer.from("") }))).rejects.toThrow(
    "other files than a backup",
  );
});
