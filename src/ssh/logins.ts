import { setTimeout as sleep } from "node:timers/promises";
import type { Client, ClientChannel } from "ssh2";
import { Failure, messageOf } from "../base";
import { within } from "./deadline";
import { dial } from "./dial";
import { connectionLost, type Host, isRetryable, Unreachable } from "./host";

/** Under `MaxSessions 1`, enough for all the commands that run at once and as many streams. */
const MAX_LOGINS = 16;
/** sshd frees a channel's place a moment after it has closed, so one refusal does not show that a login is full. */
const REFUSALS_WHEN_FULL = 3;
const MAX_REFUSALS = 10;
const PAUSE_MS = 20;
const REDIAL_MS = 5000;

export interface SshLogin {
  client: Client;
  user: string;
  /** Channels that are open or asked for. */
  taken: number;
  open: number;
}

interface Waiter {
  resolve(login: SshLogin): void;
  reject(error: unknown): void;
  timer: NodeJS.Timeout;
}

/** Closes a channel that nobody reads. ssh2 reports the end of one only when all of it has been read. */
export function abandon(channel: ClientChannel): void {
  channel.on("error", () => {}).unpipe();
  channel.resume().close();
}

/** The logins to one host. There is one, until sshd's `MaxSessions` leaves it no room for a channel. */
export class Logins {
  /** In milliseconds. */
  quickestOpening = Number.POSITIVE_INFINITY;
  timesClosed = 0;
  private readonly clients = new Set<Client>();
  /** Those that take new channels. */
  private readonly usable = new Set<SshLogin>();
  private readonly waiting = new Set<Waiter>();
  private channelsEach = Number.POSITIVE_INFINITY;
  private dialling?: Promise<SshLogin>;
  private lastFailure?: { error: unknown; at: number };

  constructor(private readonly host: Host) {}

  /** Dials on first use, and again after a loss. */
  async first(): Promise<SshLogin> {
    const [login] = this.usable;
    return login ?? this.add();
  }

  /** Starts a command. It waits `seconds` for room, counted from the last sign of progress, and as long for sshd's answer. */
  async open(command: string, seconds: number): Promise<ClientChannel> {
    const { timesClosed } = this;
    for (let losses = 0; ; ) {
      this.requireOpenSince(timesClosed);
      await this.first();
      this.requireOpenSince(timesClosed);
      const login = await this.room(seconds);
      try {
        const channel = await within(seconds, this.ask(login, command), () => this.unanswered(seconds), abandonAny);
        if (channel) return channel;
      } catch (error) {
        // It is not ended, since its other channels may still work.
        this.usable.delete(login);
        this.serve();
        if (error instanceof Failure) throw error;
        // No script was sent yet, so trying again repeats nothing.
        if (++losses > 1) throw connectionLost(this.host.name, messageOf(error));
      }
    }
  }

  /** A command from before a `close` would log in again, and nothing would close that login. */
  requireOpenSince(timesClosed: number): void {
    if (this.timesClosed !== timesClosed) throw this.closed();
  }

  /** A command made progress, so its channel will be free eventually. Restarts the waiters' timeouts. */
  noteProgress(): void {
    for (const { timer } of this.waiting) timer.refresh();
  }

  async close(): Promise<void> {
    this.timesClosed++;
    this.rejectWaiters(this.closed());
    await this.dialling?.catch(() => {});
    this.usable.clear();
    for (const client of this.clients) client.end();
  }

  /** One at a time, so that a password which no longer works is tried once. */
  private add(): Promise<SshLogin> {
    if (this.lastFailure && !isRetryable(this.lastFailure.error)) return Promise.reject(this.lastFailure.error);
    this.dialling ??= dial(this.host)
      .finally(() => {
        this.dialling = undefined;
      })
      .then(
        ({ client, user }) => {
          const login = { client, user, taken: 0, open: 0 };
          const forget = (): void => {
            this.usable.delete(login);
            this.clients.delete(client);
            this.serve();
          };
          this.clients.add(client.once("close", forget).once("end", forget));
          this.usable.add(login);
          this.lastFailure = undefined;
          this.serve();
          return login;
        },
        (error: unknown) => {
          this.lastFailure = { error, at: performance.now() };
          throw error;
        },
      );
    return this.dialling;
  }

