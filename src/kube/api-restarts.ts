import { setTimeout as sleep } from "node:timers/promises";
import { Failure, type Progress } from "../base";
import { isRetryable } from "../ssh/host";
import type { KubeClient } from "./client";
import { Api, type ApiRoute } from "./kubectl-api";
import { Busy } from "./lease";

/** One step may restart etcd, the API server and the runtime, each in its own time. */
const ATTEMPTS = 5;

/**
 * An API server that has just answered may be about to restart, because of a run that was interrupted.
 * So `use` must be safe to repeat: after a failure, the API gets time to come back and is looked for again.
 */
export async function acrossRestarts<A extends KubeClient | undefined, T>(
  controlPlanes: ApiRoute[],
  progress: Progress,
  find: () => Promise<A>,
  use: (api: A) => Promise<T>,
): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    const api = await find();
    try {
      return await use(api);
    } catch (error) {
      const mayBeRestart = api && error instanceof Failure && !(error instanceof Busy) && isRetryable(error);
      if (!mayBeRestart || attempt === ATTEMPTS || progress.signal.aborted) throw error;
    }
    await sleep(1000, undefined, { signal: progress.signal });
    // If the API stays away, `find` decides whether that is an error.
    await Api.await(controlPlanes, progress).catch(() => progress.signal.throwIfAborted());
  }
}
