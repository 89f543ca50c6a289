import { setTimeout as sleep } from "node:timers/promises";
import { Failure } from "../../base";

const ATTEMPTS = 4;
const LONGEST_WAIT_SECONDS = 60;

/** A fault of a link or a server that may be gone at the next try. */
export class Retryable extends Failure {
  /** As the server asked. */
  waitSeconds?: number;
  /** Of the answer, where the server gave one. */
  status?: number;
}

/** Repeats work that is safe to repeat. A try that got further than any before it, by `reached`, is not counted. */
export async function retrying<T>(work: () => Promise<T>, signal?: AbortSignal, reached?: () => number): Promise<T> {
  let furthest = 0;
  for (let failures = 1; ; failures++) {
    try {
      return await work();
    } catch (error) {
      if (reached && reached() > furthest) [furthest, failures] = [reached(), 1];
      if (!(error instanceof Retryable)) throw error;
      const seconds = error.waitSeconds ?? failures ** 2 / 4;
      // A plain failure, so that a retry around this one does not multiply the tries.
      if (failures >= ATTEMPTS || seconds > LONGEST_WAIT_SECONDS)
        throw new Failure(error.what, error.reason, error.fix);
      await sleep(seconds * 1000, undefined, { signal });
    }
  }
}
