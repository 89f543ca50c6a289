import { spawn } from "node:child_process";
import { connect } from "node:net";
import { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { Client, type ClientErrorExtensions } from "ssh2";
import { codeOf, Failure, fingerprint, memo, messageOf } from "../base";
import { Authentication } from "./auth/authentication";
import { type Host, Unreachable } from "./host";
import { hostKeyCheck } from "./host-key";
import { jumpTo } from "./jumps";
import { type Target, targetOf } from "./target";

/** sshd starts to drop logins when ten are pending. */
const LOGINS_AT_ONCE = 8;
const TRIES = 4;
const SILENCE_MS = 30_000;
/** SSH's reason code for an "administratively prohibited" channel. */
const PROHIBITED = 1;
const DROPPED = "the server closed the connection";
const CAUSES: Record<string, string> = {
  ECONNREFUSED: "the connection was refused, so nothing listens on that port",
  ECONNRESET: DROPPED,
  EPIPE: DROPPED,
  EHOSTUNREACH: "no machine answers at that address",
  ENETUNREACH: "this machine has no route to that address",
  ENOTFOUND: "the name does not resolve",
};

const pending = new Map<string, ReturnType<typeof pLimit>>();

function unreached({ name, host, port, through }: Target, cause: string): Unreachable {
  const route = through ? ` through ${typeof through === "string" ? "its ProxyCommand" : through.host}` : "";
  const isProhibited = /prohibited/i.test(cause);
  const fix = isProhibited
    ? "set AllowTcpForwarding yes in the jump host's sshd"
    : "check the address and the port, and that the machine is on and runs sshd; then run the command again";
  return new Unreachable(`${name}: cannot reach ${host} on port ${port}${route}`, cause, fix, !isProhibited);
}

async function open(target: Target): Promise<Duplex> {
  const { host, port, through, seconds } = target;
  if (typeof through === "string") {
    const child = spawn(through, { shell: true, stdio: ["pipe", "pipe", "ignore"] });
    const stream = Duplex.from({ readable: child.stdout, writable: child.stdin });
    return stream.on("error", () => {}).once("close", () => child.kill());
  }
  const jump = through && (await jumpTo(through, logInWithRetries));
  return new Promise<Duplex>((resolve, reject) => {
    const socket = jump ? undefined : connect({ host, port, noDelay: true });
    const timer = setTimeout(() => done(new Error(`no SSH server answered within ${seconds} s`)), seconds * 1000);
    const done = (error?: Error, stream?: Duplex): void => {
      clearTimeout(timer);
      const isProhibited = (error as { reason?: number } | undefined)?.reason === PROHIBITED;
      const cause = isProhibited
        ? "forwarding is prohibited there"
        : (CAUSES[codeOf(error) ?? ""] ?? messageOf(error).replace(/^\(SSH\) Channel open failure: /, ""));
      if (stream) resolve(stream);
      else {
        socket?.destroy();
        reject(unreached(target, cause));
      }
    };
    socket?.once("connect", () => done(undefined, socket)).once("error", done);
    try {
      jump?.forwardOut("127.0.0.1", 0, host, port, done);
    } catch (error) {
      done(error as Error);
    }
  });
}

/** ssh2 counts only answers to its pings, which on a slow link wait behind a transfer. Any byte is a sign of life. */
function endOnSilence(sock: Duplex): void {
  const timer = setTimeout(() => sock.destroy(), SILENCE_MS).unref();
  sock.on("data", () => timer.refresh()).once("close", () => clearTimeout(timer));
}

async function logIn(target: Target): Promise<Client> {
  const { user, seconds } = target;
  const client = new Client();
  const authentication = await Authentication.prepare(target, client);
  const check = await hostKeyCheck(target, () => open(target));
  const sock = await open(target);
  let keyRefusal: Unreachable | undefined;

  const explain = (error: Error & ClientErrorExtensions): Unreachable => {
    if (keyRefusal) return keyRefusal;
    const isCutOff = /too many auth/i.test(error.message);
    if (error.level === "client-authentication" || isCutOff) return authentication.refusal(isCutOff);
    if (error.level === "client-timeout") return unreached(target, `no SSH server answered within ${seconds} s`);
    return unreached(
      target,
      /before handshake/.test(error.message) ? DROPPED : (CAUSES[codeOf(error) ?? ""] ?? error.message),
    );
  };

  return new Promise((resolve, reject) => {
    client.on("ready", () => {
      endOnSilence(sock);
      resolve(client);
    });
    client.on("close", () => reject(explain(new Error(DROPPED))));
    client.on("error", (error) => {
      // ssh2 goes on to the next identity after this one.
      if (error.level === "agent") authentication.note(`the agent failed: ${error.message}`);
      else {
        reject(explain(error));
        client.destroy();
      }
    });
    client.connect({
      sock,
      username: user,
      authHandler: authentication.next,
      algorithms: { serverHostKey: check.algorithms },
      hostVerifier: (key: Buffer): boolean => {
        keyRefusal = check.refusal(key);
        return keyRefusal === undefined;
      },
      readyTimeout: seconds * 1000,
      keepaliveInterval: 10_000,
      keepaliveCountMax: Number.POSITIVE_INFINITY,
    });
  });
}

/** A busy sshd drops logins at random. Nothing has run by then, so trying again repeats nothing. */
async function logInWithRetries(target: Target): Promise<Client> {
  const server = fingerprint([target.host, target.port, target.through]);
  const limit = memo(pending, server, () => pLimit(LOGINS_AT_ONCE));
  for (let tries = 1; ; tries++) {
    try {
      return await limit(() => logIn(target));
    } catch (error) {
      if (!(error instanceof Unreachable && error.reason === DROPPED) || tries === TRIES) throw error;
      await sleep(Math.random() * 500 * tries);
    }
  }
}

/** Logs in, with the host's key verified, and says as whom. */
export async function dial(host: Host): Promise<{ client: Client; user: string }> {
  try {
    const target = await targetOf(host);
    return { client: await logInWithRetries(target), user: target.user };
  } catch (error) {
    if (!(error instanceof Failure) || error.what.startsWith(`${host.name}: `)) throw error;
    throw new Unreachable(
      `${host.name}: ${error.what}`,
      error.reason ?? "",
      error.fix ?? "",
      error instanceof Unreachable && error.retryable,
    );
  }
}
