import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { Failure, type Progress } from "../base";
import { acrossRestarts } from "../kube/api-restarts";
import type { KubeClient } from "../kube/client";
import { findClusterApi } from "../kube/empty-cluster";
import { Api, type ApiRoute, answersReady, shellsAmong } from "../kube/kubectl-api";
import { leavesWith } from "../kube/labels-and-taints";
import { Lease } from "../kube/lease";
import { etcdHealth } from "../kubeadm/etcd/members";
import type { Shell } from "../ssh/shell";
import { afterTurn, type ClusterHealth, isServing, type Obstacle, obstacleTo, type Turn } from "./disruption";

/** How long a node that is down gets to come back, as this very run may be starting it. */
const GRACE_SECONDS = 45;

/** With no API, nothing tells which workers are down, so one that may be serving is left alone. */
export class NoApi extends Failure {}

/** The progress and the stack of the resource that runs the step. */
type StackProgress = Progress & { stack: string };

/** A control plane goes alone. Workers go together, up to their limit. */
function fitsBeside(turn: Turn, running: Turn[]): boolean {
  if (running.length === 0) return true;
  const workersOnly = [turn, ...running].every(({ role }) => role === "worker");
  return workersOnly && running.length < turn.maxUnavailable && !running.some(({ name }) => name === turn.name);
}

const cannotSpare = ({ name }: Turn, { cause, fix }: Obstacle): Failure =>
  new Failure(`${name}: not changed, since too much of the cluster would be down`, cause, fix);

async function notServing(controlPlanes: Shell[]): Promise<string[]> {
  const ready = await Promise.all(controlPlanes.map((each) => answersReady(each).catch(() => true)));
  return controlPlanes.filter((_, index) => !ready[index]).map(({ name }) => name);
}

/** Lets disruptive steps into one cluster, no faster than the cluster can bear. */
export class Gate {
  private readonly running = new Map<Turn, Promise<unknown>>();
  /** For a teardown, which needs no healthy cluster, and still must not take two votes from etcd at once. */
  readonly alone = pLimit(1);
  private readonly oneAtATime = pLimit(1);
  private readonly lease: Lease;
  private controlPlanes: ApiRoute[] = [];
  private failed?: string;

  /** `isListed` tells whether the program has a machine of that name. */
  constructor(
    private readonly isListed: (name: string) => boolean,
    onLoss: (failure: Failure) => void,
  ) {
    this.lease = new Lease(() => this.findApi(), onLoss);
  }

  /** `step` must return only when the node is healthy again. It is told whether the node was Ready before. */
  async pass<T>(turn: Turn, progress: StackProgress, step: (wasReady: boolean) => Promise<T>): Promise<T> {
    this.controlPlanes = turn.controlPlanes;
    let leave = (): void => {};
    const left = new Promise<void>((resolve) => {
      leave = resolve;
    });
    try {
      const wasReady = await this.enter(turn, left, progress);
      return await this.recordingFailure(turn.name, step(wasReady));
    } finally {
      this.running.delete(turn);
      leave();
      await this.oneAtATime(async () => this.running.size === 0 && this.lease.release());
    }
  }

  /** Like `alone`, but no step starts after one has failed. */
  oneByOne(name: string, step: () => Promise<void>): Promise<void> {
    return this.alone(async () => {
      this.stopAfterFailure(name);
      await this.recordingFailure(name, step());
    });
  }

  private recordingFailure<T>(name: string, step: Promise<T>): Promise<T> {
    return step.catch((error: unknown) => {
      this.failed ??= name;
      throw error;
    });
  }

  private stopAfterFailure(name: string): void {
    const fix = "correct that, then run pulumi up again";
    if (this.failed)
      throw new Failure(`${name}: not changed`, `a step on ${this.failed} failed earlier in this run`, fix);
  }

  /** For a dry run: fails where `pass` would, if each turn before it ended well. It takes no Lease. */
  async rehearse(turns: Turn[], progress: StackProgress): Promise<void> {
    const widest = turns.find(({ role }) => role === "control-plane") ?? turns[0];
    if (!widest) return;
    let health = await this.readHealth(widest, await this.apiFor(widest, progress), progress);
    for (const turn of turns) {
      const obstacle = obstacleTo(turn, [], health);
      if (obstacle) throw cannotSpare(turn, obstacle);
      health = afterTurn(turn.name, health);
    }
  }

  private async enter(turn: Turn, left: Promise<void>, progress: StackProgress): Promise<boolean> {
    let deadline: number | undefined;
    for (;;) {
      const outcome = await this.oneAtATime(() => this.tryToEnter(turn, left, progress));
      if ("wasReady" in outcome) return outcome.wasReady;
      // Only a running step is waited for without limit: a waiter holds one of Pulumi's slots.
      if (this.running.size > 0) {
        progress.status(`waiting for its turn, after ${this.busy.join(", ")}`);
        await Promise.race(this.running.values());
      } else if (outcome.obstacle) {
        deadline ??= Date.now() + GRACE_SECONDS * 1000;
        if (Date.now() > deadline) throw cannotSpare(turn, outcome.obstacle);
        progress.status(`waiting: ${outcome.obstacle.cause}`);
        await sleep(1000, undefined, { signal: progress.signal });
      }
    }
  }

  private async tryToEnter(
    turn: Turn,
    left: Promise<void>,
    progress: StackProgress,
  ): Promise<{ wasReady: boolean } | { obstacle?: Obstacle }> {
    progress.signal.throwIfAborted();
    if (!fitsBeside(turn, [...this.running.keys()])) return {};
    const health = await acrossRestarts(
      turn.controlPlanes,
      progress,
      () => this.apiFor(turn, progress),
      async (api) => {
        if (api) await this.lease.acquire(api, progress);
        return this.readHealth(turn, api, progress);
      },
    );
    progress.signal.throwIfAborted();
    this.stopAfterFailure(turn.name);
    const obstacle = obstacleTo(turn, this.busy, health);
    if (obstacle) return { obstacle };
    this.running.set(turn, left);
    return { wasReady: isServing(turn.name, health) };
  }

  private async apiFor(turn: Turn, progress: Progress): Promise<KubeClient | undefined> {
    if (turn.needsApi) return Api.await(turn.controlPlanes, progress);
    if (turn.role !== "worker") return findClusterApi(turn.controlPlanes);
    const api = await this.findApi();
    if (!api) throw new NoApi(`${turn.name}: not changed`, "no API server answers", "repair the control planes first");
    return api;
  }

  /** A Node stays Ready without its API server or its etcd, so for a control plane's turn each is asked. */
  private async readHealth(turn: Turn, api: KubeClient | undefined, { stack }: StackProgress): Promise<ClusterHealth> {
    const shells = turn.role === "worker" ? [] : shellsAmong(turn.controlPlanes);
    const [nodes = [], down, etcd] = await Promise.all([api?.nodes(), notServing(shells), etcdHealth(shells)]);
    const leaving = nodes.filter((node) => leavesWith(node, stack) && !this.isListed(node.metadata.name));
    return { nodes, leaving: leaving.map(({ metadata }) => metadata.name), notServing: down, etcd };
  }

  private get busy(): string[] {
    return [...this.running.keys()].map(({ name }) => name);
  }

  private findApi(): Promise<KubeClient | undefined> {
    return Api.find(this.controlPlanes).catch(() => undefined);
  }
}
