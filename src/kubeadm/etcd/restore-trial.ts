import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { Failure, failIfAny, formatBytes, lines, listed, type Progress, refusing, sh } from "../../base";
import { runStep } from "../../host/steps";
import { RESTORE_FIX } from "../../images/versions";
import type { ClusterOptions } from "../../spec/schema/cluster";
import type { Connection } from "../../ssh/connection";
import { download } from "../../ssh/download";
import { type EncryptionKey, hasOwnEncryption, type StoredSecret } from "../encryption-keys";
import { examineSecret } from "../stored-secrets";
import { ETCD_SNAPSHOT } from "./backup-format";
import { prefixIn } from "./restore";
import { type Contents, causeIn, contentsIn, inScratch, prove, reported } from "./snapshot";

const DEFAULT_QUOTA = 2 ** 31;
/** `kubeadm init` must still be able to write. */
const FULLEST = 0.99;

/** The keys that a backup names are those of its machine, which may have had wrong ones. `file` is etcdctl's listing of the Secrets. */
async function refuseLockedSecrets(connection: Connection, file: string, keys: EncryptionKey[]): Promise<Failure[]> {
  const fields = `${file}.fields`;
  const script = sh`grep -oE '"(key|value)":"[^"]*"' ${file} | cut -d '"' -f 4 > ${fields}; stat -c %s ${fields}`;
  const size = Number(await connection.run("list the backup's Secrets", script, { seconds: 600 }));
  const locked: StoredSecret[] = [];
  let name: string | undefined;
  const listing = size > 0 ? createInterface({ input: Readable.from(download(connection, fields, size)) }) : [];
  for await (const line of listing) {
    const bytes = Buffer.from(line, "base64");
    const secret = name && examineSecret(name, bytes, keys);
    if (secret && secret.openedBy?.length === 0) locked.push(secret);
    name = secret ? undefined : bytes.toString().split("/").slice(-2).join("/");
  }
  await connection.run("clear a scratch file", sh`rm ${file} ${fields}`);
  if (locked.length === 0) return [];
  return refusing(
    "the backup does not fit the spec",
    `no key in the spec decrypts ${listed(locked.map((each) => `${each.name} (key ${each.keyName})`))}`,
    "put the right key into apiServer.encryptionKeys",
  );
}

/** Restores a backup's database into `scratch`, which may hold etcd's binaries already, and checks that it would serve under this spec. */
export async function tryBackup(
  connection: Connection,
  folder: string,
  scratch: string,
  spec: Pick<ClusterOptions, "apiServer" | "etcd" | "patches">,
  progress: Progress,
): Promise<Contents> {
  const secrets = hasOwnEncryption(spec.apiServer, spec.patches) ? undefined : `${folder}/secrets`;
  const work = lines(
    sh`[ -f bin/etcd ] || fail "etcd stopped on this host while its binaries were in use; try again"`,
    sh`can_restore || fail "the spec's image of etcd has no etcdutl, and its etcdctl cannot restore"`,
    prove(`${folder}/${ETCD_SNAPSHOT}`, prefixIn(spec.apiServer), secrets),
  );
  const { code, log } = await runStep(connection, "trying the backup", inScratch(scratch, work), progress);
  const refusal = (cause: string, fix: string): Failure =>
    new Failure("the backup does not restore, so nothing was changed", cause, fix);
  const contents = code === 0 && contentsIn(log);
  const fix = /no etcdutl/.test(log) ? RESTORE_FIX : "name another backup";
  if (!contents)
    throw refusal(causeIn(log), /too little room/.test(log) ? `free some disk space on ${connection.name}` : fix);
  const bytes = Number(reported(log, "bytes"));
  const quota = Number(spec.etcd.extraArgs["quota-backend-bytes"]) || DEFAULT_QUOTA;
  if (quota > 0 && bytes > quota * FULLEST)
    throw refusal(
      `its database takes ${formatBytes(bytes)}, and etcd's quota is ${formatBytes(quota)}`,
      "raise quota-backend-bytes in etcd.extraArgs",
    );
  failIfAny(secrets ? await refuseLockedSecrets(connection, secrets, spec.apiServer.encryptionKeys) : []);
  return contents;
}
