import { sh } from "../base";
import type { Connection } from "./connection";

/** The script waits until the whole file has arrived, since a channel that closes drops what has not been read. */
export async function* download(connection: Connection, path: string, size: number): AsyncGenerator<Buffer> {
  const stream = await connection.converse(sh`cat ${path}; read -r _`);
  let left = size;
  for await (const chunk of stream as AsyncIterable<Buffer>) {
    yield chunk;
    left -= chunk.length;
    if (left <= 0) return;
  }
}