  private room(seconds: number): Promise<SshLogin> {
    return new Promise((resolve, reject) => {
      const giveUp = (): void => this.dismiss(waiter).reject(this.noRoom(seconds));
      const waiter: Waiter = { resolve, reject, timer: setTimeout(giveUp, seconds * 1000) };
      this.waiting.add(waiter);
      this.serve();
    });
  }

  /** Gives out what room there is, in order of arrival, and logs in once more if that is too little. */
  private serve(): void {
    for (const waiter of this.waiting) {
      const login = [...this.usable].find(({ taken }) => taken < this.channelsEach);
      if (!login) break;
      login.taken++;
      this.dismiss(waiter).resolve(login);
    }
    if (this.waiting.size === 0 || this.dialling || this.usable.size >= MAX_LOGINS) return;
    const failedLately = this.lastFailure && performance.now() - this.lastFailure.at < REDIAL_MS / 2;
    if (failedLately && this.usable.size > 0) return;
    this.add().catch((error: unknown) => {
      if (this.usable.size === 0) this.rejectWaiters(error);
      else if (isRetryable(error)) setTimeout(() => this.serve(), REDIAL_MS).unref();
    });
  }

  private dismiss(waiter: Waiter): Waiter {
    clearTimeout(waiter.timer);
    this.waiting.delete(waiter);
    return waiter;
  }

  private rejectWaiters(error: unknown): void {
    for (const waiter of this.waiting) this.dismiss(waiter).reject(error);
  }

  /** Undefined when the login turns out to be full. */
  private async ask(login: SshLogin, command: string): Promise<ClientChannel | undefined> {
    const release = (): void => {
      login.taken--;
      this.serve();
    };
    for (let refusals = 1; refusals <= MAX_REFUSALS; refusals++) {
      const started = performance.now();
      const channel = await exec(login.client, command);
      if (channel) {
        this.quickestOpening = Math.min(this.quickestOpening, performance.now() - started);
        login.open++;
        return channel.once("close", () => {
          login.open--;
          this.noteProgress();
          release();
        });
      }
      if (refusals >= REFUSALS_WHEN_FULL && login.taken > 1) {
        this.channelsEach = Math.max(1, Math.min(login.open, login.taken - 1));
        release();
        return undefined;
      }
      await sleep(PAUSE_MS * refusals);
    }
    login.client.end();
    throw new Unreachable(
      `${this.host.name}: cannot start a command`,
      "sshd accepts the login, and refuses every session on it",
      "set MaxSessions to 1 or more in its sshd_config",
      true,
    );
  }

  private noRoom(seconds: number): Unreachable {
    const error = this.lastFailure?.error;
    const said = error instanceof Failure ? error.summary : messageOf(error);
    const further = error
      ? `another login failed (${said})`
      : this.dialling
        ? "another login has not finished"
        : `${MAX_LOGINS} logins are the limit`;
    return new Unreachable(
      `${this.host.name}: no SSH session came free within ${seconds} s`,
      `sshd allows ${this.channelsEach} per connection, all are in use, and ${further}`,
      "raise MaxSessions in its sshd_config, or let the user log in several times at once",
      true,
    );
  }

  private unanswered(seconds: number): Unreachable {
    return connectionLost(this.host.name, `sshd did not answer the request for a session within ${seconds} s`);
  }

  private closed(): Unreachable {
    return connectionLost(this.host.name, "it was closed while a command waited to start");
  }
}

function abandonAny(channel?: ClientChannel): void {
  if (channel) abandon(channel);
}

/** Undefined when sshd refuses the channel. */
function exec(client: Client, command: string): Promise<ClientChannel | undefined> {
  return new Promise((resolve, reject) => {
    client.exec(command, (error, channel) => {
      if (error && !/Channel open failure/.test(error.message)) reject(error);
      else resolve(error ? undefined : channel);
    });
  });
}
