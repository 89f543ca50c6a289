import { setTimeout as sleep } from "node:timers/promises";

/** How long work tells the user about itself, and learns that it is cancelled. */
export interface Progress {
  /** Replaces the resource's status line. */
  status(text: string): void;
  /** Stays in the output. */
  info(text: string): void;
  warn(text: string): void;
  signal: AbortSignal;
  /** The spec's `startTimeout`, if it is set. */
  startTimeout?: number;
}

const POLL_MS = 500;
const USUAL_POLL_MS = 3000;
const LONGEST_REST_MS = 30_000;

/**
 * How long to pause after a poll that began at `start`. A poll that took more than `usualMs` indicates an
 * overloaded machine, where constant polling would starve the processes that we are waiting for.
 */
export function restAfter(start: number, usualMs: number, times: number = 5): number {
  const took = Date.now() - start;
  return took > usualMs ? Math.min(times * took, LONGEST_REST_MS) : 0;
}

/**
 * Polls `obstacle` until it returns undefined, and shows its answer meanwhile.
 * Gives the last obstacle if time runs out, so that the caller can say why.
 */
export async function waitUntilClear(
  progress: Progress,
  seconds: number,
  obstacle: () => Promise<string | undefined>,
): Promise<string | undefined> {
  const deadline = Date.now() + seconds * 1000;
  for (;;) {
    progress.signal.throwIfAborted();
    const asked = Date.now();
    const waitingFor = await obstacle();
    if (waitingFor === undefined || Date.now() >= deadline) return waitingFor;
    progress.status(`waiting: ${waitingFor}`);
    // A poll may also be slow because it timed out, so this pause is short.
    const rest = Math.min(restAfter(asked, USUAL_POLL_MS, 1), deadline - Date.now());
    await sleep(Math.max(POLL_MS, rest), undefined, { signal: progress.signal });
  }
}
