import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { type AnyApi, Api, type Door } from "../node/api";
import { cordonedFor } from "../node/drain";
import { isReady, type NodeObject } from "../node/kubectl";
import { Lease } from "../node/lease";
import { leavesWith } from "../node/marks";
import type { Progress } from "../node/progress";
import { CONTROL_PLANE_ROLE, type Role } from "../render/cluster-settings";
import { Failure } from "../spec/failure";

/** How long a node that is down gets to come back, as this very run may be starting it. */
const GRACE_SECONDS = 45;

export interface Turn {
  name: string;
  role: Role;
  maxUnavailable: number;
  controlPlanes: Door[];
  /** False for a step that may be what brings the API back, or that comes before those which do. */
  needsApi?: boolean;
}

/** Of the resource whose step it is. */
type Asker = Progress & { stack: string };

/** A control plane goes alone. Workers go together, up to their limit. */
function fitsBeside(turn: Omit<Turn, "controlPlanes">, running: Omit<Turn, "controlPlanes">[]): boolean {
  if (running.length === 0) return true;
  const workersOnly = [turn, ...running].every(({ role }) => role === "worker");
  return workersOnly && running.length < turn.maxUnavailable && !running.some(({ name }) => name === turn.name);
}

function roleOf({ metadata }: NodeObject): Role {
  return metadata.labels?.[CONTROL_PLANE_ROLE] === undefined ? "worker" : "control-plane";
}

/** One that a run left in the middle of its upgrade is out of service, and so goes first. */
const isServing = (node: NodeObject): boolean => isReady(node) && cordonedFor(node) !== "upgrade";

/** Lets disruptive steps into one cluster, no faster than the cluster can bear. */
export class Gate {
  private readonly running = new Map<Turn, Promise<unknown>>();
  /** For a teardown, which needs no healthy cluster, and still must not take two votes from etcd at once. */
  readonly alone = pLimit(1);
  private readonly oneAtATime = pLimit(1);
  private readonly lease = new Lease(() => this.findApi());
  private controlPlanes: Door[] = [];
  private failed?: string;

  /** `isListed` tells whether the program has a machine of that name. */
  constructor(private readonly isListed: (name: string) => boolean) {}

  /** `step` must return only when the node is healthy again. It is told whether the node was Ready before. */
  async pass<T>(turn: Turn, progress: Asker, step: (wasReady: boolean) => Promise<T>): Promise<T> {
    this.controlPlanes = turn.controlPlanes;
    let leave = (): void => {};
    const left = new Promise<void>((resolve) => {
      leave = resolve;
    });
    try {
      const wasReady = await this.enter(turn, left, progress);
      return await step(wasReady).catch((error: unknown) => {
        this.failed ??= turn.name;
        throw error;
      });
    } finally {
      this.running.delete(turn);
      leave();
      await this.oneAtATime(async () => this.running.size === 0 && this.lease.release());
    }
  }

  private async enter(turn: Turn, left: Promise<void>, progress: Asker): Promise<boolean> {
    let deadline: number | undefined;
    for (;;) {
      const outcome = await this.oneAtATime(() => this.tryToEnter(turn, left, progress));
      if ("wasReady" in outcome) return outcome.wasReady;
      // Only a running step is waited for without limit: a waiter holds one of Pulumi's slots.
      if (this.running.size > 0) {
        progress.status(`waiting for its turn, after ${[...this.running.keys()].map(({ name }) => name).join(", ")}`);
        await Promise.race(this.running.values());
      } else if (outcome.down.length > 0) {
        const down = `${outcome.down.join(", ")} ${outcome.down.length === 1 ? "is" : "are"} down`;
        deadline ??= Date.now() + GRACE_SECONDS * 1000;
        const fix = `bring that back or remove it from the spec${turn.role === "worker" ? ", or raise maxUnavailable" : ""}`;
        if (Date.now() > deadline)
          throw new Failure(`${turn.name}: not disturbed, as the cluster cannot spare it`, down, fix);
        progress.status(`waiting: ${down}`);
        await sleep(1000, undefined, { signal: progress.signal });
      }
    }
  }

  private async tryToEnter(
    turn: Turn,
    left: Promise<void>,
    progress: Asker,
  ): Promise<{ wasReady: boolean } | { down: string[] }> {
    progress.signal.throwIfAborted();
    if (!fitsBeside(turn, [...this.running.keys()])) return { down: [] };
    const api = await (turn.needsApi ? Api.await(turn.controlPlanes, progress) : this.findApi());
    if (api) await this.lease.acquire(api, progress);
    const nodes = (await api?.nodes()) ?? [];
    if (this.failed) {
      throw new Failure(
        `${turn.name}: not disturbed`,
        `a step on ${this.failed} failed earlier in this run`,
        "correct that, then run pulumi up again",
      );
    }
    const busy = [...this.running.keys()].map(({ name }) => name);
    const wasReady = nodes.some((node) => node.metadata.name === turn.name && isServing(node));
    // Pulumi deletes last, so a dead node that has left the spec would otherwise hold up its own removal.
    const isLeaving = (node: NodeObject): boolean =>
      leavesWith(node, progress.stack) && !this.isListed(node.metadata.name);
    const down = nodes
      .filter((node) => roleOf(node) === turn.role && !isServing(node) && !isLeaving(node))
      .map(({ metadata }) => metadata.name);
    // A node that is down already costs the cluster nothing more.
    if (wasReady && new Set([...busy, ...down]).size >= (turn.role === "worker" ? turn.maxUnavailable : 1))
      return { down };
    this.running.set(turn, left);
    return { wasReady };
  }

  private findApi(): Promise<AnyApi | undefined> {
    return Api.find(this.controlPlanes).catch(() => undefined);
  }
}
