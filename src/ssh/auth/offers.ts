import {
  type AgentAuthMethod,
  BaseAgent,
  type Client,
  type IdentityCallback,
  type ParsedKey,
  type SignCallback,
  type SigningRequestOptions,
  utils,
} from "ssh2";
import { CERTIFICATE_SUFFIX, type Certificate } from "../certificate";
import { keyType } from "../known-hosts";
import { fields, Reader } from "../wire";

// ssh2 offers a key that it does not hold only through an agent, so each offer here is an agent with one key.

/** Gives a signature without its type. `hash` matters only for RSA. */
export type Sign = (data: Buffer, hash?: string) => Promise<Buffer>;

/** The parts of ssh2 that are not its public interface. They are why package.json holds it to one minor version. */
interface Protocol {
  _authsQueue: string[];
  _packetRW: { write: { allocStart: number; alloc(size: number): Buffer; finalize(packet: Buffer): Buffer } };
}
const { sendPacket, convertSignature } = require("ssh2/lib/protocol/utils.js") as {
  sendPacket(protocol: Protocol, packet: Buffer): void;
  convertSignature(signature: Buffer, keyType: string): Buffer;
};

class OneKey extends BaseAgent<ParsedKey> {
  constructor(
    private readonly key: ParsedKey,
    private readonly answer: (data: Buffer, hash: string | undefined, done: SignCallback) => Promise<void>,
  ) {
    super();
  }

  getIdentities(done: IdentityCallback<ParsedKey>): void {
    done(null, [this.key]);
  }

  sign(_key: ParsedKey, data: Buffer, options: SigningRequestOptions | SignCallback, callback?: SignCallback): void {
    const [done, hash] = typeof options === "function" ? [options] : [callback as SignCallback, options.hash];
    this.answer(data, hash, done).catch(done);
  }
}

export function signWithKey(key: ParsedKey): Sign {
  return async (data, hash) => {
    const signature: Buffer | Error = key.sign(data, hash);
    if (signature instanceof Error) throw signature;
    return convertSignature(signature, key.type);
  };
}

export function offerKey(username: string, key: ParsedKey, sign: Sign): AgentAuthMethod {
  const agent = new OneKey(key, async (data, hash, done) => done(null, await sign(data, hash)));
  return { type: "agent", username, agent };
}

/**
 * ssh2 would label the signature with the certificate's type, and sshd wants the key's. So the request that ssh2 gives
 * us to sign is sent from here, and ssh2 handles the reply.
 */
export function offerCertificate(
  username: string,
  certificate: Certificate,
  sign: Sign,
  client: Client,
): AgentAuthMethod {
  const type = keyType(certificate.key);
  const [algorithm, hash] = type === "ssh-rsa" ? ["rsa-sha2-512", "sha512"] : [type];
  const key: ParsedKey = Object.assign(Object.create(utils.parseKey(certificate.key)), {
    type: algorithm + CERTIFICATE_SUFFIX,
    getPublicSSH: () => certificate.bytes,
  });
  const agent = new OneKey(key, async (data) => {
    // What is signed is the session's identifier, and then the request.
    const reader = new Reader(data);
    reader.field();
    const request = Buffer.concat([data.subarray(reader.at), fields(fields(algorithm, await sign(data, hash)))]);
    const protocol = (client as unknown as { _protocol: Protocol })._protocol;
    const { write } = protocol._packetRW;
    const packet = write.alloc(request.length);
    packet.set(request, write.allocStart);
    protocol._authsQueue.push("publickey");
    sendPacket(protocol, write.finalize(packet));
  });
  return { type: "agent", username, agent };
}
