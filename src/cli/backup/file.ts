import { createHash } from "node:crypto";
import { createReadStream, statSync } from "node:fs";
import { rm } from "node:fs/promises";
import { pipeline, Readable } from "node:stream";
import { createGunzip, createGzip } from "node:zlib";
import { extract } from "tar-stream";
import { expandPath, Failure, messageOf, pathExists, readText } from "../../base";
import { writeWhole } from "../../bundle/whole-file";
import { BACKUP_FILES } from "../../kubeadm/etcd/backup-format";
import { type AddEntry, tarStream } from "../../oci/archive";
import { verified } from "../../oci/content";
import { BACKUP_PASSPHRASE } from "../../spec/names";

// A backup as a file: a gzipped tar, which may be encrypted with age, so that `age` and `tar` open it too.

const AGE_HEADER = "age-encryption.org/";
/** Only the etcd snapshot may be larger. */
const MAX_SMALL_BYTES = 2 ** 20;

export interface EncryptionFlags {
  encrypt?: boolean;
  recipient?: string[];
}

type Seal = (plain: Readable) => Promise<Readable>;
type Bytes = ReadableStream<Uint8Array>;

const toWeb = (stream: Readable): Bytes => Readable.toWeb(stream) as Bytes;
const fromWeb = (stream: Bytes): Readable => Readable.fromWeb(stream as Parameters<typeof Readable.fromWeb>[0]);

function passphrase(why: string): string {
  const value = process.env[BACKUP_PASSPHRASE];
  if (value) return value;
  throw new Failure(`${BACKUP_PASSPHRASE} is not set`, why, "set it, so that the passphrase shows in no command line");
}

/** Checks the keys at once, before any work is done. */
export async function encrypter({ encrypt, recipient = [] }: EncryptionFlags): Promise<Seal | undefined> {
  if (!encrypt && recipient.length === 0) return undefined;
  const encrypter = new (await import("age-encryption")).Encrypter();
  if (recipient.length === 0) encrypter.setPassphrase(passphrase("--encrypt with no --recipient takes a passphrase"));
  try {
    for (const each of recipient) encrypter.addRecipient(each.trim());
  } catch {
    throw new Failure("cannot read --recipient", "it is not an age public key", "give one that starts with age1");
  }
  return async (plain) => fromWeb(await encrypter.encrypt(toWeb(plain)));
}

/** Reads the file back, which needs no key, and removes one that is not as it was written. */
export async function writeBackup(
  path: string,
  seal: Seal | undefined,
  fill: (add: AddEntry) => Promise<void>,
): Promise<void> {
  const packed = pipeline(tarStream(fill), createGzip(), () => {});
  const hash = createHash("sha256");
  const hashed = (seal ? await seal(packed) : packed).map((chunk: Buffer) => hash.update(chunk) && chunk);
  await writeWhole(expandPath(path), hashed, 0o600);
  const damage = new Failure(
    `${path} does not read back as it was written`,
    "its disk is failing",
    "write it to another disk",
  );
  try {
    for await (const _ of verified(createReadStream(expandPath(path)), `sha256:${hash.digest("hex")}`, () => damage));
  } catch (error) {
    await rm(expandPath(path), { force: true });
    throw error;
  }
}

/** A path on this machine, or a file elsewhere, which can be read more than once. */
export type BackupFile = string | { name: string; open(): Readable };

async function startOf(stream: Readable): Promise<string> {
  let start = "";
  for await (const chunk of stream) {
    start += (chunk as Buffer).toString("latin1", 0, AGE_HEADER.length);
    if (start.length >= AGE_HEADER.length) break;
  }
  return start;
}

async function decrypt(path: string, open: () => Readable, identityFile?: string): Promise<Readable> {
  if (!(await startOf(open())).startsWith(AGE_HEADER)) return open();
  const decrypter = new (await import("age-encryption")).Decrypter();
  const keys = identityFile && readText(identityFile, "the age key").match(/AGE-SECRET-KEY-1\w+/g);
  if (keys === null) throw new Failure(`cannot read the age key ${identityFile}`, "it holds no AGE-SECRET-KEY line");
  if (!keys) decrypter.addPassphrase(passphrase(`${path} is encrypted, and no --identity is given`));
  try {
    for (const key of keys || []) decrypter.addIdentity(key);
    return fromWeb(await decrypter.decrypt(toWeb(open())));
  } catch {
    const cause = `the ${keys ? "key" : "passphrase"} is not the one that it was encrypted with, or its start is damaged`;
    throw new Failure(
      `cannot decrypt ${path}`,
      cause,
      `give its key with --identity, or its passphrase in ${BACKUP_PASSPHRASE}`,
    );
  }
}

/** Hands each file to `take`, which reads it to its end, or returns `false` to stop there. */
export async function readBackup(
  file: BackupFile,
  identityFile: string | undefined,
  take: (name: string, content: Readable) => Promise<unknown>,
): Promise<void> {
  const { name: path, open } =
    typeof file === "string" ? { name: file, open: () => createReadStream(expandPath(file)) } : file;
  const refuse = (reason: string): Failure =>
    new Failure(`cannot read the backup ${path}`, reason, "name a file that `airlock backup` wrote, or NODE:/folder");
  if (file === path && !pathExists(path)) throw refuse("there is no such file");
  if (file === path && statSync(expandPath(path)).isDirectory()) throw refuse("it is a folder");
  const entries = extract();
  const source = await decrypt(path, open, identityFile).catch((error: unknown) => {
    throw error instanceof Failure ? error : refuse(messageOf(error));
  });
  pipeline(source, createGunzip(), entries, () => {});
  try {
    for await (const entry of entries) {
      const { name, size = 0, type } = entry.header;
      const isSound =
        type === "file" && BACKUP_FILES.includes(name) && (size <= MAX_SMALL_BYTES || name === BACKUP_FILES.at(-1));
      if (!isSound) throw refuse("it holds other files than a backup does");
      if ((await take(name, Readable.from(entry, { objectMode: false }))) === false) return;
    }
  } catch (error) {
    throw error instanceof Failure ? error : refuse(`it is damaged, cut short or not a backup (${messageOf(error)})`);
  }
}
