import { setTimeout as sleep } from "node:timers/promises";
import { catching, Failure, lastLines, type Progress, type Script, sh, waitUntilClear } from "../../base";
import { Connection } from "../../ssh/connection";
import { connectionLost, type Host, Unreachable } from "../../ssh/host";
import type { Result, RunOptions, Shell } from "../../ssh/shell";
import { BOOT_ID } from "./record";

const POLL_MS = 1500;
const ANSWER_SECONDS = 30;
/** pam_nologin refuses all but root while a machine stops or starts. A refusal that lasts has another cause. */
const REFUSALS = 12;
const REFUSAL_PAUSE_MS = 10_000;

/** The system is running, and turns the request down. */
export class RebootRefused extends Failure {}

/**
 * A machine's connection, which nothing uses while the machine reboots. A connection remembers a refused login for the
 * whole run, and the renewal of the Lease would run into one.
 */
export class Rebootable implements Shell {
  private isAway = false;

  constructor(private readonly connection: Shell & Pick<Connection, "close">) {}

  get name(): string {
    return this.connection.name;
  }

  get host(): Host {
    return this.connection.host;
  }

  async attempt(script: Script, options?: RunOptions): Promise<Result> {
    return this.present().attempt(script, options);
  }

  async run(action: string, script: Script, options?: RunOptions): Promise<string> {
    return this.present().run(action, script, options);
  }

  /** Ends the boot `bootId`, and no later one. Gives the ID of the next, once the machine takes logins again. */
  async reboot(bootId: string, seconds: number, progress: Progress): Promise<string> {
    const script = sh`[ "$(cat ${BOOT_ID})" != ${bootId} ] || [ "$(systemctl is-system-running)" = stopping ] || systemctl reboot`;
    // The shutdown may end the session, or kill its shell, before the answer is out.
    const result = await this.attempt(script, { seconds: ANSWER_SECONDS }).catch(
      catching(Unreachable, () => undefined),
    );
    if (result?.code && result.code < 128 && !/Connection (reset|timed out)|disconnected/i.test(result.stderr))
      throw new RebootRefused(
        `${this.name}: it refuses to reboot`,
        lastLines(result.stderr, 5) || `systemctl reboot ended with status ${result.code}`,
        `correct that, then run this command again; on ${this.name}, see \`systemd-inhibit --list\` and whether reboot.target is masked`,
      );
    this.isAway = true;
    await this.connection.close();
    const next = await this.awaitBoot(bootId, seconds, progress);
    this.isAway = false;
    return next;
  }

  private present(): Shell {
    if (this.isAway) throw connectionLost(this.name, "it is rebooting");
    return this.connection;
  }

  private async awaitBoot(old: string, seconds: number, progress: Progress): Promise<string> {
    let [bootId, refusals] = [old, 0];
    const obstacle = await waitUntilClear(progress, seconds, async () => {
      await sleep(POLL_MS, undefined, { signal: progress.signal });
      const login = new Connection(this.host);
      try {
        bootId = (await login.run("read its boot ID", sh`cat ${BOOT_ID}`, { seconds: ANSWER_SECONDS })).trim();
        return bootId === old ? `${this.name} has not shut down yet` : undefined;
      } catch (error) {
        if (!(error instanceof Failure)) throw error;
        if (!(error instanceof Unreachable && error.retryable)) {
          if (++refusals > REFUSALS) throw error;
          await sleep(REFUSAL_PAUSE_MS, undefined, { signal: progress.signal });
        }
        return error.summary;
      } finally {
        await login.close();
      }
    });
    if (!obstacle) return bootId;
    throw new Failure(
      `${this.name}: not back ${seconds} s after it was told to reboot`,
      obstacle,
      "look at its console; when it is up, run this command again, which goes on from here; if it is only slow, raise --timeout",
    );
  }
}
