import { Duplex, PassThrough, type Readable } from "node:stream";
import pLimit from "p-limit";
import type { ClientChannel } from "ssh2";
import { Failure, lastLines, lines, type Script, sh } from "../base";
import { within } from "./deadline";
import { fullDisk } from "./full-disk";
import { connectionLost, type Host, isRetryable, type Unreachable } from "./host";
import { abandon, Logins } from "./logins";
import type { Result, RunOptions, Shell } from "./shell";
import { ELEVATED, type Elevation, elevationFor, sendPassword, sudoFailure } from "./sudo";

/** sshd allows ten channels on a login by default, which leaves two for streams. */
const CHANNELS = 8;
/** Each holds some MiB, and all share the operator's one link. */
const streams = pLimit(12);
const MAX_OUTPUT_BYTES = 64 * 2 ** 20;
const DEFAULT_SECONDS = 120;
/** Printed before a script's own output, to tell it from a greeting in a login script. */
const START = "<airlock-start>\n";

/**
 * The only command that the login shell sees, and all that shows in the process list. It reads a length and
 * then that much script from standard input, and leaves the rest of the input to the script.
 */
const RECEIVER = `read -r n && s=$(head -c "$n") && eval "$s"`;
/** The same environment whatever the login sets. kubeadm would copy proxy variables into the static pods. */
export const PRELUDE = sh`set -eu
umask 077
export PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C TZ=UTC
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY KUBECONFIG
cd /`;

/** A script as it runs on a host. The braces make one that was cut short a syntax error, so that no part of it runs. */
export function announced(script: Script): Script {
  return lines(sh`{ printf %s ${START}`, PRELUDE, script, sh`}`);
}

function framed(script: Script): string {
  const { text } = announced(script);
  return `${Buffer.byteLength(text)}\n${text}`;
}

/** The SSH connection to a host, on which scripts run as root. It dials on first use, and again after a loss. */
export class Connection implements Shell {
  private readonly logins: Logins;
  private user = "";
  private elevation?: Promise<Elevation>;
  private refusal?: Error;
  private twin?: Connection;
  private readonly channels = pLimit(CHANNELS);

  constructor(readonly host: Host) {
    this.logins = new Logins(host);
  }

  get name(): string {
    return this.host.name;
  }

  /** Runs a script, which stops at its first failing command. */
  attempt(script: Script, options: RunOptions = {}): Promise<Result> {
    const { timesClosed } = this.logins;
    const run = (): Promise<Result> =>
      this.onChannel(async () => {
        this.logins.requireOpenSince(timesClosed);
        return this.exchange(await this.openChannel(options.seconds), script, options);
      });
    return typeof options.input === "object" ? streams(run) : run();
  }

  /** Like `attempt`, and fails with "cannot `action`" unless the script succeeds. */
  async run(action: string, script: Script, options?: RunOptions): Promise<string> {
    const { code, stdout, stderr } = await this.attempt(script, options);
    if (code === 0) return stdout;
    const full = await fullDisk(this, stderr);
    const said = lastLines(stderr, 8) || `a command ended with status ${code} and no message`;
    const fix = full?.fix ?? `correct that on ${this.name}`;
    throw new Failure(
      `${this.name}: cannot ${action}`,
      full ? `${full.reason}\n${said}` : said,
      `${fix}, then run pulumi up again`,
    );
  }

  /** For a login whose forced command takes `word` in place of a script. */
  protected choose(word: string, seconds: number): Promise<Result> {
    return this.onChannel(async () => {
      this.user = (await this.logins.first()).user;
      return this.exchange(await this.logins.open(word, seconds), sh`:`, { seconds });
    });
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
    const silent = (): void => void output.destroy(this.lost(`a command did not start within ${DEFAULT_SECONDS} s`));
    const timer = setTimeout(silent, DEFAULT_SECONDS * 1000);
    output.once("close", () => clearTimeout(timer));
    let greeting = Buffer.alloc(0);
    const skipGreeting = (chunk: Buffer): void => {
      greeting = Buffer.concat([greeting.subarray(-START.length), chunk]);
      const start = greeting.indexOf(START);
      if (start < 0) return;
      clearTimeout(timer);
      output.write(greeting.subarray(start + START.length));
      channel.off("data", skipGreeting).pipe(output, { end: false });
    };
    channel.on("data", skipGreeting).on("error", (error: Error) => output.destroy(this.lost(error.message)));
    channel.on("close", () => output.destroy(this.lost(lastLines(said, 3) || "it closed while a command ran")));
    const input = new PassThrough();
    input
      .on("error", () => {})
      .on("close", () => abandon(channel.end()))
      .pipe(channel);
    return Duplex.from({ readable: output, writable: input });
  }

  /** A TCP connection that the host makes for us. */
  async tunnel(host: string, port: number): Promise<Duplex> {
    const { client } = await this.logins.first();
    const fix = "check that it reaches that address, and that its sshd has AllowTcpForwarding on";
    const failure = (reason: string): Failure =>
      new Failure(`${this.name}: cannot forward to ${host}:${port}`, reason, fix);
    const opening = new Promise<ClientChannel>((resolve, reject) => {
      client.forwardOut("127.0.0.1", 0, host, port, (error, channel) =>
        error ? reject(failure(error.message)) : resolve(channel),
      );
    });
    return within(DEFAULT_SECONDS, opening, () => failure(`no answer came within ${DEFAULT_SECONDS} s`), abandon);
  }

  /** In milliseconds. Opening a channel takes two. */
  async roundTrip(): Promise<number> {
    if (!Number.isFinite(this.logins.quickestOpening)) await this.attempt(sh`:`);
    return this.logins.quickestOpening / 2;
  }

  /** One more login to the same host, which is closed with this one. */
  another(): Connection {
    this.twin ??= new Connection(this.host);
    return this.twin;
  }

  async close(): Promise<void> {
    await Promise.all([this.twin?.close(), this.logins.close()]);
  }

  /** p-limit holds on to its last result, and that may be a whole survey. So the last is an empty one. */
  private onChannel(work: () => Promise<Result>): Promise<Result> {
    return this.channels(work).finally(() => void this.channels(() => {}));
  }

  private async openChannel(seconds: number = DEFAULT_SECONDS): Promise<ClientChannel> {
    const { timesClosed } = this.logins;
    const open = (command: string): Promise<ClientChannel> => {
      this.logins.requireOpenSince(timesClosed);
      return this.logins.open(command, seconds);
    };
    this.user = (await this.logins.first()).user;
    this.elevation ??= elevationFor(open, this.user, this.host, seconds).catch((error: unknown) => {
      if (isRetryable(error)) this.elevation = undefined;
      throw error;
    });
    const elevation = await this.elevation;
    if (this.refusal) throw this.refusal;
    if (!elevation.input) return open(`${elevation.command}sh -c '${RECEIVER}'`);
    const channel = await open(`${elevation.command}sh -c 'echo ${ELEVATED}; ${RECEIVER}'`);
    await sendPassword(channel, elevation, this.user, this.name, seconds).catch((error: Error) => {
      // The password has changed since it was tried.
      if (!isRetryable(error)) this.refusal = error;
      throw error;
    });
    return channel;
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
      const moved = (): void => {
        timer.refresh();
        this.logins.noteProgress();
      };
      let size = 0;
      const collect = (stream: Readable): Buffer[] => {
        const chunks: Buffer[] = [];
        stream.on("data", (chunk: Buffer) => {
          moved();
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
      else input.on("error", stop).pipe(channel).on("drain", moved);
    });
  }
}
