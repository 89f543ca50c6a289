import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { type Failure, fingerprint, memo, oneLine, onFailure, type Progress, sortedBy, waitUntilClear } from "../base";
import type { OpenBundle } from "../host/binaries/store";
import { HostLock, Locked, LockingConnection } from "../host/lock";
import { REVIEWER } from "../host/reviewer/account";
import { ReviewerConnection } from "../host/reviewer/connection";
import { QUERIES, type QueryName } from "../host/reviewer/queries";
import { awaitIdle } from "../host/steps";
import type { Survey } from "../host/survey/survey";
import { takeSurvey } from "../host/survey/take";
import type { SshOptions } from "../spec/schema/cluster";
import { type Host, hostOf, Unreachable } from "../ssh/host";
import type { RunSettings } from "./environment";
import { Gate } from "./gate";
import { Roster } from "./roster";

const DEFAULT_BOOT_SECONDS = 60;
/** Hundreds of logins at once would run into their own time-outs, on this machine or on a jump host. */
const SURVEYS_AT_ONCE = 32;
/** A survey that takes longer makes room for the next, so that dead hosts cost one time-out between them. */
const TURN_MS = 4000;

/** What the resources of one `pulumi` command share. */
export class Run {
  readonly roster = new Roster();
  /** `project/stack`, once a resource has been seen. */
  stack = "";
  private readonly halting = new AbortController();
  /** Aborted, with the reason, once another run has a lock that this one needs. */
  readonly halted: AbortSignal = this.halting.signal;
  private readonly id = randomUUID().slice(0, 8);
  private readonly locks = new Map<string, HostLock>();
  private firstLock?: Promise<void>;
  private readonly connections = new Map<string, LockingConnection>();
  private readonly surveys = new Map<string, Promise<Survey>>();
  private readonly surveying = pLimit(SURVEYS_AT_ONCE);
  private readonly reads = new Map<string, Promise<unknown>>();
  private readonly bundles = new Map<string, ReturnType<OpenBundle>>();
  private readonly gates = new Map<string, Gate>();

  constructor(readonly options: RunSettings = {}) {
    setMaxListeners(0, this.halted);
  }

  /** For a command, which must not stay logged in. */
  static async during<T>(options: RunSettings, work: (run: Run) => Promise<T>): Promise<T> {
    const run = new Run(options);
    return work(run).finally(() => run.close());
  }

  async close(): Promise<void> {
    for (const connection of this.connections.values()) await connection.close();
  }

  readonly connect = (host: Host): LockingConnection =>
    memo(this.connections, fingerprint(host), () => this.connectionTo(host));

  /** The output of one of the fixed questions. Undefined if the reviewer's script there is too old to know it. */
  async ask(host: Host, query: QueryName): Promise<string | undefined> {
    const connection = this.connect(host);
    if (connection instanceof ReviewerConnection) return connection.ask(query);
    return (await connection.attempt(QUERIES[query](host.address))).stdout;
  }

  /** Holds a host's lock until the run ends. All runs first ask for the same machine's, so that one of them gets through. */
  async lock(host: Host): Promise<void> {
    this.firstLock ??= this.lockFirst();
    await this.firstLock;
    await this.lockOne(host);
  }

  isForgotten({ address, ssh }: { address: string; ssh?: SshOptions }): boolean {
    return this.roster.isForgotten(address, ssh) || this.options.forgotten?.includes(address) === true;
  }

  gate(cluster: string): Gate {
    return memo(this.gates, cluster, () => new Gate((name) => this.roster.hasNode(cluster, name), this.halt));
  }

  bundle(path: string): OpenBundle {
    // Loaded here, since a preview opens no bundle.
    const open: OpenBundle = () => (require("../bundle/bundle") as typeof import("../bundle/bundle")).openBundle(path);
    return () => memo(this.bundles, path, open);
  }

  /** The host as it was before this run's first write. */
  survey(host: Host): Promise<Survey> {
    return memo(this.surveys, fingerprint(host), () => this.surveyInTurn(host));
  }

  firstObserver(): Observer {
    return {
      run: this,
      survey: (host) => this.survey(host),
      once: <T>(key: string, read: () => Promise<T>) => memo(this.reads, key, read) as Promise<T>,
    };
  }

  /** For work that writes, so it takes the lock of each host. With `patient`, a machine that does not answer gets time to boot. */
  freshObserver(progress: Progress, patient: boolean): Observer {
    return { run: this, survey: (host) => this.surveyAgain(host, progress, patient), once: (_key, read) => read() };
  }

  private readonly halt = (reason: Failure): void => this.halting.abort(reason);

  private connectionTo(host: Host): LockingConnection {
    const privateKeyFile = this.options.reviewerKeyFile;
    if (!privateKeyFile) return new LockingConnection(host);
    const ssh = { ...host.ssh, sudoPassword: undefined };
    return new ReviewerConnection(hostOf(host.name, host.address, ssh, { user: REVIEWER, privateKeyFile }));
  }

  private async lockFirst(): Promise<void> {
    const isOutOfReach = onFailure((failure) => (failure instanceof Locked ? Promise.reject(failure) : true));
    for (const host of sortedBy(this.roster.machines("runtime"), ({ address }) => address))
      if (!(await this.lockOne(host).catch(isOutOfReach))) return;
  }

  /** By machine, since one that is both the mirror and a node has two connections. */
  private async lockOne(host: Host): Promise<void> {
    const { machineId } = await this.survey(host);
    this.halted.throwIfAborted();
    const connection = this.connect(host);
    const holder = oneLine(`run ${this.id} of ${this.options.command ?? this.stack}, from ${hostname()}`);
    const machine = `${host.address} ${machineId}`;
    connection.lock = memo(this.locks, machine, () => new HostLock(connection, holder, this.halt));
    await connection.lock.hold();
  }

  private surveyInTurn(host: Host): Promise<Survey> {
    return new Promise((resolve, reject) =>
      (this.options.surveying ?? this.surveying)(() => {
        const connection = this.connect(host);
        const taking =
          connection instanceof ReviewerConnection
            ? connection.survey(!this.options.isBaseline)
            : takeSurvey(connection, !this.options.withoutApi);
        const done = taking.then(resolve, reject);
        return Promise.race([done, sleep(TURN_MS, undefined, { ref: false })]);
      }),
    );
  }

  private async surveyAgain(host: Host, progress: Progress, patient: boolean): Promise<Survey> {
    const connection = this.connect(host);
    let failure: unknown;
    await waitUntilClear(progress, patient ? (host.ssh.bootTimeout ?? DEFAULT_BOOT_SECONDS) : 0, async () => {
      failure = await this.survey(host).then(
        () => undefined,
        (error: unknown) => error,
      );
      if (!(failure instanceof Unreachable && failure.retryable && patient)) return undefined;
      // Nothing has been written to a host that never answered, so a later survey can count as the first.
      this.surveys.delete(fingerprint(host));
      return failure.summary;
    });
    if (failure) throw failure;
    await this.lock(host);
    await awaitIdle(connection, progress);
    return takeSurvey(connection);
  }
}

/** How `observe` sees the world: as it was before this run's first write, or, before `converge`, as it is now. */
export interface Observer {
  survey(host: Host): Promise<Survey>;
  /** For what is read from elsewhere than a survey. */
  once<T>(key: string, read: () => Promise<T>): Promise<T>;
  run: Run;
}
