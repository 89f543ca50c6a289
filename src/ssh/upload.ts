import { Readable } from "node:stream";
import { sh } from "../base";
import type { Connection } from "./connection";

// sshd allows 2 MiB in flight per channel, and Linux 4 MiB per connection. With high latency this limits a transfer,
// to 20 MiB/s at 100 ms. So a large file is sent over several channels, called lanes.

const FAR_MS = 30;
const LARGE_BYTES = 16 * 2 ** 20;
const LANES_A_LOGIN = 2;
/** More than a lane's buffers take. On a link with low bandwidth too, more lanes would only queue. */
const TRIAL_BYTES = 8 * 2 ** 20;
const TRIAL_MS = 2000;
const TRIAL_ROUND_TRIPS = 10;

export async function needsLanes(connection: Connection, size: number): Promise<boolean> {
  return size >= LARGE_BYTES && (await connection.roundTrip()) >= FAR_MS;
}

/** Writes a file over up to six channels of three logins. Each piece takes the lane that has room. The caller checks the whole. */
export async function uploadInLanes(
  connection: Connection,
  action: string,
  path: string,
  bytes: AsyncGenerator<Buffer>,
): Promise<void> {
  const script = sh`mkdir -p "$(dirname ${path})"
while read -r at size; do
  dd of=${path} bs="$size" count=1 seek="$at" iflag=fullblock oflag=seek_bytes conv=notrunc status=none
done`;
  const trialEnds = Date.now() + TRIAL_MS + TRIAL_ROUND_TRIPS * (await connection.roundTrip());
  const lanes: Promise<void>[] = [];
  const widen = (): void => {
    const logins = [connection, connection.another(), connection.another().another()].flatMap((login) =>
      Array<Connection>(LANES_A_LOGIN).fill(login),
    );
    lanes.push(...logins.slice(1).map(lane));
  };
  async function* placed(): AsyncGenerator<[at: number, piece: Buffer]> {
    let at = 0;
    for await (const piece of bytes) {
      yield [at, piece];
      at += piece.length;
      if (lanes.length === 1 && at >= TRIAL_BYTES && Date.now() < trialEnds) widen();
    }
  }
  const pieces = placed();
  const failures: unknown[] = [];

  const lane = async (login: Connection): Promise<void> => {
    let isNeeded = login === connection;
    async function* share(): AsyncGenerator<Buffer> {
      isNeeded = true;
      for (let next = await pieces.next(); !next.done; next = await pieces.next()) {
        const [at, piece] = next.value;
        yield Buffer.concat([Buffer.from(`${at} ${piece.length}\n`), piece]);
      }
    }
    try {
      await login.run(action, script, { input: Readable.from(share(), { highWaterMark: 1 }) });
    } catch (error) {
      // A host may allow no further login, and the others then carry it all.
      if (!isNeeded) return;
      failures.push(error);
      await pieces.return(undefined);
    }
  };
  lanes.push(lane(connection));
  // The list grows meanwhile.
  for (const each of lanes) await each;
  if (failures.length > 0) throw failures[0];
}
