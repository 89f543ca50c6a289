import { randomUUID } from "node:crypto";
import { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import type { Bundle } from "../bundle/bundle";
import type { Blob } from "../oci/content";
import { Meter } from "../oci/meter";
import type { ProgramFile } from "../render/files";
import { lines, type Script, sh } from "../render/shell";
import { Failure } from "../spec/failure";
import type { Connection } from "../ssh/connection";
import { Unreachable } from "../ssh/host";
import { needsLanes, uploadInLanes } from "../ssh/upload";
import { DIGEST_FUNCTIONS } from "./digests";
import { type Download, fetchFunction } from "./fetch";
import { incomingIn, type OpenBundle, storedPath, storeOf } from "./programs";
import type { Progress } from "./progress";
import type { Duty } from "./stamp";

export interface ProgramSupply {
  bundle: OpenBundle;
  /** Puts a program where the node can fetch it, so that it leaves the operator's machine once for all nodes. */
  relay?(blob: Blob): Promise<Download>;
}

interface Arrival extends Blob {
  connection: Connection;
  duty: Duty;
  action: string;
  incoming: string;
}

const WRONG_COPY = "the copy on the host is incomplete";

/** `hashed` prints the digest of what it leaves in the incoming file. Only the right content gets into the store. */
function keep({ duty, digest, size, incoming }: Arrival, hashed: Script, before?: Script): Script {
  const stored = storedPath(duty, digest);
  return lines(
    DIGEST_FUNCTIONS,
    sh`options=; trap 'rm -rf ${incoming} $options' EXIT`,
    before,
    sh`mkdir -p ${storeOf(duty)}
[ "$(${hashed})" = ${digest} ] && [ "$(stat -c %s ${incoming})" = ${size} ] || { echo ${WRONG_COPY} >&2; exit 1; }
chmod 700 ${incoming}
sync ${incoming}
mv -f ${incoming} ${stored}
remember ${stored} ${digest}`,
  );
}

async function send(arrival: Arrival, bundle: Bundle, meter: Meter): Promise<void> {
  const { connection, action, incoming, digest, size } = arrival;
  const bytes = meter.count((await bundle.openUnchecked(arrival)) ?? (await bundle.open(digest)));
  try {
    if (await needsLanes(connection, size)) {
      await uploadInLanes(connection, action, incoming, bytes);
      await connection.run(action, keep(arrival, sh`sha256_of_input < ${incoming}`));
    } else {
      const input = Readable.from(bytes, { highWaterMark: 1 });
      await connection.run(action, keep(arrival, sh`tee ${incoming} | sha256_of_input`), { input });
    }
  } catch (error) {
    if (!(error instanceof Failure) || error instanceof Unreachable) throw error;
    await connection.attempt(sh`rm -f ${incoming}`);
    // The host hashes what it gets, so ours is hashed only to tell whether the fault lies in the bundle.
    await finished((await bundle.open(digest)).resume());
    throw error;
  }
}

/** Gives the reason if that did not work. */
async function fetchBy(relay: NonNullable<ProgramSupply["relay"]>, arrival: Arrival): Promise<string | undefined> {
  const download = await relay(arrival).catch((error: unknown) =>
    error instanceof Failure ? error : Promise.reject(error),
  );
  if (download instanceof Failure) return [download.what, download.reason].filter(Boolean).join(": ");
  const script = keep(arrival, sh`fetched | tee ${arrival.incoming} | sha256_of_input`, fetchFunction(download));
  const { code, stderr } = await arrival.connection.attempt(script);
  if (code === 0) return undefined;
  return /(curl: \(|tee: |ERROR|failed: ).*/.exec(stderr)?.[0] ?? WRONG_COPY;
}

/** Brings programs to the host's store, where they disturb nothing, and checks each one there. */
export async function stagePrograms(
  connection: Connection,
  duty: Duty,
  programs: ProgramFile[],
  supply: ProgramSupply,
  progress: Progress,
): Promise<void> {
  const paths = new Map(programs.map(({ digest, path }) => [digest, path]));
  if (paths.size === 0) return;
  const bundle = await supply.bundle();
  const meter = new Meter((text) => progress.status(`sending programs: ${text}`));
  const arrivals: Arrival[] = [];
  for (const [digest, path] of paths) {
    const [size, incoming] = [(await bundle.sizeOf(digest)) ?? 0, `${incomingIn(duty)}-${randomUUID()}`];
    arrivals.push({ connection, duty, digest, size, incoming, action: `receive ${path}` });
    meter.expect(size);
  }
  let { relay } = supply;
  for (const arrival of arrivals) {
    progress.signal.throwIfAborted();
    if (relay) {
      progress.status("sending programs by way of the mirror");
      const trouble = await fetchBy(relay, arrival);
      if (!trouble) {
        meter.expect(-arrival.size);
        continue;
      }
      progress.info(`${connection.name}: its programs go over SSH, since the mirror did not pass them on: ${trouble}`);
      relay = undefined;
    }
    await send(arrival, bundle, meter);
  }
}
