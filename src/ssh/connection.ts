import { Duplex, PassThrough, type Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { Client, ClientChannel } from "ssh2";
import { lines, type Script, sh } from "../render/shell";
import { Failure, lastLines } from "../spec/failure";
import { dial } from "./dial";
import { connectionLost, type Host, mayPass, type Unreachable } from "./host";
import { type Elevation, elevationFor, sudoFailure } from "./sudo";

/** sshd allows ten channels on a connection by default. */
const CHANNELS = 8;
/** Each holds some MiB, and all share the operator's one link. */
const streams = pLimit(12);
const MAX_REFUSALS = 20;
const MAX_OUTPUT_BYTES = 64 * 2 ** 20;
const DEFAULT_SECONDS = 120;
/** Printed before a script's own output, to tell it from a greeting in a login script. */
const START = "<airlock-start>\n";

/**
 * The only command that the login shell sees, and all that shows in the process list. It reads a length and
 * then that much script from standard input, and leaves the rest of the input to the script.
 */
const RECEIVER = `sh -c 'read -r n && s=$(head -c "$n") && eval "$s"'`;
/** The same environment whatever the login sets. kubeadm would copy proxy variables into the static pods. */
export const PRELUDE = sh`set -eu
umask 077
export PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C TZ=UTC
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY KUBECONFIG
cd /`;

export interface Result {
  code: number;
  stdout: string;
  stderr: string;
}

export interface RunOptions {
  /** The script's standard input. */
  input?: Readable | string;
  /** How long the script may go with no bytes moving either way. */
  seconds?: number;
}

/** A script as it runs on a host. The braces make one that was cut short a syntax error, so that no part of it runs. */
export function announced(script: Script): Script {
  return lines(sh`{ printf %s ${START}`, PRELUDE, script, sh`}`);
}

function framed(script: Script): string {
  const { text } = announced(script);
  return `${Buffer.byteLength(text)}\n${text}`;
}

/** One SSH connection to a host, on which scripts run as root. It dials on first use, and again after a loss. */
export class Connection {
  private client?: Promise<Client>;
  private user = "";
  private elevation?: Promise<Elevation>;
  private openChannels = 0;
  private quickestOpening = Number.POSITIVE_INFINITY;
  private twin?: Connection;
  private readonly channels = pLimit(CHANNELS);

  constructor(readonly host: Host) {}

  get name(): string {
    return this.host.name;
  }

  /** Runs a script, which stops at its first failing command. */
  attempt(script: Script, options: RunOptions = {}): Promise<Result> {
    const run = (): Promise<Result> =>
      this.channels(async () => this.exchange(await this.openChannel(), script, options));
    return typeof options.input === "object" ? streams(run) : run();
  }

  /** Like `attempt`, and fails with "cannot `action`" unless the script succeeds. */
  async run(action: string, script: Script, options?: RunOptions): Promise<string> {
    const { code, stdout, stderr } = await this.attempt(script, options);
    if (code === 0) return stdout;
    const fix = /No space left/.test(stderr) ? `free some disk space on ${this.name}` : `correct that on ${this.name}`;
    const reason = lastLines(stderr, 8) || `a command ended with status ${code} and no message`;
    throw new Failure(`${this.name}: cannot ${action}`, reason, `${fix}, then run pulumi up again`);
  }

  /** Runs a script, and gives its input and output as one stream. */
  async converse(script: Script): Promise<Duplex> {
    const channel = await this.openChannel();
    let said = "";
    channel.stderr.on("data", (chunk: Buffer) => {
      said = (said + chunk).slice(-2000);
    });
    channel.write(framed(script));
    const output = new PassThrough();
    let greeting = Buffer.alloc(0);
    const skipGreeting = (chunk: Buffer): void => {
      greeting = Buffer.concat([greeting.subarray(-START.length), chunk]);
      const start = greeting.indexOf(START);
      if (start < 0) return;
      output.write(greeting.subarray(start + START.length));
      channel.off("data", skipGreeting).pipe(output, { end: false });
    };
    channel.on("data", skipGreeting).on("error", (error: Error) => output.destroy(this.lost(error.message)));
    channel.on("close", () => output.destroy(this.lost(lastLines(said, 3) || "it closed while a command ran")));
    const input = new PassThrough();
    input
      .on("error", () => {})
      .on("close", () => channel.end().close())
      .pipe(channel);
    return Duplex.from({ readable: output, writable: input });
  }

  /** A TCP connection that the host makes for us. */
  async tunnel(host: string, port: number): Promise<Duplex> {
    const client = await this.connect();
    return new Promise((resolve, reject) => {
      client.forwardOut("127.0.0.1", 0, host, port, (error, channel) => {
        const fix = "check that it reaches that address, and that its sshd has AllowTcpForwarding on";
        if (error) reject(new Failure(`${this.name}: cannot forward to ${host}:${port}`, error.message, fix));
        else resolve(channel);
      });
    });
  }

  /** In milliseconds. Opening a channel takes two. */
  async roundTrip(): Promise<number> {
    if (!Number.isFinite(this.quickestOpening)) await this.attempt(sh`:`);
    return this.quickestOpening / 2;
  }

  /** One more login to the same host, which is closed with this one. */
  another(): Connection {
    this.twin ??= new Connection(this.host);
    return this.twin;
  }

  async close(): Promise<void> {
    await this.twin?.close();
    (await this.client?.catch(() => undefined))?.end();
  }

  private connect(): Promise<Client> {
    if (this.client) return this.client;
    const forget = (): void => {
      if (this.client === dialling) this.client = undefined;
    };
    const dialling = dial(this.host).then(({ client, user }) => {
      this.user = user;
      return client;
    });
    dialling.then(
      (client) => client.once("close", forget).once("end", forget),
      (error) => mayPass(error) && forget(),
    );
    this.client = dialling;
    return dialling;
  }

  private async openChannel(retry: boolean = true, refused: number = 0): Promise<ClientChannel> {
    const connecting = this.connect();
    const client = await connecting;
    this.elevation ??= elevationFor(client, this.user, this.host).catch((error: unknown) => {
      if (mayPass(error)) this.elevation = undefined;
      throw error;
    });
    const { command, input } = await this.elevation;
    try {
      const started = performance.now();
      const channel = await new Promise<ClientChannel>((resolve, reject) => {
        client.exec(command + RECEIVER, (error, opened) => (error ? reject(error) : resolve(opened)));
      });
      this.quickestOpening = Math.min(this.quickestOpening, performance.now() - started);
      this.openChannels++;
      channel.once("close", () => this.openChannels--).write(input);
      return channel;
    } catch (error) {
      // A hardened sshd allows fewer channels, so this one waits for another to close.
      if (/Channel open failure/.test(String(error))) {
        await sleep(50);
        if (this.openChannels > 0 || refused < MAX_REFUSALS)
          return this.openChannel(retry, this.openChannels > 0 ? 0 : refused + 1);
      }
      // No script was sent yet, so trying again repeats nothing.
      if (this.client === connecting && !/Channel open failure/.test(String(error))) this.client = undefined;
      if (retry) return this.openChannel(false);
      throw this.lost(String(error));
    }
  }

  private lost(reason: string): Unreachable {
    return connectionLost(this.name, reason);
  }

  private exchange(
    channel: ClientChannel,
    script: Script,
    { input, seconds = DEFAULT_SECONDS }: RunOptions,
  ): Promise<Result> {
    return new Promise((resolve, reject) => {
      const stop = (error: Error): void => {
        reject(error);
        clearTimeout(timer);
        channel.close();
      };
      const timer = setTimeout(() => stop(this.lost(`a command made no progress for ${seconds} s`)), seconds * 1000);
      let size = 0;
      const collect = (stream: Readable): Buffer[] => {
        const chunks: Buffer[] = [];
        stream.on("data", (chunk: Buffer) => {
          timer.refresh();
          size += chunk.length;
          if (size <= MAX_OUTPUT_BYTES) chunks.push(chunk);
          else stop(new Failure(`${this.name}: a command printed more than the limit of 64 MiB`));
        });
        return chunks;
      };
      const [out, err] = [collect(channel), collect(channel.stderr)];
      channel.on("error", (error: Error) => stop(this.lost(error.message)));
      channel.on("close", (code?: number | null, signal?: string) => {
        clearTimeout(timer);
        if (typeof input === "object") input.destroy();
        if (typeof code !== "number" && !signal) return reject(this.lost("it closed while a command ran"));
        const [stdout, stderr] = [Buffer.concat(out).toString(), Buffer.concat(err).toString()];
        const start = stdout.indexOf(START);
        if (start < 0) return reject(sudoFailure(this.name, this.user, stderr || stdout));
        resolve({ code: code ?? 128, stdout: stdout.slice(start + START.length), stderr });
      });

      channel.write(framed(script));
      if (typeof input !== "object") channel.end(input ?? "");
      else
        input
          .on("error", stop)
          .pipe(channel)
          .on("drain", () => timer.refresh());
    });
  }
}
