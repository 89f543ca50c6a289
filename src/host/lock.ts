import type { Duplex } from "node:stream";
import { Failure, oneLine, type Script, sh } from "../base";
import { Connection } from "../ssh/connection";
import { connectionLost } from "../ssh/host";
import type { Result, RunOptions } from "../ssh/shell";

// A lock lasts as long as a process on the host, which lasts as long as the run's connection. So it needs no API,
// covers a first init too, and is free again the moment that Pulumi ends, however it ends.

export const LOCK_FILE = "/run/airlock.lock";
const BEAT_SECONDS = 2;
/** If the network drops, the host releases the lock after this long. */
const SILENCE_SECONDS = 40;

/** Another run holds the lock. Unlike an unreachable host, this stops all further work. */
export class Locked extends Failure {}

/**
 * Prints `held` and stays, or prints `busy` or `lost` and the other holder. A holder that is alive keeps touching the
 * file, and one that is silent is waited for. The file names the last holder, which tells whether one came in between.
 */
function lockScript(holder: string, again: boolean): Script {
  return sh`exec 9>> ${LOCK_FILE}; seen=; tries=0
until flock -w ${BEAT_SECONDS + 1} 9; do
  now=$(stat -c %y ${LOCK_FILE}); tries=$((tries + 1))
  if [ "\${seen:-$now}" != "$now" ] || [ "$tries" -gt ${SILENCE_SECONDS / 2} ]; then echo "busy $(cat ${LOCK_FILE})"; read -r _; exit; fi
  seen=$now
done
${again ? sh`last=$(cat ${LOCK_FILE}); if [ -n "$last" ] && [ "$last" != ${holder} ]; then echo "lost $last"; flock -u 9; read -r _; exit; fi` : sh``}
printf %s ${holder} > ${LOCK_FILE}; echo held
while [ -n "$(timeout ${SILENCE_SECONDS} head -c 1 9>&-)" ]; do touch ${LOCK_FILE}; done`;
}

function firstLine(stream: Duplex): Promise<string> {
  return new Promise((resolve, reject) => {
    let text = "";
    stream.on("error", reject).on("data", (chunk: Buffer) => {
      text += chunk;
      if (text.includes("\n")) resolve(text.slice(0, text.indexOf("\n")));
    });
  });
}

/** Keeps other runs from changing one host, from this run's first write to its end. */
export class HostLock {
  private stream?: Duplex;
  private taking?: Promise<void>;
  private wasHeld = false;
  private beatAt = 0;

  /** `holder` is one line that identifies this run uniquely, and says who started it. */
  constructor(
    private readonly connection: Pick<Connection, "name" | "converse">,
    private readonly holder: string,
    private readonly onRefusal: (refusal: Locked) => void,
  ) {}

  /** Takes the lock, or takes it again after a lost connection. It fails if another run has had it meanwhile. */
  hold(): Promise<void> {
    // This machine may have slept for longer than the host waits.
    if (this.stream && Date.now() - this.beatAt > (SILENCE_SECONDS / 2) * 1000) this.release();
    this.taking ??= this.take().catch((error: unknown) => {
      if (error instanceof Locked) this.onRefusal(error);
      else this.taking = undefined;
      throw error;
    });
    return this.taking;
  }

  release(): void {
    this.stream?.destroy();
    this.stream = this.taking = undefined;
  }

  private async take(): Promise<void> {
    const stream = await this.connection.converse(lockScript(this.holder, this.wasHeld));
    const limit = (SILENCE_SECONDS * 2 + 10) * 1000;
    const silence = connectionLost(this.connection.name, "it did not answer a request for its lock");
    const deadline = setTimeout(() => stream.destroy(silence), limit);
    const answer = await firstLine(stream).finally(() => clearTimeout(deadline));
    if (answer !== "held") {
      stream.destroy();
      throw this.refusal(answer);
    }
    this.stream = stream;
    this.wasHeld = true;
    this.beatAt = Date.now();
    const beat = setInterval(() => {
      if (Date.now() - this.beatAt > (SILENCE_SECONDS / 2) * 1000) return void stream.destroy();
      this.beatAt = Date.now();
      stream.write(".");
    }, BEAT_SECONDS * 1000).unref();
    stream.once("close", () => {
      clearInterval(beat);
      if (this.stream === stream) this.release();
    });
  }

  private refusal(answer: string): Failure {
    const { name } = this.connection;
    const [, verdict, other = ""] = /^(busy|lost) (.*)$/.exec(answer) ?? [];
    if (!verdict)
      return new Failure(
        `${name}: cannot take its lock`,
        "this SSH user may not run scripts",
        "use the usual SSH user",
      );
    return new Locked(
      `${name}: another run ${verdict === "busy" ? "is changing this machine" : "has changed this machine meanwhile"}`,
      `${this.wasHeld ? "this run lost its lock with its connection, to" : "its lock is held by"} ${oneLine(other)}`,
      "when that run has ended, run pulumi preview to see what it did, and then try again",
    );
  }
}

/** A connection that, once it is given the host's lock, runs no script without it. */
export class LockingConnection extends Connection {
  lock?: HostLock;

  override async attempt(script: Script, options?: RunOptions): Promise<Result> {
    await this.lock?.hold();
    return super.attempt(script, options);
  }

  override async close(): Promise<void> {
    this.lock?.release();
    await super.close();
  }
}
