import { randomUUID } from "node:crypto";
import { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { Failure, inParallel, lastLines, lines, onFailure, type Progress, type Script, sh } from "../../base";
import type { Bundle } from "../../bundle/bundle";
import type { BinaryFile } from "../../files/managed";
import type { Blob } from "../../oci/content";
import { Meter } from "../../oci/meter";
import type { Connection } from "../../ssh/connection";
import { failedOnHost } from "../../ssh/host";
import { needsLanes, uploadInLanes } from "../../ssh/upload";
import type { HostRole } from "../stamp";
import { DIGEST_FUNCTIONS } from "./digests";
import { fetchFunction, type RemoteFile } from "./fetch";
import { incomingIn, type OpenBundle, storedPath, storeOf } from "./store";

/** Uploads a binary once, to a place from which all nodes can fetch it. */
type Relay = (blob: Blob) => Promise<RemoteFile>;

export interface BinarySupply {
  bundle: OpenBundle;
  relay?: Relay;
}

interface Transfer extends Blob {
  connection: Connection;
  hostRole: HostRole;
  action: string;
  incoming: string;
}

/** Lets an upload to the mirror overlap with the node's downloads. */
const FETCHES_AT_ONCE = 3;
const WRONG_COPY = "the copy on the host is incomplete";

/** `hashed` prints the digest of what it leaves in the incoming file. Only the right content gets into the store. */
function storeScript({ hostRole, digest, size, incoming }: Transfer, hashed: Script, before?: Script): Script {
  const stored = storedPath(hostRole, digest);
  return lines(
    DIGEST_FUNCTIONS,
    sh`options=; trap 'rm -rf ${incoming} $options' EXIT`,
    before,
    sh`mkdir -p ${storeOf(hostRole)}
[ "$(${hashed})" = ${digest} ] && [ "$(stat -c %s ${incoming})" = ${size} ] || { echo ${WRONG_COPY} >&2; exit 1; }
chmod 700 ${incoming}
sync ${incoming}
mv -f ${incoming} ${stored}
remember ${stored} ${digest}`,
  );
}

async function send(transfer: Transfer, bundle: Bundle, meter: Meter): Promise<void> {
  const { connection, action, incoming, digest, size } = transfer;
  const bytes = meter.count((await bundle.openUnchecked(transfer)) ?? (await bundle.open(digest)));
  try {
    if (await needsLanes(connection, size)) {
      await uploadInLanes(connection, action, incoming, bytes);
      await connection.run(
        action,
        storeScript(transfer, sh`sync ${incoming} & sha256_of_input < ${incoming}; wait $! || echo unwritten`),
      );
    } else {
      const input = Readable.from(bytes, { highWaterMark: 1 });
      await connection.run(action, storeScript(transfer, sh`tee ${incoming} | sha256_of_input`), { input });
    }
  } catch (error) {
    if (!failedOnHost(error)) throw error;
    await connection.attempt(sh`rm -f ${incoming}`);
    // The host hashes what it gets, so ours is hashed only to tell whether the fault lies in the bundle.
    await finished((await bundle.open(digest)).resume());
    throw error;
  }
}

/** Returns the reason if it fails. */
async function fetchBy(relay: Relay, transfer: Transfer): Promise<string | undefined> {
  const download = await relay(transfer).catch(onFailure((error) => error));
  if (download instanceof Failure) return [download.what, download.reason].filter(Boolean).join(": ");
  const script = storeScript(
    transfer,
    sh`fetched | tee ${transfer.incoming} | sha256_of_input`,
    fetchFunction(download),
  );
  const { code, stderr } = await transfer.connection.attempt(script);
  if (code === 0) return undefined;
  // The rest is the clients' progress, and what follows from their failure.
  const said = /(curl: \(|tee: |ERROR|failed: |Authentication Failed|Unable to |wget: |mktemp: ).*/.exec(stderr)?.[0];
  return said ?? lastLines(stderr, 1);
}

/** Returns the transfers that did not succeed. */
async function fetchAll(relay: Relay, transfers: Transfer[], progress: Progress): Promise<Transfer[]> {
  const left = new Set(transfers);
  let trouble: string | undefined;
  progress.status("sending binaries through the mirror");
  await inParallel(transfers, FETCHES_AT_ONCE, async (transfer) => {
    progress.signal.throwIfAborted();
    const own = trouble ?? (await fetchBy(relay, transfer));
    if (!own) left.delete(transfer);
    trouble ??= own;
  });
  const node = transfers[0]?.connection.name;
  if (trouble)
    progress.info(`${node}: sending binaries over SSH, since the transfer through the mirror failed: ${trouble}`);
  return [...left];
}

/** Copies binaries to the host's store and verifies them there. Nothing is installed yet. */
export async function stageBinaries(
  connection: Connection,
  hostRole: HostRole,
  programs: BinaryFile[],
  supply: BinarySupply,
  progress: Progress,
): Promise<void> {
  const paths = new Map(programs.map(({ digest, path }) => [digest, path]));
  if (paths.size === 0) return;
  const bundle = await supply.bundle();
  const transfers: Transfer[] = [];
  for (const [digest, path] of paths) {
    const [size, incoming] = [(await bundle.sizeOf(digest)) ?? 0, `${incomingIn(hostRole)}-${randomUUID()}`];
    transfers.push({ connection, hostRole, digest, size, incoming, action: `receive ${path}` });
  }
  const left = supply.relay ? await fetchAll(supply.relay, transfers, progress) : transfers;
  const meter = new Meter((text) => progress.status(`sending binaries: ${text}`));
  for (const { size } of left) meter.expect(size);
  for (const transfer of left) {
    progress.signal.throwIfAborted();
    await send(transfer, bundle, meter);
  }
}
