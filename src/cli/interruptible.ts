import { Failure, onFailure, type Progress } from "../base";
import { note, steps } from "./terminal";

/** Shared code ends its remedies with `pulumi up`, which would not go on with a command's work. */
export function forCommand({ what, reason, fix }: Failure): Failure {
  const reworded = (text: string): string => text.replaceAll("run pulumi up again", "run this command again");
  return new Failure(reworded(what), reason && reworded(reason), fix && reworded(fix));
}

export const failingAsCommand = <T>(work: Promise<T>): Promise<T> =>
  work.catch(onFailure((failure) => Promise.reject(forCommand(failure))));

/** A terminal has no status line to replace, so a wait is printed once it has lasted this long. */
const PATIENCE_MS = 10_000;

/** Prints what a long wait is for, and stays silent about short ones. */
function patientStatus(): Progress["status"] {
  let [askedAt, shownAt, shown] = [0, 0, ""];
  return (text) => {
    const now = Date.now();
    if (now - askedAt > 4 * PATIENCE_MS) shownAt = now;
    askedAt = now;
    if (text === shown || !text.startsWith("waiting") || now - shownAt < PATIENCE_MS) return;
    [shownAt, shown] = [now, text];
    note(`  ${text}`);
  };
}

/** The first Ctrl-C lets `work` release what it holds, and then fails with `stopped`. A second one ends the process. */
export async function interruptible<T>(
  halted: AbortSignal,
  stopped: Failure,
  work: (progress: Progress) => Promise<T>,
): Promise<T> {
  const stopping = new AbortController();
  const stop = (): void => stopping.abort(stopped);
  const signal = AbortSignal.any([stopping.signal, halted]);
  process.once("SIGINT", stop).once("SIGTERM", stop);
  try {
    return await work({ ...steps, status: patientStatus(), signal });
  } catch (error) {
    const cause: unknown = signal.aborted ? signal.reason : error;
    throw cause instanceof Failure ? forCommand(cause) : cause;
  } finally {
    process.off("SIGINT", stop).off("SIGTERM", stop);
  }
}
