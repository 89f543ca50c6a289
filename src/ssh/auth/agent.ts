import type { Duplex } from "node:stream";
import { createAgent } from "ssh2";
import { expandPath, messageOf } from "../../base";
import { keyType } from "../known-hosts";
import { fields, Reader, uint32 } from "../wire";

// ssh2's own client hides an agent's certificates, and offers all of its keys or none.

const [LIST, LISTED, SIGN, SIGNED] = [11, 12, 13, 14];
const RSA_FLAGS: Record<string, number> = { sha256: 2, sha512: 4 };
/** As OpenSSH allows. */
const MAX_BYTES = 2 ** 18;

function connect(socket: string): Promise<Duplex> {
  return new Promise((resolve, reject) =>
    createAgent(socket.startsWith("~") ? expandPath(socket) : socket).getStream?.((error, stream) =>
      stream ? resolve(stream) : reject(new Error(`nothing answers at ${socket}`, { cause: error })),
    ),
  );
}

async function exchange(socket: string, request: Buffer, expected: number, seconds: number): Promise<Reader> {
  const stream = await connect(socket);
  return new Promise<Reader>((resolve, reject) => {
    const fail = (reason: string): void => reject(new Error(reason));
    const timer = setTimeout(fail, seconds * 1000, `it did not answer within ${seconds} s`).unref();
    let seen = Buffer.alloc(0);
    stream.on("error", (error) => fail(messageOf(error))).once("close", () => fail("it closed the connection"));
    stream.on("data", (chunk: Buffer) => {
      seen = Buffer.concat([seen, chunk]);
      if (seen.length < 5 || seen.length < 4 + Math.min(seen.readUInt32BE(), MAX_BYTES)) return;
      clearTimeout(timer);
      if (seen[4] === expected) resolve(new Reader(seen.subarray(5)));
      else fail("it refused the request");
    });
    stream.write(fields(request));
  }).finally(() => stream.destroy());
}

/** The public keys and certificates that an agent holds. */
export async function listAgent(socket: string, seconds: number): Promise<Buffer[]> {
  const reply = await exchange(socket, Buffer.of(LIST), LISTED, seconds);
  reply.take(4);
  // Each is followed by its comment.
  return reply.rest().filter((_, index) => index % 2 === 0);
}

/** Gives the signature without its type. `hash` matters only for RSA. */
export async function signWithAgent(
  socket: string,
  key: Buffer,
  data: Buffer,
  hash: string | undefined,
  seconds: number,
): Promise<Buffer> {
  const flags = keyType(key).startsWith("ssh-rsa") ? (RSA_FLAGS[hash ?? ""] ?? 0) : 0;
  const request = Buffer.concat([Buffer.of(SIGN), fields(key, data), uint32(flags)]);
  const signature = new Reader((await exchange(socket, request, SIGNED, seconds)).field());
  signature.field();
  return signature.field();
}
