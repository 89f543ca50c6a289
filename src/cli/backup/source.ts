import { posix } from "node:path";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { Failure, sh } from "../../base";
import { BACKUPS, SNAPSHOTS } from "../../files/places";
import { BACKUP_FILES, type BackupManifest, CHECKSUMS, MANIFEST } from "../../kubeadm/etcd/backup-format";
import { verified } from "../../oci/content";
import type { Connection } from "../../ssh/connection";
import { download } from "../../ssh/download";
import type { Shell } from "../../ssh/shell";
import { type BackupFile, readBackup } from "./file";
import { parseManifest } from "./restore-checks";

/** Where a backup comes from. `node` is the machine that has it already. */
export interface BackupSource {
  manifest: BackupManifest;
  node?: string;
  copyTo(connection: Connection, folder: string): Promise<unknown>;
}

interface HeldFile {
  name: string;
  size: number;
  /** The stream fails at its end if the file does not match its checksum. */
  open(): Readable;
}

/** The files of a backup on a host. */
export async function filesOf(connection: Connection, folder: string): Promise<HeldFile[]> {
  const script = sh`cd ${folder}; cat ${CHECKSUMS}; sha256sum ${CHECKSUMS}; stat -c 'size %n %s' ${BACKUP_FILES} || true`;
  const listing = await connection.run("list the backup", script);
  const sums = new Map([...listing.matchAll(/^([0-9a-f]{64}) +(\S+)$/gm)].map(([, sum, name]) => [name, sum]));
  return [...listing.matchAll(/^size (\S+) (\d+)$/gm)].map(([, name = "", size]) => {
    const path = `${folder}/${name}`;
    const damage = new Failure(
      `${connection.name}: ${path} arrived damaged`,
      "it does not match its checksum",
      "try again",
    );
    const open = (): Readable =>
      Readable.from(
        verified(download(connection, path, Number(size)), `sha256:${sums.get(name)}`, () => damage),
        { objectMode: false },
      );
    return { name, size: Number(size), open };
  });
}

function receive(connection: Shell, folder: string, name: string, input: Readable): Promise<string> {
  const path = `${folder}/${name}`;
  return connection.run(`receive ${name}`, sh`mkdir -p ${posix.dirname(path)}; cat > ${path}`, { input });
}

/** `folder` may also be the file of a scheduled backup, which this machine reads and decrypts as it passes through. */
export async function fromHost(
  from: string,
  holder: Connection,
  folder: string,
  identity?: string,
): Promise<BackupSource> {
  const size = (await holder.attempt(sh`[ -f ${folder} ] && stat -L -c %s ${folder}`)).stdout.trim();
  if (size) {
    const open = (): Readable => Readable.from(download(holder, folder, Number(size)), { objectMode: false });
    return { ...(await fromFile({ name: from, open }, identity)), node: holder.name };
  }
  const { code, stdout } = await holder.attempt(sh`cat ${`${folder}/${MANIFEST}`}`);
  if (code !== 0)
    throw new Failure(
      `cannot read the backup ${from}`,
      "there is no such file, and no backup in such a folder",
      `name a folder in ${SNAPSHOTS}, or a file in ${BACKUPS}`,
    );
  const copyTo: BackupSource["copyTo"] = async (connection, to) => {
    if (connection === holder) return holder.run("copy the backup", sh`cp -a ${folder}/. ${to}`, { seconds: 1800 });
    for (const { name, open } of await filesOf(holder, folder)) await receive(connection, to, name, open());
    return undefined;
  };
  return { manifest: parseManifest(stdout, from), node: holder.name, copyTo };
}

export async function fromFile(from: BackupFile, identity?: string): Promise<BackupSource> {
  let manifest = "";
  await readBackup(from, identity, async (name, content) => {
    if (name === MANIFEST) manifest = await text(content);
    return false;
  });
  return {
    manifest: parseManifest(manifest, typeof from === "string" ? from : from.name),
    copyTo: (connection, folder) =>
      readBackup(from, identity, (name, input) => receive(connection, folder, name, input)),
  };
}
